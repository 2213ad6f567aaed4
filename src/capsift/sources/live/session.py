"""Stores what has been read from the proxy. The proxy may have dropped it, so it is user data and not a cache.

Format 2 is a SQLite file with the tables below. A record is a MessagePack map with the field names of `Exchange`.
The record of a large download has only the body's start, and the name of the file that holds the body (`body_files`).
Format 1 had no such records.

A test reads a saved session of this format: if a change to the model fails that test,
raise the version and add a migration.
"""

import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from capsift import cache, file_locks, paths, progress, sqlite_files
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.model import Exchange
from capsift.proxy.interface import LargeBody, SessionRow
from capsift.settings import MB, Settings

from . import body_files

FORMAT = sqlite_files.StoreFormat(
    version=2,
    schema="""
    CREATE TABLE session (id TEXT);
    INSERT INTO session VALUES (lower(hex(randomblob(8))));
    CREATE TABLE rows (
        idx INTEGER PRIMARY KEY, key BLOB UNIQUE, digest BLOB, in_flight INTEGER, revision INTEGER UNIQUE);
    CREATE TABLE records (idx INTEGER PRIMARY KEY, record BLOB);
    CREATE TABLE unseen (idx INTEGER PRIMARY KEY);
    """,
    # Every record of format 1 is valid. The version keeps an older capsift from taking a body's start for all of it.
    migrations={1: lambda db: None},
)
_NEXT_REVISION = "(SELECT coalesce(max(revision), 0) + 1 FROM rows)"
_DIGEST_BYTES = 16
_record_decoder = msgspec.msgpack.Decoder(Exchange)


@dataclass
class SessionLock:
    """A thread's lock on the session, and the state that every source it opens meanwhile shares."""

    has_read_proxy: bool = False


class _ThreadLocks(threading.local):
    def __init__(self) -> None:
        self.by_file: dict[Path, SessionLock] = {}


_locks = _ThreadLocks()


def session_file(settings: Settings) -> Path:
    """Return the path of the stored session. Each proxy has its own."""
    return paths.private_dir(paths.data_dir(settings) / "live") / f"{settings.proxy}.db"


@contextmanager
def exclusive(settings: Settings) -> Iterator[SessionLock]:
    """Lock the session and its index against other threads and processes. A thread may enter this more than once."""
    file = session_file(settings)
    if file in _locks.by_file:
        yield _locks.by_file[file]
        return
    with file_locks.locked(file.with_suffix(".lock")):
        _locks.by_file[file] = SessionLock()
        try:
            yield _locks.by_file[file]
        finally:
            _locks.by_file.pop(file, None)


def current_id(settings: Settings) -> str | None:
    """Return the stored session's id, or None if there is no readable session. Clearing the session changes it."""
    try:
        with closing(sqlite_files.open_read_only(session_file(settings))) as db:
            return LiveSession(db, settings).id
    except (sqlite3.Error, UnsupportedFormat):
        return None


def has_requests(settings: Settings) -> bool:
    """Return whether a stored session holds a request. A session that cannot be read counts as holding one."""
    file = session_file(settings)
    if not file.exists():
        return False
    try:
        with closing(sqlite_files.open_read_only(file)) as db:
            return sqlite_files.version_of(db) > 0 and LiveSession(db, settings).count > 0
    except (sqlite3.Error, UnsupportedFormat):
        return True


def delete(settings: Settings) -> None:
    file = session_file(settings)
    file.with_name(f"{file.name}-journal").unlink(missing_ok=True)
    file.unlink(missing_ok=True)
    cache.remove(body_files.folder_of(file))


@contextmanager
def opened(settings: Settings) -> Iterator["LiveSession"]:
    """Open the session, or start one. The caller must be inside `exclusive`.

    Raises UnsupportedFormat if the file is damaged or from a newer capsift.
    """
    with closing(sqlite_files.open_writable(session_file(settings))) as db:
        user_database = _user_database(settings)
        with user_database.reporting_damage():
            if not sqlite_files.version_of(db):
                FORMAT.create(db)
            user_database.upgrade(db)
        yield LiveSession(db, settings)


def _user_database(settings: Settings) -> sqlite_files.UserDatabase:
    subject = f"The live session in {session_file(settings)}"
    return sqlite_files.UserDatabase(
        FORMAT,
        damaged_message=f"{subject} is damaged. reset_store(live=true) drops it and starts afresh.",
        newer_message=lambda _: f"{subject} is from a newer capsift. Upgrade, or drop it with reset_store(live=true).",
    )


class LiveSession:
    """The stored session: one row for each request that the proxy has shown.

    A row's index never changes. When a row is added or changed, it gets the session's next revision number, and counts
    as unseen until `mark_seen`. Readers that ask only for new requests get the unseen rows, unless they keep their
    own position among the revisions (`read_positions.Tail`).
    """

    def __init__(self, db: sqlite3.Connection, settings: Settings) -> None:
        self._db = db
        self._settings = settings
        self._reporting_damage = _user_database(settings).reporting_damage

    @cached_property
    def bodies_folder(self) -> Path:
        return body_files.folder_of(session_file(self._settings))

    @cached_property
    def _size_of_body_files(self) -> int:
        return body_files.total_size(self.bodies_folder)

    def _number(self, query: str) -> int:
        """Return the one value that the query selects, with 0 for NULL."""
        with self._reporting_damage():
            return int(self._db.execute(query).fetchone()[0] or 0)

    @property
    def id(self) -> str:
        with self._reporting_damage():
            return str(self._db.execute("SELECT id FROM session").fetchone()[0])

    @property
    def count(self) -> int:
        return self._number("SELECT max(idx) + 1 FROM rows")

    @property
    def revision(self) -> int:
        return self._number("SELECT max(revision) FROM rows")

    def keep(self, rows: Iterable[SessionRow]) -> None:
        """Add the new rows and update the changed ones, in one transaction.

        An error of SQLite discards them all. After any other error, such as LimitExceeded when the session is full,
        the rows before it are kept.
        """
        self._db.execute("BEGIN")
        try:
            for row in rows:
                progress.checkpoint()
                with self._reporting_damage():
                    self._keep_row_or_roll_back(row)
        finally:
            self._db.commit()  # after a rollback, there is nothing left to commit

    def _keep_row_or_roll_back(self, row: SessionRow) -> None:
        try:
            self._keep_row(row)
        except sqlite3.Error:
            self._db.rollback()
            raise

    def _keep_row(self, row: SessionRow) -> None:
        key = _digest(row.key.encode())
        body_file_name = key.hex()
        if row.download:  # the record names the file, which is written only if the record is
            row.exchange.response.body.file = body_file_name
            row.exchange.response.body.file_size = row.download.size
        record = msgspec.msgpack.encode(row.exchange)
        digest = _digest(record)
        index = self._index_to_write(key, digest, row.exchange.in_flight)
        if index is None:
            return

        if row.download:
            self._save_download(row.download, self.bodies_folder / body_file_name)
        # The table `rows` comes last: if we are interrupted before it, the next read stores the row again.
        self._db.execute("INSERT OR REPLACE INTO records VALUES (?, ?)", (index, record))
        self._db.execute("INSERT OR IGNORE INTO unseen VALUES (?)", (index,))
        self._db.execute(
            f"INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?, {_NEXT_REVISION})",
            (index, key, digest, row.exchange.in_flight),
        )

    def _save_download(self, download: LargeBody, file: Path) -> None:
        """Write a large body to its own file, and keep the total size of such files up to date."""
        replaced_size = file.stat().st_size if file.exists() else 0
        # The total is read before the write: its first reading scans the folder, and would count the new file.
        size_of_other_files = self._size_of_body_files - replaced_size
        body_files.save(download, file)
        self._size_of_body_files = size_of_other_files + download.size

    def _index_to_write(self, key: bytes, digest: bytes, in_flight: bool) -> int | None:
        """Return the index under which to store a row, or None if the same or a later state of it is stored.

        Raises LimitExceeded for a new row when the session is full.
        """
        stored = self._db.execute("SELECT idx, digest, in_flight FROM rows WHERE key = ?", (key,)).fetchone()
        if not stored:
            count = self.count
            self._check_room(count)
            return count
        index, stored_digest, was_in_flight = stored
        is_outdated = in_flight and not was_in_flight  # a request that has finished never goes back to being in flight
        if digest == stored_digest or is_outdated:
            return None
        return int(index)

    def _check_room(self, count: int) -> None:
        """Raise LimitExceeded if a session of `count` rows can take no more."""
        (pages,) = self._db.execute("PRAGMA page_count").fetchone()
        (page_size,) = self._db.execute("PRAGMA page_size").fetchone()
        size = pages * page_size + self._size_of_body_files
        if count >= self._settings.max_entries or size > self._settings.max_capture_mb * MB:
            raise LimitExceeded(
                "The live session is full (max_entries, max_capture_mb), so newer requests are missing. "
                "Export it and call clear_session, or raise the limit."
            )

    def changed_since(self, revision: int) -> Iterator[tuple[int, Exchange]]:
        """Yield the index and exchange of each row that changed after this revision, the oldest change first.

        A large download has only its start, and the path of its file.
        """
        query = "SELECT idx, record FROM rows JOIN records USING (idx) WHERE revision > ? ORDER BY revision"
        with self._reporting_damage():
            for index, record in self._db.execute(query, (revision,)):
                exchange = _record_decoder.decode(record)
                body = exchange.response.body
                if body.file:
                    body.file = str(self.bodies_folder / Path(body.file).name)
                yield index, exchange

    def revisions_after(self, revision: int) -> list[tuple[int, int]]:
        """Return the index and the revision of each row that changed after this revision."""
        with self._reporting_damage():
            return self._db.execute("SELECT idx, revision FROM rows WHERE revision > ?", (revision,)).fetchall()

    def revision_of(self, index: int) -> int:
        return self._number(f"SELECT max(revision) FROM rows WHERE idx = {index:d}")

    def revision_before_last(self, count: int) -> int:
        """Return the revision after which exactly `count` rows changed, or 0 if there are no more rows than that.

        If the rows have the revisions 3, 5 and 6, a `count` of 2 gives 3.
        """
        count = min(count, self.count)
        # The outer SELECT gives NULL where the inner one gives no row.
        return self._number(f"SELECT (SELECT revision FROM rows ORDER BY revision DESC LIMIT 1 OFFSET {count:d})")

    def unseen(self) -> set[int]:
        """Return the indexes of the rows that were added or changed since `mark_seen` was last given them."""
        with self._reporting_damage():
            return {index for (index,) in self._db.execute("SELECT idx FROM unseen")}

    def mark_seen(self, indexes: Iterable[int]) -> None:
        with self._reporting_damage(), self._db:
            self._db.executemany("DELETE FROM unseen WHERE idx = ?", [(index,) for index in indexes])


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]
