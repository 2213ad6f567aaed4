"""The index on disk: reuse, change, damage, confinement."""

import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from capsift import cache
from capsift.errors import ExecutionError
from tests.support.client import COMMAND, column, command
from tests.support.files import SESSION_HAR, entry, symlink, write_har


def stores(capsift):
    return list(Path(capsift.settings.db_path).rglob("exchanges.db"))


def long_har(tmp_path, count=4000):
    return write_har(tmp_path, *(entry(f"https://a.test/{n}", reply=f"{n} " * 200) for n in range(count)))


def test_a_second_process_reuses_the_index_and_the_name(capsift):
    capsift.open_capture(SESSION_HAR, name="login")
    (store,) = stores(capsift)
    built = store.stat().st_mtime_ns
    assert '"total":52' in command("list-requests", "login", "--json").stdout
    assert [file.stat().st_mtime_ns for file in stores(capsift)] == [built]


def test_bodies_are_kept_once(capsift, tmp_path):
    capsift.open_capture(write_har(tmp_path, *[entry(send="same", reply="same")] * 5))
    assert sqlite3.connect(stores(capsift)[0]).execute("SELECT count(*) FROM bodies").fetchone() == (1,)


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


def test_close_reset_and_eviction(capsift, tmp_path):
    first, second, third = (write_har(tmp_path, entry(), name=f"{name}.har") for name in "abc")
    for path in (first, second):
        capsift.open_capture(path)
    capsift.close_capture("a")
    assert column(capsift.list_captures(), "name") == ["b"]
    os.utime(stores(capsift)[0].parents[2], (0, time.time() - 8 * 24 * 3600))
    capsift.open_capture(third)
    assert column(capsift.list_captures(), "name") == ["c"]
    capsift.with_settings(store_max_captures=1).open_capture(first)
    assert column(capsift.list_captures(), "name") == ["a"]
    assert capsift.error("reset_store").startswith("ConfirmationRequired")
    capsift.reset_store(confirm=True)
    assert (stores(capsift), first.exists()) == ([], True)


def test_listing_a_folder_goes_by_content(capsift, tmp_path):
    write_har(tmp_path, entry(), name="saved.txt")
    (tmp_path / "notes.har").write_text("notes")
    assert column(capsift.list_captures(directory=tmp_path), "path") == [str(tmp_path / "saved.txt")]


def test_allowed_folders_hold_for_links_and_names(capsift, tmp_path):
    (inside := tmp_path / "inside").mkdir()
    outside = write_har(tmp_path, entry())
    symlink(inside / "link.har", outside)
    capsift.open_capture(outside, name="earlier")
    confined = capsift.with_settings(allowed_dirs=(str(inside),))
    for capture in (outside, inside / "link.har", inside / ".." / outside.name, "earlier"):
        assert confined.error("list_requests", capture).startswith("PermissionDenied")
    assert confined.list_captures()["total"] == 0
    assert confined.list_requests(write_har(inside, entry()))["total"] == 1


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_the_store_is_private(capsift):
    capsift.token_map(SESSION_HAR)
    assert {folder.stat().st_mode & 0o777 for folder in Path(capsift.settings.db_path).iterdir()} == {0o700}


def test_in_memory_leaves_nothing(private_home, tmp_path):
    done = command("--db-path", ":memory:", "token-map", SESSION_HAR, env={**os.environ, "TMPDIR": str(tmp_path)})
    assert done.returncode == 0
    assert list(private_home.iterdir()) == list(tmp_path.iterdir()) == []
