"""A result that waited to be collected is not given once its input has changed."""

import asyncio
import shutil
from pathlib import Path

import pytest

from capsift import file_locks
from capsift.server.background_calls import Jobs
from capsift.tools import all_tools
from tests.support.files import EXAMPLES, entry, write_har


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
        with file_locks.locked(indexes / "catalog.lock"):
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
