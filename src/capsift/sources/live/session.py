"""What has been read from the proxy. The proxy may have dropped it since, so this is user data and not a cache.

Format 1 is a SQLite file with the tables below. A record is a MessagePack map with the field names of `Exchange`.
A test holds a session of this format: if a change to the model fails it, raise FORMAT and convert old records here.
"""

import hashlib
import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from capsift import cache, paths, progress
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.model import Exchange
from capsift.proxy.interface import SessionRow
from capsift.settings import MB, Settings

FORMAT = 1
_SCHEMA = """
BEGIN;
CREATE TABLE session (id TEXT);
INSERT INTO session VALUES ('{id}');
CREATE TABLE rows (idx INTEGER PRIMARY KEY, key BLOB UNIQUE, digest BLOB, in_flight INTEGER, revision INTEGER UNIQUE);
CREATE TABLE records (idx INTEGER PRIMARY KEY, record BLOB);
CREATE TABLE unseen (idx INTEGER PRIMARY KEY);
PRAGMA user_version = {format};
COMMIT;
"""
_records = msgspec.msgpack.Decoder(Exchange)


class _Held(threading.local):
    def __init__(self) -> None:
        self.files: set[Path] = set()


_held = _Held()


def session_file(settings: Settings) -> Path:
    """Each proxy has a session of its own."""
    return paths.private_dir(paths.data_dir(settings) / "live") / f"{settings.proxy}.db"


@contextmanager
def exclusive(settings: Settings) -> Iterator[bool]:
    """Keep other threads and processes from the session and its index. Yields whether this thread did so already."""
    file = session_file(settings)
    if file in _held.files:
        yield True
        return
    with cache.locked(file.with_suffix(".lock")):
        _held.files.add(file)
        try:
            yield False
        finally:
            _held.files.discard(file)


def current_id(settings: Settings) -> str | None:
    """The stored session's id, which changes when the session is cleared. None if there is no session."""
    address = f"{session_file(settings).as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True)) as db:
            return LiveSession(db, settings).id
    except sqlite3.Error:
        return None


def delete(settings: Settings) -> None:
    file = session_file(settings)
    for part in (file.with_name(f"{file.name}-journal"), file):
        part.unlink(missing_ok=True)


@contextmanager
def opened(settings: Settings) -> Iterator["LiveSession"]:
    """Within `exclusive`."""
    file = session_file(settings)
    if not file.exists():
        file.touch(0o600)
    with closing(sqlite3.connect(file)) as db:
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
        except sqlite3.DatabaseError:
            raise UnsupportedFormat(
                f"The live session in {file} is damaged. reset_store(live=true) drops it and starts afresh."
            ) from None
        if version > FORMAT:
            raise UnsupportedFormat(
                f"The live session in {file} is from a newer capsift. Upgrade, or drop it with reset_store(live=true)."
            )
        if not version:
            db.executescript(_SCHEMA.format(id=os.urandom(8).hex(), format=FORMAT))
        yield LiveSession(db, settings)


class LiveSession:
    """A row keeps its index for good. Each change gives it the next revision, and puts it back among the unseen."""

    def __init__(self, db: sqlite3.Connection, settings: Settings) -> None:
        self._db, self._settings = db, settings

    def _number(self, sql: str) -> int:
        return int(self._db.execute(sql).fetchone()[0] or 0)

    @property
    def id(self) -> str:
        return str(self._db.execute("SELECT id FROM session").fetchone()[0])

    @property
    def count(self) -> int:
        return self._number("SELECT max(idx) + 1 FROM rows")

    @property
    def revision(self) -> int:
        return self._number("SELECT max(revision) FROM rows")

    def keep(self, rows: Iterable[SessionRow]) -> None:
        """Add the new rows and update the changed. If `rows` fails, those before the failure are kept."""
        count, revision = self.count, self.revision
        self._db.execute("BEGIN")
        try:
            for row in rows:
                progress.checkpoint()
                key, record = _digest(row.key.encode()), msgspec.msgpack.encode(row.exchange)
                known = self._db.execute("SELECT idx, digest, in_flight FROM rows WHERE key = ?", (key,)).fetchone()
                index, digest, was_in_flight = known or (count, b"", True)
                if digest == _digest(record) or (row.exchange.in_flight and not was_in_flight):
                    continue
                if not known:
                    self._check_room(count)
                    count += 1
                revision += 1
                self._put(index, record, (key, _digest(record), row.exchange.in_flight, revision))
        except sqlite3.Error:
            self._db.rollback()
            raise
        finally:
            self._db.commit()

    def _put(self, index: int, record: bytes, facts: tuple[bytes, bytes, bool, int]) -> None:
        # `rows` comes last: if we are interrupted before it, the next read stores the row again.
        self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", (index, record))
        self._db.execute("INSERT OR IGNORE INTO unseen VALUES (?)", (index,))
        self._db.execute("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", (index, *facts))

    def _check_room(self, count: int) -> None:
        size = self._number("PRAGMA page_count") * self._number("PRAGMA page_size")
        if count >= self._settings.max_entries or size > self._settings.max_capture_mb * MB:
            raise LimitExceeded(
                "The live session is full (max_entries, max_capture_mb), so newer requests are missing. "
                "Export it and call clear_session, or raise the limit."
            )

    def changed_since(self, revision: int) -> Iterator[tuple[int, Exchange]]:
        query = "SELECT idx, record FROM rows JOIN records USING (idx) WHERE revision > ? ORDER BY revision"
        for index, record in self._db.execute(query, (revision,)):
            yield index, _records.decode(record)

    def unseen(self) -> set[int]:
        return {index for (index,) in self._db.execute("SELECT idx FROM unseen")}

    def mark_seen(self, indexes: Iterable[int]) -> None:
        with self._db:
            self._db.executemany("DELETE FROM unseen WHERE idx = ?", ((index,) for index in indexes))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
