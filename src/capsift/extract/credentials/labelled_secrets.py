"""Finds secrets that follow a label, such as `password=`, in TCP streams other than HTTP.

Examples are SQL or Redis commands that set a password, queue messages and logs. TDS is SQL Server's protocol.
"""

import struct
from collections.abc import Iterator
from mmap import mmap

from capsift.content.decoder_input import Content
from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.redaction.labels import csv_columns
from capsift.redaction.labels.all_readers import labels_in, secrets_among
from capsift.redaction.labels.label import Label, Text
from capsift.redaction.prefilter import has_sign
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


def secrets(connection: Connection) -> Iterator[Secret]:
    """Yield the labelled secrets that either end sends."""
    for half_stream in _searched_streams(connection):
        yield from _secrets_in(half_stream.data)
        yield from _secrets_in_tds(half_stream.data)


def secret_ranges(connection: Connection) -> Iterator[tuple[HalfStream, list[Range], str]]:
    """Yield the byte ranges of the secrets that are sent in UTF-16, which a plain search would miss."""
    for half_stream in _searched_streams(connection):
        for secret in _secrets_in_tds(half_stream.data):
            ranges = list(_occurrences(secret.value.encode(_TDS_ENCODING), half_stream.data))
            yield half_stream, ranges, secret.value


def _searched_streams(connection: Connection) -> Iterator[HalfStream]:
    """Yield both directions of a TCP connection, on the wire and inside decrypted TLS, unless they are skipped."""
    if connection.transport == "udp":
        return
    for layer in (WIRE, TLS):
        if layer in connection.layers and not _is_other_protocol(connection, layer):
            yield connection.half_stream(layer, connection.client)
            yield connection.half_stream(layer, connection.server)


def _is_other_protocol(connection: Connection, layer: int) -> bool:
    opening = connection.half_stream(layer, connection.client).data[:_OPENING_BYTES]
    return opening.startswith(_OTHER_PROTOCOLS)


def _secrets_in(data: bytes | mmap) -> set[Secret]:
    """Return the labelled secrets in the data.

    Ambiguous names such as `key` are ignored, since they mean too many things outside HTTP. So are values that are not
    valid text, since binary data can spell a short name by chance.
    """
    found = set()
    # Whichever end sent it, the data is judged like an HTTP response. The rules for a request accept more, such as
    # almost any single word after `password=`.
    for field in secrets_among(_labels_in(data), from_client=False):
        if suspicion_of(field.name) is not Suspicion.AMBIGUOUS and "\N{REPLACEMENT CHARACTER}" not in field.value:
            found.add(Secret(field.value, field.name))
    return found


def _labels_in(data: bytes | mmap) -> Iterator[Label]:
    """Yield the labels in each window that has a sign of a secret."""
    for start in range(0, len(data), _WINDOW_BYTES):
        window = bytes(data[start : start + _WINDOW_BYTES + _OVERLAP_BYTES])
        if not has_sign(window):
            continue
        yield from labels_in(Text(window))
        starts_table = start == 0 and any(_password_cells(window))
        if starts_table:  # its header labels the rows of all later windows too
            yield from _password_cells(bytes(data))


def _password_cells(table: bytes) -> Iterator[Label]:
    """Yield the cells of a CSV table's password columns, in UTF-8 or a legacy character set."""
    yield from csv_columns.read(Text(table))
    yield from csv_columns.read_legacy(Content(table))


def _secrets_in_tds(data: bytes | mmap) -> set[Secret]:
    """Return the labelled secrets in the UTF-16 text of a TDS stream. Any other stream has none."""
    payload = _without_tds_headers(data)
    if payload is None:
        return set()
    found = set()
    for start in (0, 1):  # its strings may start at even or odd positions
        found |= _secrets_in(payload[start:].decode(_TDS_ENCODING, "replace").encode())
    return found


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
