"""What fails a gate at medium, and what does not."""

import pytest

import capsift
from tests.support.files import entry, write_har

SITE = "https://app.test"
POLL = SITE + "/api/events?timeout=30"
FORM = '<form method="post"><input name="user"><input type="password" name="password"></form>'


def page(path, html="<p>Hello</p>", **details):
    return entry(SITE + path, reply=html, reply_type="text/html", **details)


def login(answer):
    sent = {"send": "user=ada&password=Lemon-43-tree", "send_type": "application/x-www-form-urlencoded"}
    return [page("/login", FORM), page("/login", answer, **sent), page("/news")]


def call(status=200, **details):
    return entry(SITE + "/api/a", status=status, **details)


def without_request_line():
    """Return a request of which only the server is known, as on an HTTP/2 connection that predates the capture."""
    made = entry(SITE, reply={})
    made["request"]["method"] = ""
    return made


PASSES = {
    "calls that lost their paths": (
        [page("/"), page("/list"), page("/edit"), call(send={})],
        [page("/"), *[without_request_line()] * 3],
    ),
    "a cancelled call": ([call()], [call(_error="net::ERR_ABORTED"), call(0, _error="net::ERR_ABORTED")]),
    "a challenge": ([call()], [call(401), call()]),
    "an icon": ([call()], [call(), page("/favicon.ico", status=404)]),
    "keys that are data": ([call(reply={"1.0.1": {}})], [call(reply={"1.0.2": {}})]),
    "one late call": ([call(ms=50)], [call(ms=600)]),
    "a long poll": ([entry(POLL, reply={}, ms=50)], [entry(POLL, reply={}, ms=25_000)]),
    "the same rejection": (login(FORM), login(FORM)),
}
FAILS = {
    "a login with the same status": (login("<p>Hello</p>"), login(FORM), "newly_failing"),
    "a challenge that is not met": ([call(401), call()], [call(401)], "newly_failing"),
    "an error inside a 200": ([call(reply={"ok": True})], [call(reply={"ok": False})], "newly_failing"),
    "three late calls": ([call(ms=50)] * 3, [call(ms=600)] * 3, "slower"),
    "an early end": ([page("/"), page("/edit"), call(send={})], [page("/")], "gone"),
}


def failing_kinds(folder, before, after):
    with capsift.open(write_har(folder, *before, name="before.har")) as capture:
        diff = capture.diff_captures(write_har(folder, *after))
    assert diff.not_checked == {}
    return [finding.kind for finding in diff.findings if finding.severity in ("medium", "high")]


@pytest.mark.parametrize("difference", PASSES)
def test_passes(tmp_path, difference):
    assert failing_kinds(tmp_path, *PASSES[difference]) == []


@pytest.mark.parametrize("difference", FAILS)
def test_fails(tmp_path, difference):
    before, after, kind = FAILS[difference]
    assert failing_kinds(tmp_path, before, after) == [kind]
