"""Reads the exchanges of one capture from SQLite.

An exchange's *content* is the bytes of its bodies and WebSocket messages, and its *head* is all the rest.
"""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from capsift import progress, sqlite_files
from capsift.errors import NotFound
from capsift.model import BodyState, Exchange, Message, Side
from capsift.redaction.collector import JOINED_MESSAGES
from capsift.redaction.evidence.html_forms import FoundForm
from capsift.redaction.evidence.judge import EvidentLogin
from capsift.redaction.secret import Secret
from capsift.wording import counted

from .schema import BODY, Missing, StoreFacts

# `counted` puts a number in front, and picks from each `[singular|plural]`.
_GAP_NOTES = {
    Missing.RESPONSE_BODY: "response [body was|bodies were] not captured",
    Missing.REQUEST_BODY: "request [body was|bodies were] not captured",
    Missing.RESPONSE_CUT: "response [body is|bodies are] cut or damaged",
    Missing.REQUEST_CUT: "request [body is|bodies are] cut or damaged",
    Missing.UNDECODABLE: "[body|bodies] could not be decompressed",
    Missing.TUNNEL: "CONNECT [tunnel was|tunnels were] not decrypted; turn on SSL Proxying for the host",
    Missing.MALFORMED: "[entry is|entries are] malformed",
    Missing.IN_FLIGHT: "[request was|requests were] still in flight",
    Missing.START_INDEXED: (
        "large binary [download is|downloads are] searched and traced only in the first 64 KB; "
        "export_session and extract_files give every byte"
    ),
}
_MAX_INDEXES_IN_NOTE = 5
# The columns `request` and `response` of `heads` hold that side's headers as text, with a `name: value` on each line.
# A line break is put before the request's headers, so that the first one matches too. `_%` is a non-empty value.
_HAS_LOGIN_HEADER = """
    char(10) || request LIKE '%\ncookie: _%'
    OR char(10) || request LIKE '%\nauthorization: _%'
    OR response LIKE '%set-cookie: _%'
"""
# A header line such as `Vary: Accept, Cookie`.
_VARY_COOKIE = re.compile(r"(?im)^vary:(?:.*,)? *cookie *(?:,|$)")
_record_decoder = msgspec.msgpack.Decoder(Exchange)


def stored_forms(db: sqlite3.Connection) -> list[FoundForm]:
    """Return the captured forms that ask for a secret. There are none in a store that was never finished."""
    row = db.execute("SELECT value FROM facts WHERE name = 'forms'").fetchone()
    if row is None:
        return []
    return msgspec.msgpack.decode(row[0], type=list[FoundForm])


def whole_exchanges(db: sqlite3.Connection) -> Iterator[Exchange]:
    """Yield every exchange with its content, also from a store that is still being written."""
    for index, record in db.execute("SELECT idx, record FROM heads ORDER BY idx"):
        progress.checkpoint()
        yield _with_content(db, _head(index, record), only=None)


def _head(index: int, record: bytes) -> Exchange:
    exchange = _record_decoder.decode(record)
    exchange.index = index  # the record's own is wrong if a worker made it from a part of the file
    return exchange


def _with_content(db: sqlite3.Connection, exchange: Exchange, only: Side | None) -> Exchange:
    """Fill in the head's bodies and WebSocket messages, of both sides or `only` one, and return it."""
    query = """
        SELECT contents.side, contents.number, bodies.data
        FROM contents JOIN bodies ON bodies.id = contents.body
        WHERE contents.idx = ? AND contents.side = coalesce(?, contents.side)
    """
    for side, number, data in db.execute(query, (exchange.index, only)):
        if number == BODY:
            exchange.side(side).body.data = data
        elif number != JOINED_MESSAGES:  # that row joins a text that a WebSocket streamed, and is only for searching
            exchange.messages[number].data = data
    return exchange


def load_body_file(message: Message) -> None:
    """If the message has only the start of a large download, read all of that from its file."""
    body = message.body
    if not body.file:
        return
    try:
        body.data = Path(body.file).read_bytes()
    except FileNotFoundError:
        body.state = BodyState.CUT
        body.note = "its file beside the live session has been deleted; only its start is kept"
    body.file = ""
    body.file_size = 0


class ExchangeStore:
    """Reads the stored exchanges of a capture, from one thread. `schema` describes the tables.

    `_db`, `_rows` and `_value` are for the modules of this package, which hold all SQL on those tables.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._db = sqlite_files.open_read_only(path)

    def close(self) -> None:
        self._db.close()

    def _rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._db.execute(query, parameters).fetchall()

    def _value(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        """Return the first column of the first row, or None if there is no row."""
        rows = self._rows(query, parameters)
        if not rows:
            return None
        return rows[0][0]

    @cached_property
    def count(self) -> int:
        return int(self._value("SELECT coalesce(max(idx) + 1, 0) FROM exchanges"))

    @cached_property
    def size(self) -> int:
        """The size of the store in bytes."""
        return int(self._value("PRAGMA page_count") * self._value("PRAGMA page_size"))

    @cached_property
    def has_times(self) -> bool:
        return bool(self._value("SELECT 1 FROM exchanges WHERE started IS NOT NULL LIMIT 1"))

    @cached_property
    def first_start(self) -> float | None:
        """When the earliest request started. None if the capture has no times."""
        started: float | None = self._value("SELECT min(started) FROM exchanges")
        return started

    @cached_property
    def facts(self) -> StoreFacts:
        return msgspec.msgpack.decode(self._value("SELECT value FROM facts WHERE name = 'facts'"), type=StoreFacts)

    def secrets(self) -> list[str]:
        return [value for (value,) in self._rows("SELECT DISTINCT value FROM secrets")]

    def named_secrets(self) -> list[Secret]:
        """Return each secret once for each name under which it travelled."""
        return [Secret(*row) for row in self._rows("SELECT value, name FROM secrets")]

    def evident_logins(self) -> list[EvidentLogin]:
        """Return the logins whose password is known by evidence, and not by its name."""
        return [EvidentLogin(*row) for row in self._rows("SELECT idx, account, password FROM logins")]

    def forms(self) -> list[FoundForm]:
        """Return the captured forms that ask for a secret."""
        return stored_forms(self._db)

    def head(self, index: int) -> Exchange:
        """Return the exchange without the bytes of its bodies and WebSocket messages.

        Raises NotFound if there is none.
        """
        if not 0 <= index < self.count:
            held = f"indexes run from 0 to {self.count - 1}" if self.count else "the capture holds no request"
            raise NotFound(f"There is no request {index}: {held}. list_requests shows them.")
        return _head(index, self._value("SELECT record FROM heads WHERE idx = ?", (index,)))

    def get(self, index: int) -> Exchange:
        """Return the whole exchange. Raises NotFound if there is none."""
        return self.with_content(self.head(index))

    def with_content(self, exchange: Exchange, only: Side | None = None) -> Exchange:
        """Fill in the bodies and WebSocket messages of a head, of both sides or `only` one, and return it."""
        exchange = _with_content(self._db, exchange, only)
        if only != "request":
            load_body_file(exchange.response)
        return exchange

    def as_indexed(self, index: int) -> Exchange:
        """Like `get`, but a large download has only its start."""
        exchange = _with_content(self._db, self.head(index), only=None)
        file = exchange.response.body.file
        if file and not Path(file).exists():
            load_body_file(exchange.response)  # which marks the body as cut
        return exchange

    def heads(self, indexes: Iterable[int] | None = None) -> Iterator[Exchange]:
        """Yield the exchanges with these indexes, or all, without their content."""
        if indexes is None:
            for index, record in self._db.execute("SELECT idx, record FROM heads ORDER BY idx"):
                progress.checkpoint()
                yield _head(index, record)
        else:
            for index in indexes:
                progress.checkpoint()
                yield self.head(index)

    def exchanges(self, indexes: Iterable[int] | None = None) -> Iterator[Exchange]:
        """Yield the exchanges with these indexes, or all, with their content."""
        return map(self.with_content, self.heads(indexes))

    def searchable_bodies(self) -> Iterator[tuple[int, bytes, bytes | None]]:
        """Yield the id, bytes and readable form of each distinct body that is not a picture, sound or font."""
        for row in self._db.execute("SELECT id, data, readable FROM bodies WHERE searchable"):
            progress.checkpoint()
            yield row

    def holders(self, body_ids: Iterable[int]) -> list[tuple[int, Side, int, int]]:
        """Return the index, side, message number and body id of each place that has one of these bodies.

        The number is `BODY` for an HTTP body, and `JOINED_MESSAGES` for the joined text that a WebSocket streamed.
        """
        query = "SELECT idx, side, number, body FROM contents WHERE body IN (SELECT value FROM json_each(?))"
        return self._rows(query, (json.dumps(list(body_ids)),))

    def body(self, body_id: int) -> bytes:
        return bytes(self._value("SELECT data FROM bodies WHERE id = ?", (body_id,)))

    def head_records(self) -> Iterator[tuple[int, bytes]]:
        """Return each exchange's index and encoded head, whose URL and headers can be scanned without decoding."""
        return self._db.execute("SELECT idx, record FROM heads")

    def coverage(self) -> list[str]:
        """Return notes on what the capture does not show, and on what failed while it was indexed."""
        notes = list(self.facts.notes)
        incomplete = self._rows("SELECT gaps, idx FROM exchanges WHERE gaps")  # `gaps` holds the flags of `Missing`
        for gap, wording in _GAP_NOTES.items():
            indexes = sorted(index for gaps, index in incomplete if gaps & gap.value)
            if indexes:
                notes.append(f"{counted(len(indexes), wording)} (index {_first_few(indexes)})")
        return notes + self.facts.failures

    def looks_stripped(self) -> bool:
        """Return whether the exporter seems to have removed the cookie and authorization headers.

        The file may say so. Otherwise the capture must have no such header, and there must be a reason to suspect
        their removal: Chrome wrote the file, or a response has `Vary: Cookie`.
        """
        if self.facts.has_stripped_headers:
            return True
        if self._any_head(_HAS_LOGIN_HEADER):
            return False
        # Chrome's "Export HAR" leaves them out unless told otherwise.
        return self.facts.producer.startswith("WebInspector") or self._varies_by_cookie()

    def _varies_by_cookie(self) -> bool:
        candidates = self._db.execute("SELECT response FROM heads WHERE response LIKE '%vary:%cookie%'")
        return any(_VARY_COOKIE.search(headers) for (headers,) in candidates)

    def _any_head(self, condition: str) -> bool:
        return bool(self._value(f"SELECT 1 FROM heads WHERE {condition} LIMIT 1"))


def _first_few(indexes: list[int]) -> str:
    listed = ", ".join(map(str, indexes[:_MAX_INDEXES_IN_NOTE]))
    if len(indexes) > _MAX_INDEXES_IN_NOTE:
        listed += ", …"
    return listed
