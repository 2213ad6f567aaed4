"""Parses NTLM's AUTHENTICATE message (MS-NLMP 2.2.1.3), wherever it travels: SMB, DCE/RPC, LDAP, HTTP or mail."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range

_SIGNATURE = re.compile(rb"NTLMSSP\x00\x03\x00\x00\x00")
# The signature is followed by the length and offset of six fields, and then by the flags.
_FIELD = struct.Struct("<H2xI")
_FIELDS_OFFSET = 12
_FLAGS_OFFSET = 60
_HEADER_SIZE = 64
_UNICODE_FLAG = 0x01
_V1_RESPONSE_SIZE = 24
_V2_PROOF_SIZE = 16
_LONGEST_MESSAGE = 1 << 14


class AuthenticateMessage(NamedTuple):
    account: str
    """The domain and the user, with a backslash between them."""
    extent: Range
    proofs: list[Range]
    """The responses to the challenge, from which the password can be guessed, and the session key."""


class _Fields(NamedTuple):
    """Where each of the message's fields lies in the data."""

    lm_response: Range
    nt_response: Range
    domain: Range
    user: Range
    workstation: Range
    session_key: Range


def find_all(client: HalfStream) -> Iterator[AuthenticateMessage]:
    for signature in _SIGNATURE.finditer(client.data):
        start = signature.start()
        message = parse(client.data[start : start + _LONGEST_MESSAGE], start)
        if message:
            yield message


def parse(data: bytes, position: int = 0) -> AuthenticateMessage | None:
    """Return the first message in the data, or None. Its ranges are counted as if the data began at `position`."""
    signature = _SIGNATURE.search(data)
    if not signature or len(data) < signature.start() + _HEADER_SIZE:
        return None
    start = signature.start()
    fields = _field_ranges(data, start)

    last_field_end = max(field_end for _, field_end in fields)
    end = max(start + _HEADER_SIZE, last_field_end)
    extent = (position + start, position + end)

    proofs = []
    for proof_start, proof_end in (fields.lm_response, _proof_in(fields.nt_response), fields.session_key):
        if proof_start < proof_end:
            proofs.append((position + proof_start, position + proof_end))
    return AuthenticateMessage(_account(data, start, fields), extent, proofs)


def _field_ranges(data: bytes, start: int) -> _Fields:
    """Return the ranges of the six fields, cut to the data."""
    ranges = []
    for size, offset in _FIELD.iter_unpack(data[start + _FIELDS_OFFSET : start + _FLAGS_OFFSET]):
        field_start = min(start + offset, len(data))
        field_end = min(start + offset + size, len(data))
        ranges.append((field_start, field_end))
    return _Fields(*ranges)


def _proof_in(nt_response: Range) -> Range:
    """Return the secret part of an NT response: all of it in NTLMv1, and only the leading proof in NTLMv2."""
    start, end = nt_response
    if end - start <= _V1_RESPONSE_SIZE:
        return nt_response
    return start, start + _V2_PROOF_SIZE


def _account(data: bytes, start: int, fields: _Fields) -> str:
    encoding = "utf-16-le" if data[start + _FLAGS_OFFSET] & _UNICODE_FLAG else "latin-1"
    names = []
    for name_start, name_end in (fields.domain, fields.user):
        if name_start < name_end:
            names.append(data[name_start:name_end].decode(encoding, "replace"))
    return "\\".join(names)
