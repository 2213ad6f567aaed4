"""Remembers what each placeholder stood for, so that a later call or process can be given its id."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing
from typing import TypeVar

from capsift import cache, paths
from capsift.cache import UNUSED_FOR_S
from capsift.settings import Settings

T = TypeVar("T")
_KEY_BYTES = 32
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS handles (id, owner, value, shown, PRIMARY KEY (id, owner));
CREATE INDEX IF NOT EXISTS by_age ON handles (shown);
"""


def masking_key(settings: Settings) -> bytes:
    """The user's key behind the ids. It outlives every index, so ids stay the same."""
    file = paths.data_dir(settings) / "masking.key"
    if not file.exists() or file.stat().st_size != _KEY_BYTES:
        with cache.locked(file.with_suffix(".lock")):
            if not file.exists() or file.stat().st_size != _KEY_BYTES:
                with paths.replacing(file) as draft:
                    draft.write_bytes(os.urandom(_KEY_BYTES))
    return file.read_bytes()


class Handles:
    def __init__(self, settings: Settings) -> None:
        self._file = paths.cache_dir(settings) / "handles.db"

    def remember(self, values: dict[str, str], owner: str) -> None:
        now = time.time()
        rows = [(handle, owner, value, now) for handle, value in values.items()]

        def store(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM handles WHERE shown < ?", (now - UNUSED_FOR_S,))
            db.executemany("INSERT OR REPLACE INTO handles VALUES (?, ?, ?, ?)", rows)

        self._transact(store)

    def value(self, handle: str) -> str | None:
        row = self._transact(lambda db: db.execute("SELECT value FROM handles WHERE id = ?", (handle,)).fetchone())
        return str(row[0]) if row else None

    def forget(self, owner: str | None = None) -> None:
        """Those of one capture, or all."""
        self._transact(lambda db: db.execute("DELETE FROM handles WHERE ? IS NULL OR owner = ?", (owner, owner)))

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work` in a transaction. Damage may show at any statement; the file is then started afresh."""
        try:
            return self._attempt(work)
        except sqlite3.DatabaseError as error:
            if not cache.is_damage(error):
                raise
        paths.retry_while_in_use(lambda: self._file.unlink(missing_ok=True))
        return self._attempt(work)

    def _attempt(self, work: Callable[[sqlite3.Connection], T]) -> T:
        self._file.touch(0o600)
        with closing(sqlite3.connect(self._file, timeout=30)) as db, db:
            db.executescript(_SCHEMA)
            return work(db)
