"""Cases on disk: one SQLite file each. An entry is acknowledged only after its transaction is synced."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from capsift import cache, database, paths
from capsift.errors import CapsiftError, InvalidParameter, NotFound, PermissionDenied, suggestion
from capsift.settings import Settings

from .model import ID_LETTERS, AnyEntry, Case, Observation, Subject

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
FORMAT = database.StoreFormat(
    version=1,
    schema="""
    CREATE TABLE entries (position INTEGER PRIMARY KEY, id TEXT UNIQUE, identity TEXT UNIQUE, entry TEXT NOT NULL);
    """,
)
_entries: msgspec.json.Decoder[AnyEntry] = msgspec.json.Decoder(AnyEntry)


class CaseFile:
    def __init__(self, settings: Settings, name: str) -> None:
        # Lower case only, so that a name means the same on every file system.
        self.name = name.lower()
        if not _NAME.fullmatch(self.name):
            raise InvalidParameter("A case's name is up to 64 letters, digits, dots, dashes and underscores.")
        self._settings = settings
        self.path = _folder(settings) / f"case-{self.name}.db"

    def create(self, subject: Subject) -> bool:
        """False if the case exists. The file appears whole or not at all."""
        self._check_writable()
        with cache.locked(self.path.with_name("cases.lock")):
            if self.path.exists():
                return False
            with paths.replacing(self.path) as draft, closing(database.open_writable(draft)) as db, db:
                db.execute("PRAGMA journal_mode = MEMORY")
                FORMAT.create(db)
                _insert(db, subject)
        return True

    def read(self) -> Case:
        with self._transaction("DEFERRED") as db:
            return Case(self.name, _all_entries(db))

    def subject(self) -> Subject:
        with self._transaction("DEFERRED") as db:
            query = "SELECT entry FROM entries WHERE id GLOB ? ORDER BY position DESC"
            (text,) = db.execute(query, [ID_LETTERS[Subject] + "*"]).fetchone()
            return msgspec.json.decode(text, type=Subject)

    @contextmanager
    def adding(self) -> Iterator[Callable[[AnyEntry], str]]:
        """Yields a function that adds an entry and returns its id. The block's entries are kept all or none."""
        self._check_writable()
        with self._transaction("IMMEDIATE") as db:
            yield lambda entry: _insert(db, entry)

    def rewrite(self, change: Callable[[AnyEntry], AnyEntry]) -> None:
        """Replace each entry, leaving nothing of its old text in the file."""
        self._check_writable()
        with self._transaction("IMMEDIATE") as db:
            for entry in map(change, _all_entries(db)):
                db.execute("UPDATE entries SET entry = ? WHERE id = ?", (_encoded(entry), entry.id))

    def _check_writable(self) -> None:
        if self._settings.read_only:
            raise PermissionDenied("capsift was started with --read-only and changes no case.")

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            raise NotFound(
                f"There is no case {self.name}.{suggestion(self.name, _names(self._settings))} "
                "investigate lists the cases, and opens one when given a capture."
            )
        damaged = f"The case file {self.path} is damaged. Restore it, or name another case."
        rules = database.UserDatabase(FORMAT, damaged, self._newer_message)
        with (
            rules.reporting_damage(),
            closing(database.open_writable(self.path, timeout=60, isolation_level=None)) as db,
        ):
            db.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
            db.execute(f"BEGIN {mode}")
            rules.upgrade(db)
            yield db
            db.execute("COMMIT")

    def _newer_message(self, version: int) -> str:
        return (
            f"The case {self.name} was saved by a newer capsift (format {version}; this one reads "
            f"{FORMAT.version}). Upgrade capsift, or name another case."
        )


def _all_entries(db: sqlite3.Connection) -> list[AnyEntry]:
    return [_entries.decode(text) for (text,) in db.execute("SELECT entry FROM entries ORDER BY position")]


def _encoded(entry: AnyEntry) -> str:
    """An entry that could not be read back would take its whole case with it, so that is tried first."""
    data = msgspec.json.encode(entry)
    try:
        _entries.decode(data)
    except msgspec.DecodeError as error:
        raise TypeError(f"{type(entry).__name__} does not fit the stored format") from error
    return data.decode()


def _insert(db: sqlite3.Connection, entry: AnyEntry) -> str:
    """A finding that the case has already keeps its id, and with it what the analyst said of it."""
    identity = None
    if isinstance(entry, Observation):
        finding = entry.finding
        identity = cache.fingerprint(finding.kind, finding.summary, finding.evidence.frames, finding.evidence.indexes)
    letter = ID_LETTERS[type(entry)]
    known = db.execute("SELECT id FROM entries WHERE identity = ?", [identity]).fetchone()
    (count,) = db.execute("SELECT count(*) FROM entries WHERE id GLOB ?", [f"{letter}*"]).fetchone()
    entry.id, entry.at = known[0] if known else f"{letter}{count + 1}", time.time()
    db.execute(
        "INSERT INTO entries (id, identity, entry) VALUES (?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET entry = excluded.entry",
        (entry.id, identity, _encoded(entry)),
    )
    return entry.id


def _folder(settings: Settings) -> Path:
    return paths.private_dir(paths.data_dir(settings) / "cases")


def _names(settings: Settings) -> list[str]:
    """The last changed first."""
    changed = {}
    for file in _folder(settings).glob("case-*.db"):
        with suppress(OSError):
            changed[file.stem.removeprefix("case-")] = file.stat().st_mtime
    return sorted(filter(_NAME.fullmatch, changed), key=changed.__getitem__, reverse=True)


def stored_cases(settings: Settings) -> tuple[dict[str, Subject], list[str]]:
    """The capture of each case, the last changed first; and what is wrong with the cases that cannot be read."""
    subjects, problems = {}, []
    for name in _names(settings):
        try:
            subjects[name] = CaseFile(settings, name).subject()
        except CapsiftError as error:
            problems.append(str(error))
    return subjects, problems
