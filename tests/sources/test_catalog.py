import os
import time
from pathlib import Path

from tests.support.client import column, command
from tests.support.files import SESSION_HAR, entry, symlink, write_har


def stores(capsift):
    return list(Path(capsift.settings.db_path).rglob("exchanges.db"))


def test_a_second_process_reuses_the_index_and_the_name(capsift):
    capsift.open_capture(SESSION_HAR, name="login")
    (store,) = stores(capsift)
    built = store.stat().st_mtime_ns
    assert '"total":52' in command("list-requests", "login", "--json").stdout
    assert [file.stat().st_mtime_ns for file in stores(capsift)] == [built]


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


def test_declared_secrets_outlast_an_index_that_had_to_make_room(capsift, tmp_path):
    small = capsift.with_settings(store_max_captures=1)
    (tmp_path / "other").mkdir()
    private = write_har(tmp_path, entry(reply="the word is marmalade"))
    small.open_capture(private, secrets=["marmalade"])
    os.utime(stores(capsift)[0].parents[2], (0, time.time() - 60))
    small.open_capture(write_har(tmp_path / "other", entry()))
    assert len(stores(capsift)) == 1
    reply = small.text("get_request", private, 0)
    assert "the word is" in reply
    assert "marmalade" not in reply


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
