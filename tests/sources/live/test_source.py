"""What only the live source can do, through the library."""

import os
import sqlite3
import time
from contextlib import closing

import pytest

import capsift as library
from capsift.errors import InvalidParameter
from capsift.sources.live import session as live_session
from capsift.sources.live.source import index_folder
from tests.support.encrypted import rule, sealed
from tests.support.files import entry, write_har


def new_paths(capture):
    return [row.path for row in capture.list_requests(only_new=True)]


def test_an_open_capture_follows_the_proxy_and_masks_what_arrives(on_charles, charles):
    charles.add("http://app.test/first")
    with library.open("live", settings=on_charles.settings) as capture:
        assert new_paths(capture) == ["/first"]
        assert capture.redact("plum-tart") == "plum-tart"
        charles.add("http://app.test/login?password=plum-tart")
        assert new_paths(capture) == ["/login"]
        assert "plum-tart" not in capture.redact("plum-tart")
    assert on_charles.list_requests("live", only_new=True)["total"] == 0


def test_a_fresh_list_reads_the_proxy_once(on_charles, charles):
    charles.add("http://app.test/")
    assert on_charles.list_requests("live", only_new=True)["total"] == 1
    assert charles.exports == 1


def test_it_has_no_digest(on_charles):
    with library.open("live", settings=on_charles.settings) as capture, pytest.raises(InvalidParameter):
        capture.source.content_digest()


def test_a_damaged_record_is_reported_and_kept(on_charles, charles):
    charles.add("http://app.test/")
    on_charles.open_capture("live")
    on_charles.close_capture("live")
    file = live_session.session_file(on_charles.settings)
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE records SET record = x'c1'")
    assert "reset_store(live=true)" in on_charles.error("list_requests", "live")
    assert file.exists()


def test_rules_decrypt_what_arrives_and_a_late_confirmation_reaches_earlier_requests(on_charles, charles):
    def add(text):
        charles.add(f"http://app.test/?q={sealed(text, 'hex', mode='ctr')}")

    add("kettle")
    assert "0 decrypted, 1 failed" in on_charles.open_capture("live", decrypt=rule("field=q", "ctr"))["coverage"][-1]
    add("a sentence that is surely not noise")
    found = on_charles.search_traffic("live", "kettle")
    assert (found["total"], found["coverage"][-1]) == (1, "Decrypt rule 1 matched 2 fields: 2 decrypted, 0 failed")
    add("pot")
    assert on_charles.search_traffic("live", "q=pot")["total"] == 1
    on_charles.open_capture("live")
    assert on_charles.search_traffic("live", "kettle")["total"] == 0


@pytest.mark.parametrize("days_unused", [0, 8], ids=["to make room", "as unused"])
def test_declared_secrets_outlast_an_index_that_is_dropped(on_charles, charles, tmp_path, days_unused):
    small = on_charles.with_settings(store_max_captures=1)
    charles.add("http://app.test/marmalade")
    small.open_capture("live", secrets=["marmalade"])
    os.utime(index_folder(small.settings).path, (0, time.time() - days_unused * 24 * 3600))
    small.open_capture(write_har(tmp_path, entry()))
    reply = small.text("list_requests", "live")
    assert "app.test" in reply
    assert "marmalade" not in reply
