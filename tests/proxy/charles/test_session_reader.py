"""Reading Charles' session, against the stand-in."""

import json
from pathlib import Path

import pytest

from tests.support.charles import BASIC, PASSWORD, transaction
from tests.support.client import column
from tests.support.files import corpus


@pytest.mark.parametrize("name", ["v5.2.2-excerpt", "v5.2.2-charset-excerpt", "v5.2.2-websocket", "v4-pair"])
def test_a_real_session_reads_live_as_from_its_file(on_charles, charles, name):
    file = corpus(f"charles/{name}.chlsj")
    charles.rows = json.loads(file.read_bytes())
    for _ in range(2):
        listed = on_charles.list_requests("live", sort="index")
    assert column(listed, "url") == column(on_charles.list_requests(file, sort="index"), "url")
    for index, status in enumerate(column(listed, "status")):
        if status:
            live, saved = (on_charles.get_request(capture, index, reveal=True) for capture in ("live", file))
            assert {**live, "coverage": None} == {**saved, "coverage": None}


def test_twins_stay_two_and_rows_that_charles_drops_stay_ours(on_charles, charles):
    twin = transaction("http://app.test/twin")
    charles.rows += [transaction("http://app.test/old"), twin, twin]
    on_charles.list_requests("live")
    del charles.rows[0]
    charles.add("http://app.test/new")
    urls = column(on_charles.list_requests("live", sort="index"), "url")
    assert [url.rpartition("/")[2] for url in urls] == ["old", "twin", "twin", "new"]


def test_a_read_is_reused_for_a_while_and_says_so(on_charles, charles):
    capsift = on_charles.with_settings(cache_ttl_ms=600_000)
    capsift.list_requests("live")
    charles.add("http://app.test/")
    reused = capsift.list_requests("live")
    assert (reused["total"], charles.exports) == (0, 1)
    assert "refresh=true" in reused["coverage"][0]
    assert capsift.list_requests("live", refresh=True)["total"] == 1


def test_self_recording_is_reported_at_once_and_stays_bounded(logged_in, charles):
    capsift, tails = logged_in.with_settings(self_recording_max_mb=1), []
    for turn in range(30):
        charles.add(f"http://app.test/{turn}")
        tails.append(capsift.list_requests("live", only_new=True))
    fresh = charles.exports
    assert 5 < fresh < 15
    assert [column(tail, "index") for tail in tails] == [[turn] for turn in range(fresh)] + [[]] * (30 - fresh)
    assert 'ignore_hosts=["control.charles"]' in tails[0]["coverage"][0]
    assert ["stale" in tail["coverage"][0] for tail in tails] == [False] * fresh + [True] * (30 - fresh)
    assert sum(row["response"]["sizes"]["body"] for row in charles.rows) < 4 << 20

    charles.records_itself = False
    assert capsift.list_requests("live", only_new=True, refresh=True)["total"] == 30 - fresh
    charles.add("http://app.test/after-the-fix")
    mended = capsift.list_requests("live", only_new=True)
    assert (mended["total"], mended["coverage"]) == (1, [])


def test_a_stale_session_is_still_saved_before_stopping(logged_in, charles):
    capsift = logged_in.with_settings(self_recording_max_mb=0)
    capsift.list_requests("live")
    charles.add("http://app.test/late")
    assert capsift.set_recording(False)["stored_requests"] == 1


def test_our_calls_and_the_password_never_reach_the_store(logged_in, charles):
    capsift = logged_in.with_settings(include_control_traffic=True)
    charles.add("http://app.test/")
    capsift.proxy_status()
    assert [capsift.list_requests("live")["total"] for _ in range(3)] == [1, 1, 1]
    for file in Path(capsift.settings.db_path).rglob("*"):
        if file.is_file():
            assert not any(trace in file.read_bytes() for trace in (BASIC, PASSWORD.encode(), b"control.charles"))


def test_an_export_that_breaks_off_loses_nothing_and_stops_nothing(on_charles, charles):
    charles.add(*(f"http://app.test/{number}" for number in range(3)))
    on_charles.list_requests("live")
    charles.add("http://app.test/whole", "http://app.test/cut")
    for charles.cut_exports_at, total in ((0, 3), (100, 3), (-50, 4)):
        partial = on_charles.list_requests("live")
        assert partial["total"] == total
        assert "broke off" in partial["coverage"][0]
    assert "left as it is" in on_charles.error("set_recording", False)
    assert charles.recording
    charles.cut_exports_at = None
    assert column(on_charles.list_requests("live", path_regex="cut"), "index") == [4]
