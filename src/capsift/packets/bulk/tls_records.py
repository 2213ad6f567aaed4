"""Recognises the header of a TLS record at the start of each TCP payload."""

import numpy as np

from .frames import Mask, Numbers
from .headers import Headers

# The types of TLS's records.
CHANGE_CIPHER_SPEC = 20
ALERT = 21
HANDSHAKE = 22
APPLICATION_DATA = 23

_HELLOS = (1, 2)  # the handshake types of the Client Hello and the Server Hello
_TLS_MAJOR_VERSION = 3
_HIGHEST_MINOR_VERSION = 4
_RECORD_HEADER_SIZE = 5
_LONGEST_RECORD = 2**14 + 2048


def tls_record_types(headers: Headers) -> Numbers:
    """Return the type of the TLS record with which each TCP payload starts, or 0."""
    transport = headers.transport
    record_type = transport.payload_number(0)
    major_version = transport.payload_number(1)
    minor_version = transport.payload_number(2)
    length = transport.payload_number(3, size=2)
    is_header = (record_type >= CHANGE_CIPHER_SPEC) & (record_type <= APPLICATION_DATA)
    is_header &= (major_version == _TLS_MAJOR_VERSION) & (minor_version <= _HIGHEST_MINOR_VERSION)
    is_header &= length <= _LONGEST_RECORD
    return np.where(is_header & transport.is_tcp, record_type, 0)


def starts_with_hello(headers: Headers, record_types: Numbers) -> Mask:
    """Return whether each payload starts with a Client Hello or a Server Hello."""
    handshake_types = headers.transport.payload_number(_RECORD_HEADER_SIZE)
    is_hello: Mask = (record_types == HANDSHAKE) & np.isin(handshake_types, _HELLOS)
    return is_hello
