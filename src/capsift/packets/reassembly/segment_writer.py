"""Writes the segments of connections to a database, from which `SegmentStore` reads them."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN
from capsift.packets.wrapping_counters import TCP_SEQUENCE_SPACE

from .connections import WIRE, Endpoint, Transport
from .segment_format import CONNECTION_ID, INDEXES, SCHEMA

_ROWS_PER_INSERT = 2000
_HALF_SEQUENCE_SPACE = TCP_SEQUENCE_SPACE // 2

ConnectionKey = tuple[Transport, int]
"""A connection's transport and number."""


class SegmentWriter:
    def __init__(
        self, db: sqlite3.Connection, frame_count: int, null_trailers: Mapping[int, int] | None = None
    ) -> None:
        """`null_trailers` maps each TCP stream with a NULL TLS cipher to the size of the MAC after each plaintext."""
        self._null_trailers = null_trailers or {}
        self.open: dict[ConnectionKey, OpenConnection] = {}
        """The connections to which segments may still be added."""
        self.connection_id_by_frame = bytearray(CONNECTION_ID.size * (frame_count + 1))
        """A packed array with a `CONNECTION_ID` for each frame number, which is stored in the table `carriers`.

        An item is the id of the connection that refers to the frame's payload in the capture, or 0 if none does.
        The caller of `OpenConnection.refer_to_capture` fills the array in.
        """
        self._db = db
        self._rows: list[tuple[Any, ...]] = []
        self._last_id = 0
        db.executescript(SCHEMA)

    def open_connection(
        self, key: ConnectionKey, first_frame: int, ends: tuple[Endpoint, Endpoint]
    ) -> "OpenConnection":
        """Start recording a connection. `ends` has the client first."""
        self._last_id += 1
        self.open[key] = OpenConnection(self, self._last_id, first_frame, ends)
        return self.open[key]

    def add_row(self, row: tuple[Any, ...]) -> None:
        self._rows.append(row)
        if len(self._rows) >= _ROWS_PER_INSERT:
            self._insert_rows()

    def _insert_rows(self) -> None:
        self._db.executemany("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", self._rows)
        self._rows.clear()

    def close_connections(self) -> None:
        """Store the open connections. No more segments may come for them."""
        rows = [self._connection_row(key, connection) for key, connection in self.open.items()]
        self._db.executemany("INSERT INTO connections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self.open.clear()

    def _connection_row(self, key: ConnectionKey, connection: "OpenConnection") -> tuple[Any, ...]:
        """Return the connection's cells, in the order of the columns of the table `connections`."""
        transport, number = key
        client, server = connection.ends
        layers = " ".join(map(str, sorted(connection.layers)))
        null_trailer_size = self._null_trailers.get(number) if transport == "tcp" else None
        return (
            connection.id,
            transport,
            number,
            connection.first_frame,
            connection.payload_bytes,
            *client,  # its address and port
            *server,
            layers,
            null_trailer_size,
            *connection.references,
        )

    def finish(self) -> None:
        self._insert_rows()
        self.close_connections()
        self._db.execute("INSERT INTO carriers VALUES (?)", [self.connection_id_by_frame])
        self._db.executescript(INDEXES)
        self._db.commit()


class OpenConnection:
    """A connection while its segments are written. They must be added in the order of their frames.

    A `sender` is 0 for the client and 1 for the server. A `layer` is WIRE, TLS or a QUIC stream's id.
    """

    __slots__ = (
        "_appended_bytes",
        "_latest_tcp_offsets",
        "_writer",
        "ends",
        "first_frame",
        "id",
        "layers",
        "payload_bytes",
        "references",
    )

    def __init__(self, writer: SegmentWriter, id: int, first_frame: int, ends: tuple[Endpoint, Endpoint]) -> None:
        self.id = id
        self.first_frame = first_frame
        self.ends = ends
        self.layers: set[int] = set()
        self.payload_bytes = 0
        self.references: tuple[bytes, bytes] | tuple[None, None] = (None, None)
        """The client's and the server's packed references to payloads in the capture, if those were not copied."""
        self._writer = writer
        self._appended_bytes: dict[tuple[int, int], int] = {}
        """By layer and sender."""
        self._latest_tcp_offsets: dict[int, int] = {}
        """By sender: where its last TCP segment started."""

    def refer_to_capture(self, of_client: bytes, of_server: bytes, payload_bytes: int) -> None:
        """Give the whole wire layer at once, as each sender's packed references."""
        self.layers.add(WIRE)
        self.references = (of_client, of_server)
        self.payload_bytes += payload_bytes

    def add(self, layer: int, sender: int, frame: int, time: float, offset: int, data: bytes, flags: int = 0) -> None:
        """Add bytes whose offset is known, such as those of a QUIC stream."""
        self.layers.add(layer)
        self.payload_bytes += len(data)
        self._writer.add_row((self.id, layer, sender, frame, time, offset, data, flags, None, 0))  # no ack or size

    def append(self, layer: int, sender: int, frame: int, time: float, data: bytes) -> None:
        """Add bytes that follow the sender's last, such as a datagram or decrypted records."""
        offset = self._appended_bytes.get((layer, sender), 0)
        self._appended_bytes[layer, sender] = offset + len(data)
        self.add(layer, sender, frame, time, offset, data)

    def add_tcp(
        self, sender: int, frame: int, time: float, sequence: int, ack: int, flags: int, size: int, data: bytes
    ) -> None:
        """Add a TCP segment, unless it is a bare acknowledgement. `size` is its payload's length on the wire."""
        if not size and not flags & (SYN | FIN | RST):
            return
        segment_offset = self._unwrapped(sender, sequence)
        self._latest_tcp_offsets[sender] = segment_offset
        data_offset = segment_offset + 1 if flags & SYN else segment_offset  # the SYN itself takes a sequence number
        if flags & RST:
            data = b""  # it may give the reason for the reset, and is not part of the stream
        receiver = 1 - sender
        acknowledged = self._unwrapped(receiver, ack) if flags & ACK else None
        self.layers.add(WIRE)
        self.payload_bytes += len(data)
        self._writer.add_row((self.id, WIRE, sender, frame, time, data_offset, data, flags, acknowledged, size))

    def _unwrapped(self, sender: int, sequence: int) -> int:
        """Return the stream offset of a sequence number.

        Sequence numbers wrap at 4 GB, so of the possible offsets the one nearest to the sender's last is chosen.
        """
        latest = self._latest_tcp_offsets.get(sender, sequence)
        distance = (sequence - latest + _HALF_SEQUENCE_SPACE) % TCP_SEQUENCE_SPACE - _HALF_SEQUENCE_SPACE
        return latest + distance
