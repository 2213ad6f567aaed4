"""Writes exchanges into a store. Each distinct body is kept, and searched for secrets, once."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from enum import IntFlag
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from capsift.content import rpc
from capsift.content.decoders import is_media, readable_form
from capsift.content.field import Content
from capsift.content.text import well_formed
from capsift.formats.proto import Schema
from capsift.model import BodyState, Exchange, Message, Side
from capsift.redaction.collector import SecretCollector
from capsift.redaction.names import MAY_HOLD_SECRET
from capsift.settings import Settings

from .regex_scan import matching_keys
from .resources import classify, path_template

BODY = -1
"""In `contents.number`: the HTTP body, where WebSocket messages count from 0."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS exchanges (
    idx INTEGER PRIMARY KEY, started REAL, method TEXT, url TEXT, host TEXT, path TEXT, template TEXT, operation TEXT,
    status INTEGER, failed INTEGER, mime TEXT, http_version TEXT, resource_class TEXT, priority INTEGER,
    duration_ms REAL, request_bytes INTEGER, response_bytes INTEGER, messages INTEGER, gaps INTEGER, error TEXT);
CREATE INDEX IF NOT EXISTS incomplete ON exchanges (gaps) WHERE gaps;
CREATE TABLE IF NOT EXISTS heads (idx INTEGER PRIMARY KEY, request TEXT, response TEXT, record BLOB);
CREATE TABLE IF NOT EXISTS bodies (
    id INTEGER PRIMARY KEY, digest BLOB, searchable INTEGER, readable BLOB, data BLOB);
CREATE TABLE IF NOT EXISTS contents (
    idx INTEGER, side TEXT, number INTEGER, body INTEGER, PRIMARY KEY (idx, side, number)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS secrets (value TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value BLOB);
"""
_BATCH_ROWS, _BATCH_BYTES = 1000, 4 << 20
_ROWS_A_STATEMENT = 1500

Batch = dict[str, list[tuple[Any, ...]]]


class Missing(IntFlag):
    """What the capture lacks of an exchange."""

    REQUEST_BODY = 1
    RESPONSE_BODY = 2
    REQUEST_CUT = 4
    RESPONSE_CUT = 8
    UNDECODABLE = 16
    TUNNEL = 32
    ODD = 64
    IN_FLIGHT = 128


class StoreFacts(msgspec.Struct):
    format: str = ""
    producer: str = ""
    notes: list[str] = []
    missing_files: list[str] = []


class _NewBody(NamedTuple):
    content: Content
    readable: bytes | None
    side: Side


class StoreWriter:
    """The caller owns the connection and its transaction. Putting an index again replaces that exchange.

    With a `background` executor of one thread, one batch is searched for secrets and inserted while the next is made.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        settings: Settings,
        schema: Schema | None = None,
        background: Executor | None = None,
    ) -> None:
        self._db, self._schema, self._background = db, schema, background
        self._collector = SecretCollector(settings)
        self._encoder = msgspec.msgpack.Encoder()
        self._pending: Batch = defaultdict(list)
        self._unread: list[_NewBody] = []
        self._inserting: Future[None] | None = None
        self.bytes_seen = self._bytes_flushed = 0
        db.executescript(_SCHEMA)
        self._body_ids: dict[bytes, int] = dict(db.execute("SELECT digest, id FROM bodies"))
        self._last_body_id = max(self._body_ids.values(), default=0)

    def put(self, index: int, exchange: Exchange) -> None:
        exchange.index = index
        self._pending["exchanges"].append(_summary(exchange))
        record = self._encoder.encode(_without_content(exchange))
        self._pending["heads"].append((index, head_text(exchange.request), head_text(exchange.response), record))
        self.add_secrets(self._collector.in_head(exchange))
        for side, number, content in self._contents(exchange):
            self._pending["contents"].append((index, side, number, self._body_id(content, side)))
        if len(self._pending["exchanges"]) >= _BATCH_ROWS or self.bytes_seen - self._bytes_flushed > _BATCH_BYTES:
            self._flush()

    def add_secrets(self, values: list[str]) -> None:
        if values:
            self._pending["secrets"] += [(value,) for value in values]

    def finish(self, facts: StoreFacts) -> None:
        self._pending["facts"].append(("facts", self._encoder.encode(facts)))
        self._flush()
        if self._inserting:
            self._inserting.result()

    def _flush(self) -> None:
        batch, self._pending, self._bytes_flushed = self._pending, defaultdict(list), self.bytes_seen
        bodies, self._unread = self._unread, []
        if self._inserting:
            self._inserting.result()
        if self._background:
            self._inserting = self._background.submit(self._insert, batch, bodies)
        else:
            self._insert(batch, bodies)

    def _insert(self, batch: Batch, bodies: list[_NewBody]) -> None:
        with_schema = [body for body in bodies if body.content.message_type]
        others = [body for body in bodies if not body.content.message_type]
        texts = [body.readable or body.content.data for body in others]
        for body in with_schema + matching_keys(MAY_HOLD_SECRET, others, texts):
            batch["secrets"] += [(value,) for value in self._collector.in_content(*body)]
        # Many rows to a statement: `executemany` would wait for the interpreter lock after each.
        for table, rows in batch.items():
            for start in range(0, len(rows), _ROWS_A_STATEMENT):
                some = rows[start : start + _ROWS_A_STATEMENT]
                places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
                self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES {places}", list(chain.from_iterable(some)))

    def _contents(self, exchange: Exchange) -> Iterator[tuple[Side, int, Content]]:
        for side, message in exchange.sides():
            if message.body.data:
                message_type = self._schema.for_call(exchange.target.path, side) if self._schema else None
                yield side, BODY, Content.of(message, message_type)
        for number, frame in enumerate(exchange.messages):
            if frame.data:
                yield frame.side, number, Content(frame.data)

    def _body_id(self, content: Content, side: Side) -> int:
        self.bytes_seen += len(content.data)
        digest = hashlib.sha256(content.data).digest()[:16]
        if digest not in self._body_ids:
            self._last_body_id = self._body_ids[digest] = self._last_body_id + 1
            searchable = not is_media(content)
            readable = readable_form(content) if searchable else None
            if searchable:
                self._unread.append(_NewBody(content, readable, side))
            self._pending["bodies"].append((self._last_body_id, digest, int(searchable), readable, content.data))
        return self._body_ids[digest]


def head_text(message: Message) -> str:
    return "\n".join(map(": ".join, message.headers + message.trailers))


def _without_content(exchange: Exchange) -> Exchange:
    request, response = exchange.request, exchange.response
    return replace(
        exchange,
        request=replace(request, body=replace(request.body, data=b"")),
        response=replace(response, body=replace(response.body, data=b"")),
        messages=[replace(message, data=b"") for message in exchange.messages],
    )


def _summary(exchange: Exchange) -> tuple[Any, ...]:
    url, request, response = exchange.target, exchange.request, exchange.response

    operation = rpc.operation(exchange)
    error = exchange.error or well_formed("; ".join(rpc.errors(exchange) if operation else ()))
    failed = bool(error) or (exchange.status or 0) >= 400
    return (
        exchange.index,
        exchange.started,
        exchange.method,
        exchange.url,
        url.host,
        url.path,
        path_template(url.path),
        operation,
        exchange.status,
        int(failed),
        response.mime,
        exchange.http_version,
        *classify(exchange, url),
        exchange.duration_ms,
        len(request.body.data),
        len(response.body.data),
        len(exchange.messages),
        _gaps(exchange),
        error,
    )


def _gaps(exchange: Exchange) -> int:
    sent, received = exchange.request.body, exchange.response.body
    if sent.complete and received.complete and not (exchange.tunnel or exchange.parse_error or exchange.in_flight):
        return 0
    holds = {
        Missing.REQUEST_BODY: sent.state is BodyState.NOT_CAPTURED,
        Missing.RESPONSE_BODY: received.state is BodyState.NOT_CAPTURED,
        Missing.REQUEST_CUT: sent.state is BodyState.CUT,
        Missing.RESPONSE_CUT: received.state is BodyState.CUT,
        Missing.UNDECODABLE: sent.undecodable or received.undecodable,
        Missing.TUNNEL: exchange.tunnel,
        Missing.ODD: bool(exchange.parse_error),
        Missing.IN_FLIGHT: exchange.in_flight,
    }
    return sum(gap for gap, is_there in holds.items() if is_there)
