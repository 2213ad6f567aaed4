"""Reads recorded connections, so that one at a time can be put together without dissecting the capture again.

The payloads of plain TCP and UDP stay in the capture, and a connection's row holds *references* to them. Payloads that
tshark had to decrypt or unwrap are copied into the table `segments`.
"""

import sqlite3
import struct
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from capsift import progress, sqlite_files
from capsift.framing.half_stream import Segment

from .connections import WIRE, Connection, Endpoint, Transport
from .segment_format import CONNECTION_ID, SEGMENT_REFERENCE

_STORED_SEGMENTS = """
SELECT frame, time, offset, data, flags, ack, size FROM segments
WHERE connection = ? AND layer = ? AND sender = ? ORDER BY offset, frame
"""
_READ_BUFFER = 1 << 14
_ONLY_ROW = 1
_unpack_references = struct.Struct("=" + "".join(SEGMENT_REFERENCE.values())).iter_unpack


class _ConnectionRow(NamedTuple):
    """A row of `connections`. Columns that end in 0 are the client's, and those that end in 1 the server's."""

    id: int
    transport: Transport
    number: int
    first_frame: int
    address0: str
    port0: int
    address1: str
    port1: int
    layers: str
    null_trailer: int | None
    references0: bytes | None
    """The packed references to the client's payloads, or None if those payloads are in `segments`."""
    references1: bytes | None


_CONNECTIONS = f"SELECT {', '.join(_ConnectionRow._fields)} FROM connections"


class ConnectionSize(NamedTuple):
    first_frame: int
    payload_bytes: int


class SegmentStore:
    """The payloads of connections, in the order of their first frames. An instance belongs to one thread."""

    def __init__(self, db: sqlite3.Connection, capture_files: Sequence[Path]) -> None:
        """`capture_files` are the pcap or pcapng files that the stored references point into."""
        self._db = db
        self._capture_files = capture_files
        # Only the file that was used last is open, since a set may have thousands.
        self._open_files: dict[int, BinaryIO] = {}

    @classmethod
    def open(cls, path: Path, capture_files: Sequence[Path]) -> "SegmentStore":
        return cls(sqlite_files.open_read_only(path, immutable=True), capture_files)

    def close(self) -> None:
        self._db.close()
        self._close_capture_files()

    def __iter__(self) -> Iterator[Connection]:
        return self._connections_where("true")

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM connections").fetchone()[0])

    def reporting(self, stage: str) -> Iterator[Connection]:
        """Yield every connection, and report progress under this stage's name."""
        total = len(self)
        for done, connection in enumerate(self):
            progress.report(stage, done / total)
            yield connection

    def sizes(self) -> Iterator[ConnectionSize]:
        rows = self._db.execute("SELECT first_frame, payload_bytes FROM connections ORDER BY first_frame")
        return map(ConnectionSize._make, rows)

    def beginning_in(self, frames: range) -> Iterator[Connection]:
        return self._connections_where("first_frame >= ? AND first_frame < ?", frames.start, frames.stop)

    def get(self, transport: Transport, number: int) -> Connection | None:
        return next(self._connections_where("transport = ? AND number = ?", transport, number), None)

    def carrying(self, frame: int) -> list[Connection]:
        """Return the connections that have a segment in this frame."""
        # A connection either refers to the frame's payload in the capture, or has a copy of it in `segments`.
        condition = "id IN (SELECT ? UNION SELECT connection FROM segments WHERE frame = ?)"
        return list(self._connections_where(condition, self._id_referring_to(frame), frame))

    def _id_referring_to(self, frame: int) -> int:
        """Return the id of the connection that has a reference to this frame's payload, or 0 if none has."""
        # The table `carriers` holds a single blob: an array of connection ids, indexed by frame number.
        with self._db.blobopen("carriers", "connection_ids", _ONLY_ROW, readonly=True) as ids_by_frame:
            start = frame * CONNECTION_ID.size
            if not 0 <= start < len(ids_by_frame):
                return 0
            ids_by_frame.seek(start)
            (connection_id,) = CONNECTION_ID.unpack(ids_by_frame.read(CONNECTION_ID.size))
        return int(connection_id)

    def at_port(self, port: int, after_frame: int) -> Iterator[Connection]:
        """Return the TCP connections that have this port at either end, and begin after this frame."""
        return self._connections_where(
            "transport = 'tcp' AND ? IN (port0, port1) AND first_frame > ?", port, after_frame
        )

    def _connections_where(self, condition: str, *values: object) -> Iterator[Connection]:
        rows = self._db.execute(f"{_CONNECTIONS} WHERE {condition} ORDER BY first_frame", values)
        for row in map(_ConnectionRow._make, rows):
            progress.checkpoint()
            ends = Endpoint(row.address0, row.port0), Endpoint(row.address1, row.port1)
            layers = [int(layer) for layer in row.layers.split()]
            segments = partial(self._segments, row)
            yield Connection(row.transport, row.number, ends, layers, segments, row.null_trailer, row.first_frame)

    def _segments(self, connection: _ConnectionRow, layer: int, sender: int) -> Iterable[Segment]:
        references = connection.references0 if sender == Connection.client else connection.references1
        if layer == WIRE and references is not None:
            return self._segments_in_capture(references)
        return map(Segment._make, self._db.execute(_STORED_SEGMENTS, (connection.id, layer, sender)))

    def _segments_in_capture(self, references: bytes) -> Iterator[Segment]:
        for reference in _unpack_references(references):
            frame, time, offset, flags, has_ack, ack, size, file_number, position, captured_size = reference
            data = b""
            if captured_size:
                file = self._open_files.get(file_number) or self._open_capture_file(file_number)
                file.seek(position)
                data = file.read(captured_size)
            yield Segment(frame, time, offset, data, flags, ack if has_ack else None, size)

    def _open_capture_file(self, number: int) -> BinaryIO:
        self._close_capture_files()
        self._open_files[number] = self._capture_files[number].open("rb", buffering=_READ_BUFFER)
        return self._open_files[number]

    def _close_capture_files(self) -> None:
        while self._open_files:
            _, file = self._open_files.popitem()
            file.close()
