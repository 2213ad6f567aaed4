import sqlite3
from pathlib import Path

from tests.support.files import entry, write_har


def stores(capsift):
    return list(Path(capsift.settings.db_path).rglob("exchanges.db"))


def test_bodies_are_kept_once(capsift, tmp_path):
    capsift.open_capture(write_har(tmp_path, *[entry(send="same", reply="same")] * 5))
    assert sqlite3.connect(stores(capsift)[0]).execute("SELECT count(*) FROM bodies").fetchone() == (1,)
