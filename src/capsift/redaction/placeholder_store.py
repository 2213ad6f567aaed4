"""Remembers what each placeholder stood for, so that a later call or process can be given its id."""

import sqlite3
import time

from capsift import cache, paths, sqlite_files
from capsift.settings import Settings

_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS handles (id, owner, value, shown, PRIMARY KEY (id, owner));
CREATE INDEX IF NOT EXISTS by_age ON handles (shown);
"""


class Handles:
    """A cache of secrets by *handle*, which is the id in a secret's placeholder.

    Each secret has an owner: the key of the capture for which its placeholder was shown.
    """

    def __init__(self, settings: Settings) -> None:
        self._file = paths.cache_dir(settings) / "handles.db"

    def remember(self, values: dict[str, str], owner: str) -> None:
        """Store these secrets by their ids, and drop those that have not been shown for a week."""
        now = time.time()
        rows = [(handle, owner, value, now) for handle, value in values.items()]

        def insert(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM handles WHERE shown < ?", (now - cache.UNUSED_FOR_S,))
            db.executemany("INSERT OR REPLACE INTO handles VALUES (?, ?, ?, ?)", rows)

        sqlite_files.run_on_cache(self._file, _SCHEMA, insert)

    def value(self, handle: str, owner: str | None = None) -> str | None:
        """Return the secret with this id, or None if it is not remembered. With `owner`, only for that capture."""
        query = "SELECT value FROM handles WHERE id = ? AND (? IS NULL OR owner = ?)"

        def select(db: sqlite3.Connection) -> str | None:
            row = db.execute(query, (handle, owner, owner)).fetchone()
            if row is None:
                return None
            return str(row[0])

        return sqlite_files.run_on_cache(self._file, _SCHEMA, select)

    def forget(self, owner: str | None = None) -> None:
        """Drop the secrets of one capture or, without an owner, of all."""

        def delete(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM handles WHERE ? IS NULL OR owner = ?", (owner, owner))

        sqlite_files.run_on_cache(self._file, _SCHEMA, delete)
