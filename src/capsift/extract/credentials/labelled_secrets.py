"""Finds secrets that follow a label, such as `password=`, in TCP streams other than HTTP.

Examples are SQL or Redis commands that set a password, queue messages and logs. TDS is SQL Server's protocol.
"""

import struct
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.redaction.labels.all_readers import labels_in, secrets_among
from capsift.redaction.labels.label import Text
from capsift.redaction.prefilter import MAY_HOLD_SECRET
from capsift.redaction.secret import Secret
from capsift.redaction.secret_names import Suspicion, suspicion_of

# The first bytes of the streams that are skipped: HTTP, which is searched elsewhere, and encrypted TLS and SSH.
_OTHER_PROTOCOLS = (
    *(b"GET /", b"POST /", b"PUT /", b"HEAD /", b"PATCH /", b"DELETE /", b"OPTIONS /", b"PRI * HTTP/2"),
    *(b"\x16\x03", b"\x17\x03", b"SSH-"),
)
_OPENING_BYTES = 16
# A stream may be very long, so it is read in windows. They overlap by more than a label and its value.
_WINDOW_BYTES = 1 << 18
_OVERLAP_BYTES = 1 << 13
# A TDS packet starts with its type (a batch, a call, a login or what precedes it) and its status.
_TDS_TYPES = b"\x01\x03\x10\x12"
_TDS_HEADER_BYTES = 8
_MAX_TDS_STATUS = 0x1F
_TDS_ENCODING = "utf-16-le"


class _SentSecret(NamedTuple):
    half_stream: HalfStream
    secret: Secret
    encoding: str


def secrets(connection: Connection) -> Iterator[Secret]:
    for sent in _sent_secrets(connection):
        yield sent.secret


def secret_ranges(connection: Connection) -> Iterator[tuple[HalfStream, list[Range], str]]:
    """Yield the byte ranges of the secrets that are sent in UTF-16, which a plain search would miss."""
    for half_stream, secret, encoding in _sent_secrets(connection):
        if encoding == _TDS_ENCODING:
            yield half_stream, list(_occurrences(secret.value.encode(encoding), half_stream.data)), secret.value


def _sent_secrets(connection: Connection) -> Iterator[_SentSecret]:
    if connection.transport == "udp":
        return
    for layer in (WIRE, TLS):
        if layer not in connection.layers:
            continue
        opening = connection.half_stream(layer, connection.client).data[:_OPENING_BYTES]
        if opening.startswith(_OTHER_PROTOCOLS):
            continue
        for sender in (0, 1):
            half_stream = connection.half_stream(layer, sender)
            for secret in _secrets_in(half_stream.data):
                yield _SentSecret(half_stream, secret, "utf-8")
            for text in _tds_texts(half_stream.data):
                for secret in _secrets_in(text):
                    yield _SentSecret(half_stream, secret, _TDS_ENCODING)


def _secrets_in(data: bytes | mmap) -> set[Secret]:
    """Return the labelled secrets in the data.

    Ambiguous names such as `key` are ignored, since they mean too many things outside HTTP. So are values that are not
    valid text, since binary data can spell a short name by chance.
    """
    found = set()
    for start in range(0, len(data), _WINDOW_BYTES):
        window = bytes(data[start : start + _WINDOW_BYTES + _OVERLAP_BYTES])
        if not MAY_HOLD_SECRET.search(window):
            continue
        for field in secrets_among(labels_in(Text(window)), from_client=False):
            if suspicion_of(field.name) is not Suspicion.AMBIGUOUS and "\N{REPLACEMENT CHARACTER}" not in field.value:
                found.add(Secret(field.value, field.name))
    return found


def _tds_texts(data: bytes | mmap) -> Iterator[bytes]:
    """Yield a TDS stream's payload converted from UTF-16 to UTF-8, or nothing if the stream is not TDS.

    It is yielded twice, since its strings may start at even or odd positions.
    """
    payload = _without_tds_headers(data)
    if payload is not None:
        for start in (0, 1):
            yield payload[start:].decode(_TDS_ENCODING, "replace").encode()


def _without_tds_headers(data: bytes | mmap) -> bytes | None:
    """Return the stream without the headers of its packets, or None if it does not start with a TDS packet."""
    payloads = []
    position = 0
    while position + _TDS_HEADER_BYTES <= len(data):
        packet_type, status, length = struct.unpack_from("!BBH", data, position)
        if packet_type not in _TDS_TYPES or status > _MAX_TDS_STATUS or length < _TDS_HEADER_BYTES:
            break
        payloads.append(data[position + _TDS_HEADER_BYTES : position + length])
        position += length
    if not payloads:
        return None
    unparsed = data[position:]  # from a packet of another type, or from a gap, to the end
    return b"".join(payloads) + unparsed


def _occurrences(value: bytes, data: bytes | mmap) -> Iterator[Range]:
    start = data.find(value)
    while start >= 0:
        yield start, start + len(value)
        start = data.find(value, start + len(value))
