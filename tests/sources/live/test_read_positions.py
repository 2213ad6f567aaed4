"""Tails and waits, on the stand-in for Charles."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from capsift.progress import Cancelled, Job
from capsift.proxy.charles.backend import Charles
from capsift.server.background_calls import Jobs
from capsift.tools import all_tools
from tests.support.charles import complete, transaction
from tests.support.client import column
from tests.support.files import SESSION_HAR
from tests.support.proxies import eventually


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(Charles, "seconds_between_reads", lambda self: 0.01)


def paths(data):
    return [url.removeprefix("http://app.test") for url in column(data, "url")]


async def call(jobs, client, **arguments):
    async def report(job):
        pass

    outcome = await jobs.call(all_tools()["list_requests"], {"capture": "live", **arguments}, report, client)
    return json.loads(outcome.text)["data"]


def test_a_tail_is_in_time_order_unless_another_is_asked_for(on_charles, charles):
    charles.add("http://app.test/logo.png", "http://app.test/api/cart")
    complete(charles.rows[0], b"", headers=[("Content-Type", "image/png")])
    assert paths(on_charles.list_requests("live")) == ["/api/cart", "/logo.png"]
    assert paths(on_charles.list_requests("live", only_new=True)) == ["/logo.png", "/api/cart"]
    charles.add("http://app.test/a", "http://app.test/b")
    assert paths(on_charles.list_requests("live", only_new=True, sort="newest")) == ["/b", "/a"]


def test_a_wait_ends_with_a_complete_match_and_lets_other_calls_through(on_charles, charles, quick_polls):
    slow = transaction("http://app.test/api/slow", body=None)
    charles.rows += [slow, transaction("http://app.test/api/never", body=None)]
    charles.add("http://app.test/other")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(on_charles.list_requests, "live", only_new=True, wait_s=60, path_regex="/api/")
        eventually(lambda: charles.exports > 2)
        assert on_charles.list_requests("live")["total"] == 3
        assert not waiting.done()
        complete(slow, b"{}")
        assert paths(waiting.result()) == ["/api/slow"]
    assert paths(on_charles.list_requests("live", wait_s=60)) == ["/other"]
    late = on_charles.list_requests("live", wait_s=0.1)
    assert paths(late) == ["/api/never"]
    assert "still in flight" in late["coverage"][-1]


def test_a_wait_can_be_cancelled(on_charles, charles):
    job = Job()

    def wait():
        with job.active():
            on_charles.list_requests("live", wait_s=3600)

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(wait)
        eventually(lambda: charles.exports)
        job.cancel()
        with pytest.raises(Cancelled):
            waiting.result()
    assert on_charles.list_requests("live")["total"] == 0


def test_a_wait_that_cannot_work_says_so_at_once(on_charles, charles):
    assert "from 0 to 3600" in on_charles.error("list_requests", "live", wait_s=-1)
    assert 'capture="live"' in on_charles.error("list_requests", SESSION_HAR, wait_s=3600)
    charles.add("http://app.test/")
    on_charles.list_requests("live", only_new=True)
    charles.stop()
    assert "not running" in on_charles.list_requests("live", wait_s=3600)["coverage"][0]


def test_a_wait_does_not_use_up_the_reads_of_a_charles_that_records_them(on_charles, charles):
    charles.records_itself = True
    charles.rows.append(transaction("http://app.test/large", body=b"x" * 200_000))
    on_charles.list_requests("live", only_new=True)
    on_charles.list_requests("live", wait_s=1.3)
    assert charles.exports == 3  # one for the first call, and one at each end of the wait


def test_each_client_has_its_own_tail_which_keeps_what_completes_late(on_charles, charles):
    slow = transaction("http://app.test/slow", body=None)
    charles.rows.append(slow)
    charles.add("http://app.test/quick")

    async def talk():
        jobs = Jobs(on_charles.settings)
        assert paths(await call(jobs, "one", only_new=True)) == ["/slow", "/quick"]
        complete(slow, b"{}")
        assert paths(await call(jobs, "two", only_new=True, limit=1)) == ["/slow"]
        assert column(await call(jobs, "one", only_new=True), "status") == [200]
        assert paths(await call(jobs, "two", only_new=True)) == ["/quick"]
        assert paths(await call(jobs, "one", only_new=True)) == []
        assert paths(on_charles.list_requests("live", only_new=True)) == ["/slow", "/quick"]
        on_charles.clear_session(confirm=True)
        charles.add("http://app.test/after")
        assert paths(await call(jobs, "one", only_new=True)) == ["/after"]

    asyncio.run(talk())


def test_a_reply_that_nobody_collects_takes_nothing_from_the_tail(on_charles, charles, quick_polls):
    async def talk():
        jobs = Jobs(on_charles.with_settings(working_after_s=0).settings)
        assert (await call(jobs, "one", wait_s=60))["state"] == "working"
        charles.add("http://app.test/paid")
        eventually(lambda: all(work.result.done() for work in jobs._parked.values()))
        while "rows" not in (data := await call(jobs, "one", only_new=True)):
            await asyncio.sleep(0.01)
        assert paths(data) == ["/paid"]

    asyncio.run(talk())
