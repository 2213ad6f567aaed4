"""Indexes are whole or absent, and follow their file."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from capsift import cache
from capsift.errors import ExecutionError
from tests.support.client import COMMAND, command
from tests.support.files import SESSION_HAR, entry, write_har


def stores(capsift):
    return list(Path(capsift.settings.db_path).rglob("exchanges.db"))


def long_har(tmp_path, count=4000):
    return write_har(tmp_path, *(entry(f"https://a.test/{n}", reply=f"{n} " * 200) for n in range(count)))


def test_a_changed_file_is_read_again(capsift, tmp_path):
    assert capsift.list_requests(write_har(tmp_path, entry()))["total"] == 1
    assert capsift.list_requests(write_har(tmp_path, entry(), entry()))["total"] == 2
    assert len(stores(capsift)) == 1


def test_a_damaged_index_is_built_again(capsift):
    capsift.open_capture(SESSION_HAR)
    with stores(capsift)[0].open("r+b") as store:
        store.write(bytes(40_000))
    assert capsift.list_requests(SESSION_HAR)["total"] == 52


def test_a_file_that_keeps_changing_leaves_no_index(tmp_path):
    (source := tmp_path / "source").write_text("")
    folder = cache.IndexFolder(tmp_path / "index")
    with pytest.raises(ExecutionError, match="keeps changing"):
        folder.part("part", [source], lambda draft: source.write_text(source.read_text() + "more"))
    assert not list((tmp_path / "index" / "part").iterdir())


def test_a_kill_in_mid_index_leaves_nothing_that_passes_for_whole(capsift, tmp_path):
    path = long_har(tmp_path)
    with subprocess.Popen([*COMMAND, "open-capture", path], stdout=subprocess.DEVNULL) as process:
        while not stores(capsift) and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert capsift.list_requests(path)["total"] == 4000
    assert len(stores(capsift)) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs a file size limit")
def test_a_full_disk_is_an_error_and_leaves_no_index(capsift, tmp_path):
    import resource

    path = long_har(tmp_path, 1000)
    done = command(
        "open-capture", path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    )
    assert (done.returncode, done.stderr[:14]) == (1, "ExecutionError")
    assert stores(capsift) == []
    assert capsift.list_requests(path)["total"] == 1000


def test_two_processes_open_one_capture(capsift, tmp_path):
    path = long_har(tmp_path)
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: command("list-requests", path, "--json").stdout, range(2)))
    assert all('"total":4000' in reply for reply in replies)
    assert len(stores(capsift)) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_the_store_is_private(capsift):
    capsift.token_map(SESSION_HAR)
    assert {folder.stat().st_mode & 0o777 for folder in Path(capsift.settings.db_path).iterdir()} == {0o700}


def test_in_memory_leaves_nothing(private_home, tmp_path):
    done = command("--db-path", ":memory:", "token-map", SESSION_HAR, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.returncode == 0
    assert list(private_home.iterdir()) == list(tmp_path.iterdir()) == []
