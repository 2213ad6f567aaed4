"""Payloads on disk, so that one connection at a time can be put together without running tshark again."""

import sqlite3
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from capsift import database, progress

from .connections import Connection, Endpoint, Transport
from .half_stream import Segment

_SCHEMA = """
PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
CREATE TABLE connections (
    id INTEGER PRIMARY KEY, transport TEXT, number INTEGER, first_frame INTEGER,
    address0 TEXT, port0 INTEGER, address1 TEXT, port1 INTEGER, layers TEXT);
CREATE TABLE segments (
    connection INTEGER, layer INTEGER, sender INTEGER,
    frame INTEGER, time REAL, offset INTEGER, data BLOB, flags INTEGER, ack INTEGER, size INTEGER);
"""
_INDEXES = """
CREATE INDEX in_order ON segments (connection, layer, sender, offset, frame);
CREATE INDEX by_frame ON segments (frame, connection);
CREATE INDEX by_number ON connections (transport, number);
CREATE INDEX by_port0 ON connections (port0);
CREATE INDEX by_port1 ON connections (port1);
"""
_BATCH = 2000


class Recorded:
    """A connection while its segments are written."""

    __slots__ = ("counters", "ends", "first_frame", "id", "layers", "number", "transport")

    def __init__(self, id: int, transport: Transport, number: int, frame: int, ends: tuple[Endpoint, Endpoint]) -> None:
        self.id, self.transport, self.number, self.first_frame, self.ends = id, transport, number, frame, ends
        self.layers: set[int] = set()
        self.counters: dict[tuple[int, int], int] = {}
        """The latest offset of each layer and sender."""


class SegmentWriter:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._rows: list[tuple[Any, ...]] = []
        self._open: dict[tuple[Transport, int], Recorded] = {}
        self._count = 0
        db.executescript(_SCHEMA)

    def connection(self, transport: Transport, number: int, frame: int, ends: tuple[Endpoint, Endpoint]) -> Recorded:
        if not (known := self._open.get((transport, number))):
            self._count += 1
            known = self._open[transport, number] = Recorded(self._count, transport, number, frame, ends)
        return known

    def put(self, connection: Recorded, layer: int, sender: int, segment: Segment) -> None:
        connection.layers.add(layer)
        self._rows.append((connection.id, layer, sender, *segment))
        if len(self._rows) >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        self._db.executemany("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", self._rows)
        self._rows.clear()

    def end_connections(self) -> None:
        """No more segments will come for the connections so far."""
        rows = (
            (c.id, c.transport, c.number, c.first_frame, *c.ends[0], *c.ends[1], " ".join(map(str, sorted(c.layers))))
            for c in self._open.values()
        )
        self._db.executemany("INSERT INTO connections VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self._open.clear()

    def finish(self) -> None:
        self._flush()
        self.end_connections()
        self._db.executescript(_INDEXES)
        self._db.commit()


class SegmentStore:
    """For one thread."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    @classmethod
    def open(cls, path: Path) -> "SegmentStore":
        return cls(database.open_read_only(path, immutable=True))

    def close(self) -> None:
        self.db.close()

    def __iter__(self) -> Iterator[Connection]:
        return self._where("true")

    def __len__(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(id), 0) FROM connections").fetchone()[0])

    def get(self, transport: Transport, number: int) -> Connection | None:
        return next(self._where("transport = ? AND number = ?", transport, number), None)

    def carrying(self, frame: int) -> list[Connection]:
        return list(self._where("id IN (SELECT connection FROM segments WHERE frame = ?)", frame))

    def at_port(self, port: int, after_frame: int) -> Iterator[Connection]:
        return self._where("transport = 'tcp' AND ? IN (port0, port1) AND first_frame > ?", port, after_frame)

    def _where(self, condition: str, *values: object) -> Iterator[Connection]:
        rows = self.db.execute(f"SELECT * FROM connections WHERE {condition} ORDER BY first_frame", values)
        for key, transport, number, _, address0, port0, address1, port1, layers in rows:
            progress.checkpoint()
            ends = Endpoint(address0, port0), Endpoint(address1, port1)
            yield Connection(transport, number, ends, list(map(int, layers.split())), partial(self._segments, key))

    def _segments(self, connection: int, layer: int, sender: int) -> Iterable[Segment]:
        query = (
            "SELECT frame, time, offset, data, flags, ack, size FROM segments "
            "WHERE connection = ? AND layer = ? AND sender = ? ORDER BY offset, frame"
        )
        return map(Segment._make, self.db.execute(query, (connection, layer, sender)))
