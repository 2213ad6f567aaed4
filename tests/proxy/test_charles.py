"""Charles' Web Interface, against the stand-in."""

import base64
import json
import zipfile
from pathlib import Path

import pytest

from capsift.errors import CapsiftError
from capsift.proxy.backends import proxy_for
from tests.support.charles import CERTIFICATE, transaction
from tests.support.client import column
from tests.support.files import corpus

PASSWORD = "web-pass-4711"
BASIC = base64.b64encode(f"admin:{PASSWORD}".encode())


@pytest.fixture
def logged_in(on_charles, charles):
    """Charles as it comes: it records the calls that control it."""
    charles.login, charles.records_itself = f"admin:{PASSWORD}", True
    return on_charles.with_settings(web_user="admin", web_pass=PASSWORD)


def test_each_way_of_being_unreachable_is_told_apart(on_charles, charles, plain):
    def problem(capsift):
        status = capsift.proxy_status()
        assert not status["reachable"]
        error = capsift.error("list_requests", "live")
        assert error.endswith(status["problem"])
        return error

    charles.login = "admin:right"
    assert "asks for a user name" in problem(on_charles)
    assert "refused the user name or password" in problem(on_charles.with_settings(web_user="admin", web_pass="wrong"))
    charles.web_interface = False
    assert "Web Interface is disabled" in problem(on_charles)
    assert "not as Charles" in on_charles.with_settings(proxy_port=plain.server_port).proxy_status()["problem"]
    charles.stop()
    assert "not running" in problem(on_charles)


def test_a_change_that_charles_did_not_make_is_an_error(on_charles, charles):
    charles.obeys = False
    for call in (("set_recording", False), ("set_throttling", True), ("set_tool", "rewrite", True)):
        assert "is still" in on_charles.error(*call)


@pytest.mark.parametrize("preset", ["256 kbps ISDN/DSL", "16 Mbps ADSL2+"])
def test_a_preset_arrives_as_charles_spells_it(on_charles, charles, preset):
    on_charles.set_throttling(True, preset.upper())
    assert charles.preset == preset


def test_only_turning_breakpoints_on_needs_confirmation(on_charles, charles):
    assert on_charles.error("set_tool", "Break points", True).startswith("ConfirmationRequired")
    assert not charles.tools_on
    on_charles.set_tool("breakpoints", True, confirm=True)
    assert charles.tools_on == {"breakpoints"}
    on_charles.set_tool("breakpoints", False)
    assert not charles.tools_on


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


def test_the_route_has_charles_certificate_even_with_the_web_interface_off(on_charles, charles):
    charles.web_interface = False
    route = proxy_for(on_charles.settings).route()
    assert (route.url, route.ca_file.read_bytes()) == (f"http://127.0.0.1:{charles.server_port}", CERTIFICATE)
    charles.web_interface = True
    assert on_charles.list_requests("live")["total"] == 0


@pytest.mark.parametrize("format", ["xml", "trace", "csv", "chlz"])
def test_charles_own_formats_come_without_our_calls(logged_in, charles, tmp_path, format):
    proxy, file = proxy_for(logged_in.settings), tmp_path / f"session.{format}"
    for name in ("alpha", "beta"):
        proxy.status()
        charles.add(f"http://app.test/{name}")
        proxy.export(format, file)
    content = file.read_bytes()
    if format == "chlz":
        with zipfile.ZipFile(file) as archive:
            assert archive.namelist() == ["0-meta.json", "0-res.json", "1-meta.json", "1-res.json"]
            content = b"".join(map(archive.read, archive.namelist()))
    assert BASIC not in content and b"control.charles" not in content
    assert (content.count(b"/alpha"), content.count(b"/beta")) == (1, 1)
    if format in ("xml", "chlz"):
        reopened = logged_in.list_requests(file)
        assert (column(reopened, "bytes"), reopened["coverage"]) == ([2, 2], [])


def test_a_java_session_is_passed_on_with_the_password_overwritten(logged_in, charles, tmp_path):
    charles.exporters["download"] = lambda rows: b"\xac\xed\x00\x05 Basic " + BASIC + b" end"
    (note,) = proxy_for(logged_in.settings).export("chls", file := tmp_path / "session.chls")
    assert "cannot be removed" in note
    assert file.read_bytes() == b"\xac\xed\x00\x05 Basic " + b"*" * len(BASIC) + b" end"


@pytest.mark.parametrize(("state", "value"), [("recording", False), ("cut_exports_at", 30)])
def test_a_failed_export_leaves_no_file(on_charles, charles, tmp_path, state, value):
    setattr(charles, state, value)
    with pytest.raises(CapsiftError, match=r"not recording|broke off"):
        proxy_for(on_charles.settings).export("xml", tmp_path / "session.xml")
    assert not list(tmp_path.iterdir())
