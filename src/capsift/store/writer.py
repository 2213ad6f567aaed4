"""Writes exchanges into a store. Each distinct body is kept, and searched for secrets, once."""

import contextvars
import sqlite3
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from itertools import chain
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import astuple

from capsift.formats.proto_schema import Schema
from capsift.model import Exchange
from capsift.redaction.collector import Backlog, Evidence, SecretCollector
from capsift.redaction.secret import Secret
from capsift.settings import Settings

from . import api_failure_codes
from .reader import load_body_file, stored_forms, whole_exchanges
from .row_maker import BodyRow, RowMaker, Rows, content_bytes
from .schema import TABLES, Row, StoreFacts

if TYPE_CHECKING:
    from capsift.decryption.decryptor import Decryptor

_BATCH_ROWS = 1000
_BATCH_BYTES = 2 << 20
# The first batches are slow to search, while RE2 builds its automaton. Reading may run this far ahead meanwhile.
_MAX_PENDING_BATCHES = 8
_ROWS_PER_STATEMENT = 1500

Batch = dict[str, list[Row]]
"""Rows to insert, by the name of their table."""


class StoreWriter:
    """Writes exchanges in batches. The caller owns the connection and its transaction.

    With a `background` executor of one thread, one batch is searched for secrets and inserted while the next is made.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        settings: Settings,
        schema: Schema | None = None,
        background: Executor | None = None,
        decryptor: "Decryptor | None" = None,
    ) -> None:
        self.bytes_seen = 0
        """The size of all bodies so far, repeats included."""
        self._bytes_submitted = 0
        self._db = db
        self._background = background
        self._collector = SecretCollector(settings, schema.for_call if schema else None)
        self._row_maker = RowMaker(self._collector)
        self._decryptor = decryptor
        self._decryption_rows: Batch = defaultdict(list)
        self._encoder = msgspec.msgpack.Encoder()
        self._waiting: list[Exchange] = []
        self._inserting: deque[Future[None]] = deque()
        self._may_have_unused_bodies = False
        # A notice is a successful response whose JSON has a message and no data. `finish` judges if it is a failure.
        self._notices_by_host: dict[str, list[int]] = defaultdict(list)
        db.executescript(TABLES)
        self._body_ids: dict[bytes, int] = dict(db.execute("SELECT digest, id FROM bodies"))
        self._last_body_id = max(self._body_ids.values(), default=0)
        stored_secrets = [value for (value,) in db.execute("SELECT value FROM secrets")]
        self._collector.resume(stored_forms(db), stored_secrets)

    def stored_facts(self) -> StoreFacts:
        """Return the facts that the store was last finished with. They are empty for a new store."""
        row = self._db.execute("SELECT value FROM facts WHERE name = 'facts'").fetchone()
        if row is None:
            return StoreFacts()
        return msgspec.msgpack.decode(row[0], type=StoreFacts)

    def put(self, index: int, exchange: Exchange) -> None:
        """Add an exchange at an index that the store does not hold yet. The caller must not change it afterwards."""
        exchange.index = index
        if self._decryptor:
            exchange = self._decrypted(exchange, self._decryptor)
        self._waiting.append(exchange)
        self.bytes_seen += content_bytes(exchange)
        if len(self._waiting) >= _BATCH_ROWS or self.bytes_seen - self._bytes_submitted > _BATCH_BYTES:
            self._submit_batch()

    def put_rows(self, first_index: int, rows: Rows, evidence: Evidence, size: int) -> None:
        """Add exchanges whose rows were made elsewhere, and numbered from 0. Call this before any `put`.

        `first_index` is the index in the store of the first of them, and `size` is the sum of their `content_bytes`.
        """
        self.bytes_seen += size
        _renumber(rows, evidence, first_index)
        batch = self._batch_of(rows)
        self._collector.weigh(evidence)
        batch["secrets"] = _secrets_rows(evidence.secrets)
        # No other thread competes for the interpreter here, and then this is a third faster than `_insert_rows`.
        for table, table_rows in batch.items():
            if table_rows:
                statement = f"INSERT OR REPLACE INTO {table} VALUES {_placeholders(table_rows[0])}"
                self._db.executemany(statement, table_rows)
        self._bytes_submitted = self.bytes_seen

    def _decrypted(self, captured: Exchange, decryptor: "Decryptor") -> Exchange:
        """Return the exchange with its plain text, and add the rows on its decryption to the next batch."""
        load_body_file(captured.response)  # what looks opaque may be ciphertext
        decrypted = decryptor.decrypt(captured)
        if decrypted.exchange.encrypted:
            self._decryption_rows["captured"].append((captured.index, self._encoder.encode(captured)))
        for (rule, outcome), count in decrypted.outcomes.items():
            self._decryption_rows["decryptions"].append((captured.index, rule, outcome.value, count))
        return decrypted.exchange

    def replace(self, index: int, exchange: Exchange) -> None:
        """Like `put`, but the store may already hold the index. Only for a writer without a background thread."""
        if self._db.execute("DELETE FROM contents WHERE idx = ?", (index,)).rowcount:
            self._may_have_unused_bodies = True
        if self._decryptor:
            self._db.execute("DELETE FROM captured WHERE idx = ?", (index,))
            self._db.execute("DELETE FROM decryptions WHERE idx = ?", (index,))
        self.put(index, exchange)

    def flush(self) -> None:
        """Insert every exchange that was put, and the secrets that show only across exchanges. Returns when done."""
        self._submit_batch()
        self._wait_for_background()
        findings = self._collector.conclude(self._stored_exchanges)
        self._insert_batch({"secrets": _secrets_rows(findings.secrets), "logins": list(findings.logins)})

    def _stored_exchanges(self) -> Iterator[Exchange]:
        return whole_exchanges(self._db)

    def finish(self, facts: StoreFacts) -> None:
        """Complete the store. Call `flush` before gathering the facts, since a decoder may yet fail in it."""
        self.flush()
        api_failure_codes.mark_failures(self._db, self._notices_by_host)
        rows: list[Row] = [
            ("facts", self._encoder.encode(facts)),
            ("forms", self._encoder.encode(self._collector.forms)),
        ]
        if self._decryptor:
            rows.append(("evidence", self._encoder.encode(self._decryptor.evidence)))
        self._insert_rows("facts", rows)
        if self._may_have_unused_bodies:
            self._db.execute("DELETE FROM bodies WHERE id NOT IN (SELECT body FROM contents)")

    def _wait_for_background(self, max_pending: int = 0) -> None:
        while len(self._inserting) > max_pending:
            self._inserting.popleft().result()

    def _submit_batch(self) -> None:
        """Turn the waiting exchanges into rows, and insert them: in the background, if there is a thread for it."""
        batch = self._batch_of(self._row_maker.rows_of(self._waiting))
        batch.update(self._decryption_rows)
        self._decryption_rows.clear()
        backlog = self._collector.take_backlog()
        self._waiting = []
        self._bytes_submitted = self.bytes_seen
        self._wait_for_background(_MAX_PENDING_BATCHES)
        if self._background:
            # In the caller's context, so that a decoder's failure reaches the caller's FailureLog.
            inserting = self._background.submit(contextvars.copy_context().run, self._search_and_insert, batch, backlog)
            self._inserting.append(inserting)
        else:
            self._search_and_insert(batch, backlog)

    def _batch_of(self, rows: Rows) -> Batch:
        """Return the rows by their table, with body ids in place of digests. The notices are kept for `finish`."""
        batch: Batch = {"exchanges": rows.exchanges, "heads": rows.heads, "bodies": self._new_bodies(rows.bodies)}
        batch["contents"] = [
            (index, side, number, self._body_ids[digest]) for index, side, number, digest in rows.contents
        ]
        for index, host in rows.notices:
            self._notices_by_host[host].append(index)
        return batch

    def _new_bodies(self, bodies: list[BodyRow]) -> list[Row]:
        """Give each body that the store lacks the next id, and return the rows of those."""
        rows: list[Row] = []
        for body in bodies:
            if body.digest in self._body_ids:
                continue
            self._last_body_id += 1
            self._body_ids[body.digest] = self._last_body_id
            rows.append((self._last_body_id, *astuple(body)))
            if body.readable:
                # A compressed body must not evade the limit on a capture's size, so the part of its decoded text
                # beyond twice the body's own size counts too.
                self.bytes_seen += max(len(body.readable) - 2 * len(body.data), 0)
        return rows

    def _search_and_insert(self, batch: Batch, backlog: Backlog) -> None:
        """Search the backlog (the batch's URLs, headers and bodies) for secrets, and insert those with the batch."""
        batch["secrets"] = _secrets_rows(self._collector.search(backlog))
        self._insert_batch(batch)

    def _insert_batch(self, batch: Batch) -> None:
        for table, rows in batch.items():
            for start in range(0, len(rows), _ROWS_PER_STATEMENT):
                self._insert_rows(table, rows[start : start + _ROWS_PER_STATEMENT])

    def _insert_rows(self, table: str, rows: list[Row]) -> None:
        """Insert the rows in one statement. `executemany` would wait for the interpreter lock after each row."""
        all_placeholders = ",".join([_placeholders(rows[0])] * len(rows))
        values = list(chain.from_iterable(rows))
        self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES {all_placeholders}", values)


def _renumber(rows: Rows, evidence: Evidence, first_index: int) -> None:
    """Add `first_index` to every index of an exchange, in place. In a row, that is the first column."""
    rows.exchanges = [(first_index + row[0], *row[1:]) for row in rows.exchanges]
    rows.heads = [(first_index + row[0], *row[1:]) for row in rows.heads]
    rows.contents = [(first_index + index, side, number, digest) for index, side, number, digest in rows.contents]
    rows.notices = [(first_index + index, host) for index, host in rows.notices]
    for request in evidence.requests:
        request.index += first_index


def _placeholders(row: Row) -> str:
    """Return the placeholders for the row's values, such as `(?,?)`."""
    return "(" + ",".join("?" * len(row)) + ")"


def _secrets_rows(secrets: list[Secret]) -> list[Row]:
    return [(secret.value, secret.name) for secret in secrets]
