"""No answer comes from an earlier state of a file, a name or the cache."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

import pytest

from capsift import cache
from capsift.server.jobs import Jobs
from capsift.tools import all_tools
from tests.support.client import Capsift, column, command
from tests.support.files import EXAMPLES, SESSION_HAR, entry, write_har


async def _ignore_progress(job):
    pass


def collect_after(capsift, tool, arguments, change):
    """The reply to a call that answered `working`, finished, and was collected only after `change`."""
    jobs = Jobs(capsift.with_settings(working_after_s=0).settings)

    async def call():
        return (await jobs.call(all_tools()[tool], arguments, _ignore_progress)).envelope

    async def finish_parked():
        for work in list(jobs._parked.values()):
            await asyncio.wrap_future(work.result)

    async def session():
        # Holding the catalog's lock keeps the first call from ending before it is parked.
        indexes = Path(capsift.settings.db_path, "cache", "indexes")
        indexes.mkdir(parents=True, exist_ok=True)
        with cache.locked(indexes / "catalog.lock"):
            assert (await call())["data"]["state"] == "working"
        await finish_parked()
        change()
        while (reply := await call()).get("data", {}).get("state") == "working":
            await finish_parked()
        return reply

    return asyncio.run(session())


def test_a_parked_result_is_not_given_for_a_replaced_file(capsift, tmp_path):
    path = write_har(tmp_path, *[entry()] * 300)
    reply = collect_after(capsift, "list_requests", {"capture": str(path)}, lambda: write_har(tmp_path, entry()))
    assert reply["data"]["total"] == 1


def test_a_parked_result_is_not_given_for_a_deleted_file(capsift, tmp_path):
    path = write_har(tmp_path, *[entry()] * 300)
    reply = collect_after(capsift, "list_requests", {"capture": str(path)}, path.unlink)
    assert reply["error"]["error_type"] == "FileNotFound"


def test_a_parked_result_is_not_given_for_a_name_that_moved(capsift, tmp_path):
    capsift.open_capture(first := write_har(tmp_path, entry(), name="first.har"), name="mine")
    write_har(tmp_path, *[entry()] * 2000, name=first.name)
    second = write_har(tmp_path, entry(), entry(), name="second.har")
    reply = collect_after(
        capsift, "list_requests", {"capture": "mine"}, lambda: capsift.open_capture(second, name="mine")
    )
    assert reply["data"]["total"] == 2


@pytest.mark.tshark
def test_a_parked_result_is_not_given_for_a_folder_that_gained_a_file(capsift, tmp_path):
    shutil.copy(EXAMPLES / "grpc.pcapng", tmp_path / "a.pcapng")
    reply = collect_after(
        capsift,
        "open_capture",
        {"source": str(tmp_path)},
        lambda: shutil.copy(EXAMPLES / "plain.pcapng", tmp_path / "b.pcapng"),
    )
    assert reply["data"]["packets"] == 31 + 295


def test_a_parked_write_is_not_repeated_and_says_that_its_input_changed(capsift, tmp_path):
    path = write_har(tmp_path, *[entry()] * 300)
    arguments = {"capture": str(path), "path": str(tmp_path / "out.csv")}
    data = collect_after(capsift, "export_session", arguments, lambda: write_har(tmp_path, entry()))["data"]
    assert data["requests"] == 300
    assert "earlier content" in data["coverage"][0]


def test_a_file_wins_over_an_automatic_name_but_not_over_a_given_one(capsift, tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    monkeypatch.chdir(tmp_path)
    assert capsift.open_capture(write_har(tmp_path / "a", entry(), name="dump.har"))["name"] == "dump"
    write_har(tmp_path, entry(), entry(), name="dump")
    assert capsift.list_requests("dump")["total"] == 2
    assert capsift.list_requests(capsift.open_capture("a/dump.har")["name"])["total"] == 1
    capsift.open_capture("a/dump.har", name="dump")
    assert capsift.list_requests("dump")["total"] == 1


def test_a_folder_without_captures_does_not_hide_a_name(capsift, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    capsift.open_capture(write_har(tmp_path, entry(), name="src.har"))
    (tmp_path / "src").mkdir()
    assert capsift.list_requests("src")["total"] == 1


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
