import os
import sqlite3
from contextlib import closing

import pytest

from capsift import sqlite_files
from capsift.errors import UnsupportedFormat

FIRST = sqlite_files.StoreFormat(1, "CREATE TABLE notes (text); INSERT INTO notes VALUES ('kept');")


def rules(version, migrations):
    return sqlite_files.UserDatabase(sqlite_files.StoreFormat(version, "", migrations), "damaged", "newer: {}".format)


def adding(column):
    return lambda db: db.execute(f"ALTER TABLE notes ADD COLUMN {column} DEFAULT '{column}'")


@pytest.fixture
def db(tmp_path):
    with closing(sqlite_files.open_writable(tmp_path / "notes.db")) as opened:
        FIRST.create(opened)
        yield opened


def test_migrations_run_in_order_and_once(db):
    for _ in range(2):
        rules(3, {2: adding("third"), 1: adding("second")}).upgrade(db)
    assert db.execute("SELECT * FROM notes").fetchall() == [("kept", "second", "third")]
    assert (sqlite_files.version_of(db), db.in_transaction) == (3, False)


def test_a_migration_that_fails_changes_nothing(db):
    def half_done(db):
        db.execute("DELETE FROM notes")
        raise KeyError

    with pytest.raises(KeyError):
        rules(2, {1: half_done}).upgrade(db)
    assert (sqlite_files.version_of(db), db.execute("SELECT * FROM notes").fetchall()) == (1, [("kept",)])


@pytest.mark.parametrize(("version", "message"), [(7, "newer: 7"), (0, "damaged")])
def test_an_unknown_version_is_refused(db, version, message):
    sqlite_files.set_version(db, version)
    with pytest.raises(UnsupportedFormat, match=message):
        rules(1, {}).upgrade(db)


def test_damaged_user_data_is_kept_and_a_damaged_cache_starts_afresh(tmp_path):
    file = tmp_path / "broken.db"
    file.write_bytes(b"damaged" * 100)
    with (
        pytest.raises(UnsupportedFormat, match="damaged"),
        rules(1, {}).reporting_damage(),
        closing(sqlite_files.open_writable(file)) as db,
    ):
        rules(1, {}).upgrade(db)
    assert file.read_bytes() == b"damaged" * 100
    assert sqlite_files.run_on_cache(file, "CREATE TABLE IF NOT EXISTS notes (text)", sqlite_files.version_of) == 0


def test_files_are_private_and_can_be_opened_read_only(db, tmp_path):
    if os.name != "nt":
        assert (tmp_path / "notes.db").stat().st_mode & 0o777 == 0o600
    with closing(sqlite_files.open_read_only(tmp_path / "notes.db")) as reader, pytest.raises(sqlite3.OperationalError):
        reader.execute("DELETE FROM notes")
