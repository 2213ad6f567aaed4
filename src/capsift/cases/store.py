"""Stores each case, the log of one investigation, in its own SQLite file. Writes are synced before they return."""

import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec

from capsift import file_locks, file_replacement, paths, sqlite_files
from capsift.errors import CapsiftError, InvalidParameter, NotFound, PermissionDenied, suggestion
from capsift.settings import Settings

from . import entry_json, finding_identity
from .case import Case
from .model import ID_LETTERS, AnyEntry, Entry, Observation, Subject

E = TypeVar("E", bound=Entry)

# The column `identity` holds a finding's fingerprint, and is NULL for other entries.
FORMAT = sqlite_files.StoreFormat(
    version=1,
    schema="""
    CREATE TABLE entries (position INTEGER PRIMARY KEY, id TEXT UNIQUE, identity TEXT UNIQUE, entry TEXT NOT NULL);
    """,
)
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,63}")
_BUSY_TIMEOUT_S = 60


class CaseWriter:
    """Adds entries within one transaction."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, entry: AnyEntry) -> str:
        """Store the entry, and return its id. A finding that is repeated word for word replaces the stored one."""
        return self._put(entry, known_id=None)

    def add_findings(self, observations: list[Observation]) -> list[str]:
        """Store the findings of one step and return their ids. A finding that is already stored keeps its id."""
        findings = [observation.finding for observation in observations]
        if not findings:
            return []
        known_ids = finding_identity.known_ids(findings, _entries_of_type(self._db, Observation))
        ids = []
        for observation in observations:
            known_id = known_ids.get(finding_identity.fingerprint(observation.finding))
            ids.append(self._put(observation, known_id))
        return ids

    def _put(self, entry: AnyEntry, known_id: str | None) -> str:
        """Store the entry, set its `id` and `at`, and return the id.

        A finding overwrites the stored one with the same fingerprint: a hash of its kind, summary and cited frames and
        requests. Failing that, it overwrites the entry `known_id`, which may hold the same finding in other words.
        """
        fingerprint = None
        if isinstance(entry, Observation):
            fingerprint = finding_identity.fingerprint(entry.finding)
            known_id = self._id_with_fingerprint(fingerprint) or known_id
        entry.id = known_id or self._next_id(type(entry))
        entry.at = time.time()
        self._db.execute(
            "INSERT INTO entries (id, identity, entry) VALUES (?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET identity = excluded.identity, entry = excluded.entry",
            (entry.id, fingerprint, entry_json.encode(entry)),
        )
        return entry.id

    def _id_with_fingerprint(self, fingerprint: str) -> str | None:
        row = self._db.execute("SELECT id FROM entries WHERE identity = ?", [fingerprint]).fetchone()
        if row is None:
            return None
        return str(row[0])

    def _next_id(self, entry_type: type[Entry]) -> str:
        """Return the type's letter followed by its next number. No entry is ever deleted, so that id is free."""
        letter = ID_LETTERS[entry_type]
        (count,) = self._db.execute("SELECT count(*) FROM entries WHERE id GLOB ?", [f"{letter}*"]).fetchone()
        return f"{letter}{count + 1}"


class CaseFile:
    """The database file of one case.

    Its methods raise NotFound if the file does not exist, and UnsupportedFormat if it is damaged or too new.
    """

    def __init__(self, settings: Settings, name: str) -> None:
        # Lower case only, so that a name means the same on every file system.
        self.name = name.lower()
        if not _NAME.fullmatch(self.name):
            raise InvalidParameter("A case's name is up to 64 letters, digits, dots, dashes and underscores.")
        self._settings = settings
        self.path = _folder(settings) / f"case-{self.name}.db"

    def create(self, subject: Subject) -> bool:
        """Create the case's file atomically. Returns False if it exists."""
        self._check_writable()
        with file_locks.locked(self.path.with_name("cases.lock")):
            if self.path.exists():
                return False
            with file_replacement.replacing(self.path) as draft, closing(sqlite_files.open_writable(draft)) as db:
                db.execute("PRAGMA journal_mode = MEMORY")
                FORMAT.create(db)
                CaseWriter(db).add(subject)
                db.commit()
        return True

    def read(self) -> Case:
        with self._transaction("DEFERRED") as db:
            return Case(self.name, _all_entries(db))

    def subject(self) -> Subject:
        """Return the latest entry that describes the case's capture, without reading the other entries."""
        with self._transaction("DEFERRED") as db:
            subjects = _entries_of_type(db, Subject)
            if not subjects:
                # Every case is created with one, so `_transaction` reports this as a damaged file.
                raise msgspec.DecodeError("The case names no capture.")
            return subjects[-1]

    @contextmanager
    def writing(self) -> Iterator[CaseWriter]:
        """Open a transaction: either all the entries that the block adds are stored, or none."""
        self._check_writable()
        with self._transaction("IMMEDIATE") as db:
            yield CaseWriter(db)

    def rewrite(self, change: Callable[[AnyEntry], AnyEntry]) -> None:
        """Replace each entry with `change(entry)`. SQLite's `secure_delete` erases the old text from the file."""
        self._check_writable()
        with self._transaction("IMMEDIATE") as db:
            for entry in _all_entries(db):
                db.execute("UPDATE entries SET entry = ? WHERE id = ?", (entry_json.encode(change(entry)), entry.id))

    def _check_writable(self) -> None:
        if self._settings.read_only:
            raise PermissionDenied("capsift was started with --read-only and changes no case.")

    @contextmanager
    def _transaction(self, mode: Literal["DEFERRED", "IMMEDIATE"]) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            raise NotFound(
                f"There is no case {self.name}.{suggestion(self.name, _case_names(self._settings))} "
                "investigate lists the cases, and opens one when given a capture."
            )
        damaged_message = f"The case file {self.path} is damaged. Restore it, or name another case."
        user_database = sqlite_files.UserDatabase(FORMAT, damaged_message, self._newer_format_message)
        with (
            user_database.reporting_damage(),
            closing(sqlite_files.open_writable(self.path, timeout=_BUSY_TIMEOUT_S, isolation_level=None)) as db,
        ):
            db.executescript("PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON")
            db.execute(f"BEGIN {mode}")
            user_database.upgrade(db)
            yield db
            db.execute("COMMIT")

    def _newer_format_message(self, version: int) -> str:
        return (
            f"The case {self.name} was saved by a newer capsift (format {version}; this one reads "
            f"{FORMAT.version}). Upgrade capsift, or name another case."
        )


def _all_entries(db: sqlite3.Connection) -> list[AnyEntry]:
    rows = db.execute("SELECT entry FROM entries ORDER BY position")
    return [entry_json.decode(text) for (text,) in rows]


def _entries_of_type(db: sqlite3.Connection, entry_type: type[E]) -> list[E]:
    rows = db.execute("SELECT entry FROM entries WHERE id GLOB ? ORDER BY position", [f"{ID_LETTERS[entry_type]}*"])
    entries = [entry_json.decode(text) for (text,) in rows]
    return [entry for entry in entries if isinstance(entry, entry_type)]


def _folder(settings: Settings) -> Path:
    return paths.private_dir(paths.data_dir(settings) / "cases")


def _case_names(settings: Settings) -> list[str]:
    """Return the names of the stored cases, with the most recently changed first."""
    modified = {}
    for file in _folder(settings).glob("case-*.db"):
        name = file.stem.removeprefix("case-")
        if _NAME.fullmatch(name):
            with suppress(OSError):
                modified[name] = file.stat().st_mtime
    return sorted(modified, key=lambda name: modified[name], reverse=True)


class StoredCases(NamedTuple):
    subjects: dict[str, Subject]
    """The capture of each case, keyed by the case's name, with the most recently changed case first."""
    problems: list[str]
    """What is wrong with each case that cannot be read."""


def stored_cases(settings: Settings) -> StoredCases:
    stored = StoredCases(subjects={}, problems=[])
    for name in _case_names(settings):
        try:
            stored.subjects[name] = CaseFile(settings, name).subject()
        except CapsiftError as error:
            stored.problems.append(str(error))
    return stored
