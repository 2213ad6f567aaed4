import os
import shutil
import time
from pathlib import Path

import pytest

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


def leave_for_a_week(capsift):
    for folder in Path(capsift.settings.db_path, "cache", "indexes").glob("*/"):
        os.utime(folder, (0, time.time() - 8 * 24 * 3600))
    capsift.open_capture(write_har(Path(capsift.settings.db_path).parent, entry(), name="later.har"))


def leave_for_a_week_after_an_upgrade(capsift):
    Path(capsift.settings.db_path, "data", "declared-secrets.json").unlink(missing_ok=True)
    leave_for_a_week(capsift)


def delete_the_cache(capsift):
    shutil.rmtree(Path(capsift.settings.db_path, "cache"))


def holders_of(capsift, word):
    files = [file for file in Path(capsift.settings.db_path).rglob("*") if file.is_file()]
    return [file for file in files if word.encode() in file.read_bytes()]


@pytest.mark.parametrize("lose_index", [leave_for_a_week, leave_for_a_week_after_an_upgrade, delete_the_cache])
def test_declared_secrets_outlive_the_cache_until_the_capture_is_closed(capsift, tmp_path, lose_index):
    private = write_har(tmp_path, entry(reply={"note": "the word is marmalade", "shade": "amber"}))
    capsift.open_capture(private, name="mine", secrets=["marmalade"], secret_fields=["shade"])
    (store,) = stores(capsift)
    lose_index(capsift)
    assert not store.exists()

    moved = private.rename(tmp_path / "moved")
    capsift.error("open_capture", private, secrets=["marmalade"], secret_fields=["shade"])
    moved.rename(private)
    for reference in (private, "mine"):
        reply = capsift.text("get_request", reference, 0)
        assert [word for word in ("the word is", "marmalade", "amber") if word in reply] == ["the word is"]
    if os.name != "nt":
        assert [file for file in holders_of(capsift, "marmalade") if file.stat().st_mode & 0o077] == []
    capsift.close_capture("mine")
    assert holders_of(capsift, "marmalade") == []


def test_secrets_that_were_withdrawn_do_not_come_back(capsift, tmp_path):
    path = write_har(tmp_path, entry(reply="the word is marmalade"))
    capsift.open_capture(path, secrets=["marmalade"])
    capsift.open_capture(path)
    leave_for_a_week(capsift)
    assert holders_of(capsift, "marmalade") == []
    assert "marmalade" in capsift.text("get_request", path, 0)


@pytest.mark.parametrize("content", ['{"version": 1, "captures": [', '{"version": 2}'])
def test_nothing_is_shown_while_the_declared_secrets_cannot_be_read(capsift, tmp_path, content):
    path = write_har(tmp_path, entry(reply="the word is marmalade"))
    capsift.open_capture(path, secrets=["marmalade"])
    Path(capsift.settings.db_path, "data", "declared-secrets.json").write_text(content)
    assert "declared-secrets.json" in capsift.error("get_request", path, 0)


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
