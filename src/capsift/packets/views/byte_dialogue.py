"""Shows a connection's bytes, as captured or as decrypted, as rows of what each side sent in turn."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import NamedTuple

from capsift.errors import InvalidParameter, NotFound
from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.redaction.reply_types import OwnText, Redacted

from .connection_redaction import NO_VALUE, ConnectionRedaction
from .dialogue_model import TEXT_ROW_SIZE, DialogueRow, role_of
from .masked_bytes import HIDDEN
from .search_pattern import Pattern

_HEX_ROW_SIZE = 256
_MAX_LISTED_STREAMS = 50
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]")
_UTF8_CONTINUATIONS = re.compile(rb"[\x80-\xbf]{0,3}")


class _Run(NamedTuple):
    """Consecutive bytes of one half stream."""

    readable_at: int
    """The frame by which these bytes and all before them had arrived."""
    layer: int
    """`WIRE`, `TLS`, or the id of a QUIC stream."""
    sender: int
    start: int
    end: int
    unbroken_part_id: int
    """Is the same for the runs of one datagram, and for those between two gaps of a stream."""

    @property
    def quic_stream(self) -> int | None:
        return None if self.layer in (WIRE, TLS) else self.layer


def layers_for(connection: Connection, protocol: str, substream: int | None) -> list[int]:
    """Return the layers that `protocol` asks for: the wire, decrypted TLS, or QUIC streams by id.

    Raises NotFound if the connection lacks them.
    """
    if protocol == "quic":
        return _quic_streams(connection, substream)
    if substream is not None:
        raise InvalidParameter("substream is for http2, http3 and quic. Leave it out.")
    if protocol != "tls":
        return [WIRE]
    if TLS not in connection.layers:
        raise NotFound(
            f"{connection.label} has no decrypted TLS data. The `tls` table of query_sql says why; give open_capture "
            "a key log, or follow it as tcp."
        )
    return [TLS]


def _quic_streams(connection: Connection, substream: int | None) -> list[int]:
    if substream is None:
        return list(connection.layers)
    if substream not in connection.layers:
        held = ", ".join(map(str, connection.layers[:_MAX_LISTED_STREAMS])) or "none"
        raise NotFound(f"QUIC connection {connection.number} has no stream {substream}. It has: {held}.")
    return [substream]


def byte_rows(
    redaction: ConnectionRedaction, layers: list[int], as_hex: bool, pattern: Pattern | None
) -> Iterator[DialogueRow]:
    """Yield the layers' bytes as masked rows, in order of arrival. A pattern keeps the rows in which a match begins."""
    for run in _joined_runs(redaction.connection, layers):
        yield from _rows_of_run(redaction, run, as_hex, pattern)


def _rows_of_run(
    redaction: ConnectionRedaction, run: _Run, as_hex: bool, pattern: Pattern | None
) -> Iterator[DialogueRow]:
    """Yield the run's rows. If bytes were lost just before the run and there is no pattern, a note comes first."""
    stream = redaction.connection.half_stream(run.layer, run.sender)
    sender = role_of(redaction.connection, run.sender)
    lost = stream.lost_at(run.start)
    if lost and not pattern:
        render_note = partial(OwnText, f"[{lost} bytes were not captured]")
        yield DialogueRow(stream.piece_at(run.start).frame, sender, run.quic_stream, 0, render_note)
    for start, end in _row_ranges(stream, run, as_hex):
        if not pattern or _match_begins_in(pattern, stream, start, end):
            render = partial(_as_hex_dump if as_hex else _as_text, redaction, stream, start, end)
            yield DialogueRow(stream.piece_at(start).frame, sender, run.quic_stream, end - start, render)


def _joined_runs(connection: Connection, layers: list[int]) -> Iterator[_Run]:
    """Yield the longest possible runs: each ends where the other side sent, bytes were lost, or a datagram ended."""
    runs: list[_Run] = []
    for layer in layers:
        for sender in (0, 1):
            runs += _runs_by_frame(connection, layer, sender)
    runs.sort(key=lambda run: (run.readable_at, run.layer, run.sender, run.start))
    # Only neighbours are grouped, so a run of the other side ends a group. So does a gap or a new datagram, each of
    # which changes `unbroken_part_id`.
    for _, group in groupby(runs, key=lambda run: (run.layer, run.sender, run.unbroken_part_id)):
        members = list(group)
        yield members[0]._replace(end=members[-1].end)


def _runs_by_frame(connection: Connection, layer: int, sender: int) -> Iterator[_Run]:
    stream = connection.half_stream(layer, sender)
    readable_at = 0
    for part in stream.parts([(0, len(stream))]):
        readable_at = max(readable_at, part.frame)  # bytes that came early wait for those before them
        if connection.transport == "udp":
            unbroken_part_id = part.frame
        else:
            unbroken_part_id = stream.unbroken_until(part.start)  # the position of the next gap
        yield _Run(readable_at, layer, sender, part.start, part.end, unbroken_part_id)


def _row_ranges(stream: HalfStream, run: _Run, as_hex: bool) -> Iterator[Range]:
    """Divide a run into rows. A row of text is extended so that it does not end inside a UTF-8 character."""
    size = _HEX_ROW_SIZE if as_hex else TEXT_ROW_SIZE
    start = run.start
    while start < run.end:
        end = min(start + size, run.end)
        if not as_hex and (rest_of_character := _UTF8_CONTINUATIONS.match(stream.data, end, run.end)):
            end = rest_of_character.end()
        yield start, end
        start = end


def _match_begins_in(pattern: Pattern, stream: HalfStream, start: int, end: int) -> bool:
    match = pattern.search(stream.data[start : end + TEXT_ROW_SIZE])  # a match may run on into the next row
    return bool(match) and match.start() < end - start


def _as_hex_dump(redaction: ConnectionRedaction, stream: HalfStream, start: int, end: int) -> Redacted:
    return Redacted("\n".join(redaction.masked(stream, start, end).hex_dump(first_offset=start)))


def _as_text(redaction: ConnectionRedaction, stream: HalfStream, start: int, end: int) -> Redacted:
    """Return the bytes as text, with a placeholder in place of each secret."""
    parts = []
    position = start
    previous_secret = None
    for span in redaction.spans(stream, start, end):
        # A secret that is typed key by key has many adjacent spans, and gets one placeholder.
        continues_previous = span.start == position and span.value == previous_secret
        if not continues_previous:
            parts.append(_readable(stream.data[position : span.start]))
            if span.value == NO_VALUE:  # the hidden bytes are not exactly one secret, so they have no placeholder
                parts.append(HIDDEN)
            else:
                parts.append(redaction.redactor.placeholder(span.value))
        position = span.end
        previous_secret = span.value
    parts.append(_readable(stream.data[position:end]))
    return Redacted("".join(parts))


def _readable(data: bytes) -> str:
    return _UNPRINTABLE.sub(".", data.decode(errors="replace"))
