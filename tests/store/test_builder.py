"""A component that fails while an index is built shows in `coverage` for as long as that index is used."""

import threading

import pytest

from capsift.redaction.collector import SecretCollector
from capsift.registry import Registry
from tests.support.charles import stand_in, transaction
from tests.support.files import entry, write_har

NOTE = "The gadget faulty failed with KeyError, and was skipped where it failed."


def fail_in(patch, method):
    """Have a component fail at each call of this method of the collector. Returns the threads that it failed in."""
    threads = []

    def with_fault(*_):
        threads.append(threading.current_thread())
        Registry("gadget").report_failure("faulty", KeyError())
        return []

    patch.setattr(SecretCollector, method, with_fault)
    return threads


@pytest.mark.parametrize(("method", "in_background"), [("add_head", False), ("in_content", True)])
def test_the_note_stays_with_a_file(capsift, tmp_path, monkeypatch, method, in_background):
    path = write_har(tmp_path, entry(send={"password": "plum-tart"}))
    with monkeypatch.context() as patch:
        threads = fail_in(patch, method)
        assert capsift.open_capture(path)["coverage"] == [NOTE]
    assert (threads[0] is not threading.current_thread()) == in_background
    assert capsift.list_requests(path)["coverage"] == [NOTE]


def test_the_note_stays_with_the_live_index_as_it_grows(capsift, monkeypatch):
    with stand_in() as charles:
        live = capsift.with_settings(proxy_port=charles.server_port, cache_ttl_ms=0)
        charles.rows.append(transaction("http://app.test/first"))
        with monkeypatch.context() as patch:
            fail_in(patch, "add_head")
            live.open_capture("live")
        charles.add("http://app.test/second")
        listed = live.list_requests("live")
    assert (listed["total"], listed["coverage"].count(NOTE)) == (2, 1)
