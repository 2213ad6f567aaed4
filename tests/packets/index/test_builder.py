"""No fault leaves a partial packet index that passes for whole."""

import asyncio
import errno
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from capsift import cache, progress
from capsift.packets.index import builder, file_dissector, table_builder
from capsift.packets.tshark import programs
from tests.support.client import COMMAND, command, data_of, mcp_client
from tests.support.files import EXAMPLES
from tests.support.indexes import all_tables

pytestmark = [pytest.mark.tshark, pytest.mark.one_wireshark]

PLAIN, GRPC = EXAMPLES / "plain.pcapng", EXAMPLES / "grpc.pcapng"
PACKETS = {PLAIN: 295, GRPC: 31}


def counted(capsift, capture):
    return capsift.get_session_stats(capture)["packets"]


def start_opening(capture):
    return subprocess.Popen([*COMMAND, "open-capture", str(capture), "--json"], stdout=subprocess.PIPE)


def test_a_disk_that_takes_no_more(capsift):
    resource = pytest.importorskip("resource")

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    failed = command("open-capture", PLAIN, "--json", preexec_fn=limit_file_size)
    assert json.loads(failed.stdout)["error"]["error_type"] == "ExecutionError"
    assert counted(capsift, PLAIN) == 295


def test_a_full_disk_is_named(capsift, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(builder, "save_sessions", full)  # when all other tables are written
        assert "The disk is full" in capsift.error("open_capture", GRPC)
    assert counted(capsift, GRPC) == 31


def test_a_kill_in_mid_index(capsift):
    store = Path(capsift.settings.db_path)
    with start_opening(PLAIN) as process:
        while not any("packets.tsv" in names for _, _, names in os.walk(store)):
            assert process.poll() is None
            time.sleep(0.005)
        children = psutil.Process(process.pid).children()
        process.kill()
    assert not psutil.wait_procs(children, timeout=60)[1] or all(c.status() == psutil.STATUS_ZOMBIE for c in children)
    assert counted(capsift, PLAIN) == 295
    assert not list(store.rglob("*.tsv"))


@pytest.mark.parametrize("is_noticeable", [True, False])
def test_a_damaged_cache_file(capsift, is_noticeable):
    assert counted(capsift, GRPC) == 31
    for table in Path(capsift.settings.db_path).rglob("packets*.parquet"):
        before = table.stat()
        table.write_bytes(b"damaged" if is_noticeable else bytes(before.st_size))
        os.utime(table, ns=(before.st_atime_ns, before.st_mtime_ns))
        if not is_noticeable:
            cache.seal(table.parent)
    assert counted(capsift, GRPC) == 31


def test_a_file_that_changes_while_it_is_read(capsift, monkeypatch, tmp_path):
    capture, dissect_file = shutil.copy(GRPC, tmp_path / "growing.pcapng"), file_dissector.dissect_file

    def change_it_once(*arguments):
        dissect_file(*arguments)
        monkeypatch.setattr(file_dissector, "dissect_file", dissect_file)
        shutil.copy(PLAIN, capture)

    monkeypatch.setattr(file_dissector, "dissect_file", change_it_once)
    assert counted(capsift, capture) == 295


def test_a_file_that_is_still_being_written(capsift, monkeypatch, tmp_path):
    capture = tmp_path / "growing.pcapng"
    data = PLAIN.read_bytes()
    capture.write_bytes(data[: len(data) // 2])
    dissect_file = file_dissector.dissect_file

    def write_some_more(*arguments):
        with capture.open("ab") as file:
            file.write(data[file.tell() : file.tell() + 3000])
        dissect_file(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(file_dissector, "dissect_file", write_some_more)
        opened = capsift.open_capture(capture)
        assert "is still being written" in json.dumps(opened)
        assert 0 < counted(capsift, capture) == opened["packets"] < 295
        assert capsift.list_requests(capture)["rows"]
    capture.write_bytes(data)
    assert capsift.open_capture(capture)["packets"] == 295


def test_two_processes_open_one_capture_and_a_third_reads_only_the_cache(capsift, monkeypatch):
    for process in [start_opening(PLAIN) for _ in range(2)]:
        assert json.loads(process.communicate()[0])["data"]["packets"] == 295
    monkeypatch.setattr(programs, "started", None)
    assert counted(capsift, PLAIN) == 295


def test_twenty_concurrent_calls_on_two_captures():
    captures = [PLAIN, GRPC] * 5

    async def ask():
        async with mcp_client("--working-after-s", "280") as client:
            calls = [
                client.call_tool("get_session_stats", {"capture": str(c), "limit": n})
                for n, c in enumerate(captures, 1)
            ]
            calls += [
                client.call_tool("analyze_protocol", {"capture": str(c), "protocol": "tcp", "limit": n})
                for n, c in enumerate(captures, 1)
            ]
            return await asyncio.gather(*calls)

    assert [data_of(result)["packets"] for result in asyncio.run(ask())] == [PACKETS[c] for c in captures] * 2


def test_indexing_reports_progress_and_can_be_cancelled(capsift, monkeypatch):
    job, report, stages = progress.Job(), progress.report, []

    def cancel_while_indexing(stage, fraction):
        stages.append(stage)
        if stage == "indexing":
            job.cancel()
        report(stage, fraction)

    with monkeypatch.context() as patch, job.active(), pytest.raises(progress.Cancelled):
        patch.setattr(progress, "report", cancel_while_indexing)
        capsift.open_capture(GRPC)
    assert list(dict.fromkeys(stages)) == ["scanning", "indexing"]
    assert not [child for child in psutil.Process().children() if child.name().startswith("tshark")]
    assert counted(capsift, GRPC) == 31


def test_a_table_of_packets_in_many_files_reads_as_one(capsift, shared, monkeypatch):
    expected = all_tables(shared, PLAIN)
    monkeypatch.setattr(table_builder, "_MIN_FRAMES_PER_PART", 5)
    monkeypatch.setattr(table_builder, "_MAX_FRAMES_PER_PART", 25)
    assert all_tables(capsift, PLAIN) == expected
    assert len(list(Path(capsift.settings.db_path).rglob("packets.*.parquet"))) == 12
    rows = capsift.query_sql(PLAIN, "SELECT frame FROM packets", offset=240, limit=20)["rows"]
    assert rows == [[frame] for frame in range(241, 261)]
