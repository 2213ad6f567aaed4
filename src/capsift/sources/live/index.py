"""The store of the live session: a cache that follows it change by change."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from capsift import cache, paths, progress
from capsift.formats.proto import Schema
from capsift.settings import Settings
from capsift.sources.source import STORE_SETTINGS
from capsift.store.writer import StoreFacts, StoreWriter
from capsift.version import __version__

from .session import LiveSession


def updated_store(session: LiveSession, folder: Path, settings: Settings, schema: Schema | None) -> Path:
    """The store file in `folder`, untouched if the session has not changed."""
    variant = [getattr(settings, name) for name in STORE_SETTINGS]
    schema_files = cache.identity(schema.files) if schema else []
    file = folder / f"{cache.fingerprint(__version__, cache.INDEX_VERSION, session.id, variant, schema_files)}.db"
    if not file.exists() or not cache.is_whole(folder):
        cache.remove(folder)
        paths.private_dir(folder)
    _catch_up(file, session, settings, schema)
    return file


def _catch_up(file: Path, session: LiveSession, settings: Settings, schema: Schema | None) -> None:
    with closing(sqlite3.connect(file)) as db:
        # One more than the revision that it holds, so that 0 is a store that was never finished.
        (stamp,) = db.execute("PRAGMA user_version").fetchone()
        latest = session.revision
        if stamp == latest + 1:
            return
        writer = StoreWriter(db, settings, schema)
        db.execute("BEGIN")
        replaced = 0
        for done, (index, exchange) in enumerate(session.changed_since(stamp - 1)):
            progress.report("indexing", done / max(latest - stamp, 1))
            replaced += db.execute("DELETE FROM contents WHERE idx = ?", (index,)).rowcount
            writer.put(index, exchange)
        writer.finish(StoreFacts("live", settings.proxy))
        if replaced:
            db.execute("DELETE FROM bodies WHERE id NOT IN (SELECT body FROM contents)")
        db.execute(f"PRAGMA user_version = {latest + 1}")
        db.commit()
    # The secrets and the word index are cached by this file's times, and a file system's own clock is coarse.
    os.utime(file, ns=(time.time_ns(),) * 2)
    cache.seal(file.parent)
