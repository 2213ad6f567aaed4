"""Keeps the live session's store, its SQLite index of exchanges, up to date by indexing only the rows that changed.

Each change to the session has a revision number, and the store remembers the last one that it has indexed.
"""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from capsift import cache, paths, progress, sqlite_files
from capsift.component_failures import FailureLog
from capsift.formats.proto_schema import Schema
from capsift.open_options import Options
from capsift.settings import Settings
from capsift.store.decryption_records import evidence_in
from capsift.store.schema import StoreFacts
from capsift.store.store_settings import store_variant
from capsift.store.writer import StoreWriter
from capsift.version import __version__

from .session import LiveSession

if TYPE_CHECKING:
    from capsift.decryption.decryptor import Decryptor

_NO_REVISION = -1
"""The revision of a store that holds nothing yet. Every row has changed since."""


def updated_store(
    session: LiveSession, folder: Path, settings: Settings, schema: Schema | None, options: Options
) -> Path:
    """Return the store file in `folder`, brought up to date. It is untouched if the session has not changed."""
    file = folder / _store_name(session, settings, schema, options)
    if not file.exists() or not cache.is_whole(folder):
        cache.remove(folder)
        paths.private_dir(folder)  # creates it anew
    if _catch_up(file, session, settings, schema, options):
        # Other caches notice a change by this file's times. Set them exactly, as the file system's clock is coarse.
        now = time.time_ns()
        os.utime(file, ns=(now, now))
        cache.seal(folder)
    return file


def _store_name(session: LiveSession, settings: Settings, schema: Schema | None, options: Options) -> str:
    """Return a file name made from all that the store depends on, so that a change to any of it starts a new store."""
    schema_files = schema.files if schema else []
    variant = store_variant(settings) + list(options.decrypt_identity) + [str(session.bodies_folder)]
    name = cache.fingerprint(__version__, cache.INDEX_VERSION, session.id, variant, cache.identity(schema_files))
    return f"{name}.db"


def _catch_up(file: Path, session: LiveSession, settings: Settings, schema: Schema | None, options: Options) -> bool:
    """Index what has changed in the session, and return whether anything had."""
    with closing(sqlite_files.open_writable(file)) as db, FailureLog() as failures:
        indexed_revision = _indexed_revision(db)
        latest_revision = session.revision
        if indexed_revision == latest_revision:
            return False
        decryptor = _decryptor_for(db, settings, options)
        writer = StoreWriter(db, settings, schema, decryptor=decryptor)
        # Keep the notes on earlier failures, since the rows that they concern are not indexed again.
        failures.notes += writer.stored_facts().failures

        db.execute("BEGIN")
        _index_changes(session, writer, indexed_revision, latest_revision)
        if decryptor and decryptor.evidence.take_late_confirmations():
            # The new rows have shown that a decryption rule is right, so earlier rows may now be decrypted too.
            _index_all_again(session, writer)
        writer.finish(StoreFacts("live", settings.proxy, failures=failures.notes))
        _set_indexed_revision(db, latest_revision)
        db.commit()
    return True


def _indexed_revision(db: sqlite3.Connection) -> int:
    """Return the last revision that the store has indexed.

    The SQLite file's version number holds that revision plus one, so that a new file's 0 reads as `_NO_REVISION`.
    """
    return sqlite_files.version_of(db) - 1


def _set_indexed_revision(db: sqlite3.Connection, revision: int) -> None:
    sqlite_files.set_version(db, revision + 1)


def _decryptor_for(db: sqlite3.Connection, settings: Settings, options: Options) -> "Decryptor | None":
    """Return a decryptor that goes on from what the store's rows have shown, or None without decryption rules."""
    if not options.decrypt:
        return None
    from capsift.decryption.decryptor import Decryptor

    is_new_store = _indexed_revision(db) == _NO_REVISION
    evidence = None if is_new_store else evidence_in(db)
    return Decryptor(options.decrypt, settings.max_body_bytes, evidence)


def _index_changes(session: LiveSession, writer: StoreWriter, indexed_revision: int, latest_revision: int) -> None:
    change_count = max(latest_revision - indexed_revision, 1)
    for done, (index, exchange) in enumerate(session.changed_since(indexed_revision)):
        progress.report("indexing", done / change_count)
        writer.replace(index, exchange)
    writer.flush()


def _index_all_again(session: LiveSession, writer: StoreWriter) -> None:
    for index, exchange in session.changed_since(_NO_REVISION):
        progress.checkpoint()
        writer.replace(index, exchange)
    writer.flush()
