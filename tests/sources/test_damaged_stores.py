"""A damaged cache heals, and one that cannot be written says what to do."""

import os
import sys
from pathlib import Path

import pytest

from capsift import cache
from tests.support.client import Capsift, column, command
from tests.support.files import EXAMPLES, SESSION_HAR


def zero_after_first_page(file):
    before = file.stat()
    with file.open("r+b") as content:
        content.seek(min(4096, before.st_size // 2))
        content.write(bytes(before.st_size - content.tell()))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_damaged_handles_are_started_afresh(capsift):
    expected = capsift.token_map(SESSION_HAR)
    handles = Path(capsift.settings.db_path, "cache", "handles.db")
    zero_after_first_page(handles)
    assert capsift.token_map(SESSION_HAR) == expected
    zero_after_first_page(handles)
    assert capsift.reset_store(confirm=True) == {"dropped": 1}


@pytest.mark.parametrize("source", [SESSION_HAR, pytest.param(EXAMPLES / "plain.pcapng", marks=pytest.mark.tshark)])
def test_every_cache_file_heals(capsift, source):
    def answers():
        return capsift.open_capture(source), capsift.search_traffic(source, "order", mode="words")

    expected = answers()
    for file in Path(capsift.settings.db_path, "cache").rglob("*"):
        if file.is_file() and file.name != "manifest.json":
            zero_after_first_page(file)
    assert answers() == expected


@pytest.mark.parametrize("tool", ["open_capture", "list_requests"])
def test_damage_that_left_no_trace_in_the_file_system_heals(capsift, tool):
    capsift.open_capture(SESSION_HAR, name="mine")
    (store,) = Path(capsift.settings.db_path).rglob("exchanges.db")
    zero_after_first_page(store)
    cache.seal(store.parent)
    assert getattr(capsift, tool)(SESSION_HAR)
    assert capsift.list_requests("mine")["total"] == 52
    assert column(capsift.list_captures(), "name") == ["mine"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not find its folders through HOME")
def test_a_home_that_cannot_be_written_points_to_db_path(tmp_path, monkeypatch):
    (home := tmp_path / "home").write_text("a file, in which not even root can make a folder")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("CAPSIFT_DB_PATH")
    refused = command("list-requests", SESSION_HAR)
    assert refused.stderr.startswith("PermissionDenied")
    assert "--db-path" in refused.stderr
    assert command("--db-path", ":memory:", "list-requests", SESSION_HAR).returncode == 0


def test_a_store_that_became_read_only_points_to_db_path(capsift, monkeypatch):
    def refuse(file, *arguments, **options):
        raise OSError(30, "Read-only file system", str(file))

    monkeypatch.setattr(Path, "touch", refuse)
    assert "--db-path" in Capsift(db_path=capsift.settings.db_path).error("token_map", SESSION_HAR)
