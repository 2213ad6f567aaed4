"""Reads the exchanges of one capture from SQLite."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from capsift import progress
from capsift.errors import NotFound
from capsift.model import Exchange, Side
from capsift.wording import counted

from .writer import BODY, Missing, StoreFacts

_GAP_NOTES = {
    Missing.RESPONSE_BODY: "response [body was|bodies were] not captured",
    Missing.REQUEST_BODY: "request [body was|bodies were] not captured",
    Missing.RESPONSE_CUT: "response [body is|bodies are] cut or damaged",
    Missing.REQUEST_CUT: "request [body is|bodies are] cut or damaged",
    Missing.UNDECODABLE: "[body|bodies] could not be decompressed",
    Missing.TUNNEL: "CONNECT [tunnel was|tunnels were] not decrypted; turn on SSL Proxying for the host",
    Missing.ODD: "[entry is|entries are] malformed",
    Missing.IN_FLIGHT: "[request was|requests were] still in flight",
}
_records = msgspec.msgpack.Decoder(Exchange)


class ExchangeStore:
    """For one thread. The tables are described in `writer`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.db = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)

    def close(self) -> None:
        self.db.close()

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self.db.execute(sql, parameters).fetchall()

    @cached_property
    def count(self) -> int:
        return int(self.rows("SELECT coalesce(max(idx) + 1, 0) FROM exchanges")[0][0])

    @cached_property
    def has_times(self) -> bool:
        return bool(self.rows("SELECT 1 FROM exchanges WHERE started IS NOT NULL LIMIT 1"))

    @cached_property
    def facts(self) -> StoreFacts:
        return msgspec.msgpack.decode(self.rows("SELECT value FROM facts WHERE name = 'facts'")[0][0], type=StoreFacts)

    def secrets(self) -> list[str]:
        return [value for (value,) in self.rows("SELECT value FROM secrets")]

    def head(self, index: int) -> Exchange:
        """The exchange without the bytes of its bodies and WebSocket messages."""
        if not 0 <= index < self.count:
            held = f"indexes run from 0 to {self.count - 1}" if self.count else "the capture holds no request"
            raise NotFound(f"There is no request {index}: {held}. list_requests shows them.")
        return _records.decode(self.rows("SELECT record FROM heads WHERE idx = ?", (index,))[0][0])

    def get(self, index: int) -> Exchange:
        return self.with_content(self.head(index))

    def with_content(self, exchange: Exchange, only: Side | None = None) -> Exchange:
        query = (
            "SELECT side, number, data FROM contents JOIN bodies ON id = body "
            "WHERE idx = ? AND side = coalesce(?, side)"
        )
        for side, number, data in self.rows(query, (exchange.index, only)):
            (exchange.side(side).body if number == BODY else exchange.messages[number]).data = data
        return exchange

    def heads(self, indexes: Iterable[int] | None = None) -> Iterator[Exchange]:
        """These exchanges or all, without content."""
        if indexes is None:
            records = self.db.execute("SELECT record FROM heads ORDER BY idx")
            exchanges = (_records.decode(record) for (record,) in records)
        else:
            exchanges = (self.head(index) for index in indexes)
        for exchange in exchanges:
            progress.checkpoint()
            yield exchange

    def exchanges(self, indexes: Iterable[int] | None = None) -> Iterator[Exchange]:
        return map(self.with_content, self.heads(indexes))

    def searchable_bodies(self) -> Iterator[tuple[int, bytes, bytes | None]]:
        """Id, bytes and readable form of each distinct body that is no picture, sound or font."""
        for row in self.db.execute("SELECT id, data, readable FROM bodies WHERE searchable"):
            progress.checkpoint()
            yield row

    def holders(self, body_ids: Iterable[int]) -> list[tuple[int, Side, int, int]]:
        """Index, side, message number and body id of each place that has one of these bodies."""
        query = "SELECT idx, side, number, body FROM contents WHERE body IN (SELECT value FROM json_each(?))"
        return self.rows(query, (msgspec.json.encode(list(body_ids)).decode(),))

    def body(self, body_id: int) -> bytes:
        return bytes(self.rows("SELECT data FROM bodies WHERE id = ?", (body_id,))[0][0])

    def head_records(self) -> Iterator[tuple[int, bytes]]:
        """Each exchange's index and encoded head, in which its URL and headers can be scanned without decoding."""
        return self.db.execute("SELECT idx, record FROM heads")

    def coverage(self) -> list[str]:
        """What the capture does not show."""
        notes = list(self.facts.notes)
        found = self.rows("SELECT gaps, idx FROM exchanges WHERE gaps")
        for gap, note in _GAP_NOTES.items():
            if indexes := sorted(index for gaps, index in found if gaps & gap.value):
                more = ", …" if len(indexes) > 5 else ""
                notes.append(f"{counted(len(indexes), note)} (index {', '.join(map(str, indexes[:5]))}{more})")
        return notes

    def looks_stripped(self) -> bool:
        """No cookie or authorization header anywhere, although the exporter or the traffic suggests some."""

        def any_head(condition: str) -> bool:
            return bool(self.rows(f"SELECT 1 FROM heads WHERE {condition} LIMIT 1"))

        lines = "char(10) || request"
        if any_head(
            f"{lines} LIKE '%\ncookie: _%' OR {lines} LIKE '%\nauthorization: _%' OR response LIKE '%set-cookie: _%'"
        ):
            return False
        # Chrome's "Export HAR" leaves them out unless told otherwise.
        return self.facts.producer.startswith("WebInspector") or any_head("response LIKE '%vary: cookie%'")
