"""How every SQLite file is opened, versioned and recovered.

A file is either a cache or user data. A damaged or outdated cache is simply built again: `cache.IndexFolder` does that
for indexes, and `run_on_cache` for other caches. User data cannot be rebuilt, so
`UserDatabase` migrates an older file, refuses a newer one, reports damage, and never deletes anything.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from capsift import cache, file_replacement
from capsift.errors import UnsupportedFormat

T = TypeVar("T")
Migration = Callable[[sqlite3.Connection], None]
"""Converts a file to the next version. It runs in a transaction, so it must not commit or call `executescript`."""

_BUSY_TIMEOUT_S = 30
_OWNER_ONLY = 0o600


def open_read_only(path: Path, *, immutable: bool = False) -> sqlite3.Connection:
    """Open a database for reading.

    `immutable` promises that nothing writes to the file, which spares SQLite its locks.
    """
    address = f"{path.as_uri()}?mode=ro"
    if immutable:
        address += "&immutable=1"
    return sqlite3.connect(address, uri=True, timeout=_BUSY_TIMEOUT_S)


def open_writable(path: Path, *, timeout: float = _BUSY_TIMEOUT_S, **options: Any) -> sqlite3.Connection:
    """Open a database for writing.

    A file that does not exist is created, for its owner alone. `options` are those of `sqlite3.connect`.
    """
    if not path.exists():
        path.touch(_OWNER_ONLY)
    db: sqlite3.Connection = sqlite3.connect(path, timeout=timeout, **options)
    return db


def open_draft(path: Path, *, page_size: int = 16384, **options: Any) -> sqlite3.Connection:
    """Open a new index for writing. It has no journal, since an index that is not finished is thrown away."""
    db = open_writable(path, **options)
    db.executescript(f"PRAGMA page_size = {page_size}; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    return db


def run_on_cache(path: Path, schema: str, work: Callable[[sqlite3.Connection], T]) -> T:
    """Run `schema`, and then `work` in a transaction. If the file proves damaged, do so again on a new file."""

    def attempt() -> T:
        with closing(open_writable(path)) as db, db:
            db.executescript(schema)
            return work(db)

    try:
        return attempt()
    except sqlite3.DatabaseError as error:
        if not cache.is_damage(error):
            raise
    file_replacement.retry_while_in_use(lambda: path.unlink(missing_ok=True))
    return attempt()


def version_of(db: sqlite3.Connection) -> int:
    """Return the file's schema version. It is 0 for a new file."""
    (version,) = db.execute("PRAGMA user_version").fetchone()
    return int(version)


def set_version(db: sqlite3.Connection, version: int) -> None:
    db.execute(f"PRAGMA user_version = {version:d}")


@dataclass(frozen=True)
class StoreFormat:
    """The layout of a kind of user data. To change it, raise `version` and add a migration."""

    version: int
    schema: str
    """The statements that set up a new file, each ending in a semicolon."""
    migrations: Mapping[int, Migration] = field(default_factory=dict)
    """The migrations, by the version that each converts from."""

    def create(self, db: sqlite3.Connection) -> None:
        """Set up an empty file, in one transaction."""
        db.executescript(f"BEGIN; {self.schema} PRAGMA user_version = {self.version:d}; COMMIT;")


@dataclass(frozen=True)
class UserDatabase:
    """Upgrades a file of user data, and reports one that is damaged or too new with the given messages."""

    format: StoreFormat
    damaged_message: str
    newer_message: Callable[[int], str]
    """Returns the error message for a file that is too new, given the file's version."""

    @contextmanager
    def reporting_damage(self) -> Iterator[None]:
        """Raise UnsupportedFormat if the block finds that the file, or a record in it, is damaged."""
        try:
            yield
        except Exception as error:
            if cache.is_damage(error):
                raise UnsupportedFormat(self.damaged_message) from None
            raise

    def upgrade(self, db: sqlite3.Connection) -> None:
        """Bring the file to the present version. Raises UnsupportedFormat if it is newer, or of no known version."""
        version = version_of(db)
        if version > self.format.version:
            raise UnsupportedFormat(self.newer_message(version))
        for step in range(version, self.format.version):
            if step not in self.format.migrations:
                raise UnsupportedFormat(self.damaged_message)
            with _savepoint(db):
                self.format.migrations[step](db)
                set_version(db, step + 1)


@contextmanager
def _savepoint(db: sqlite3.Connection) -> Iterator[None]:
    """Keep all of the block's changes or none, whether or not a transaction is open.

    If the block fails, an open transaction is rolled back whole, not just to the savepoint.
    """
    db.execute("SAVEPOINT migration")
    try:
        yield
    except BaseException:
        db.rollback()
        raise
    db.execute("RELEASE migration")
