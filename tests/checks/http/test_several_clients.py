"""A request is judged only by what its own client sent before and after it."""

import pytest

import capsift
from tests.support.files import entry, write_session
from tests.support.form_entries import HOME, LOGIN, NEW_COOKIE, NOTE, SITE, attempt, note, page, redirected

ADA, BOB, CAT = "10.0.0.1", "10.0.0.2", "10.0.0.3"


def call(name, status=200, **details):
    return entry(f"{SITE}/api/{name}", status=status, reply={}, **details)


def basic(credentials, status):
    return call("me", status, headers={"Authorization": f"Basic {credentials}"})


def moved(path, location):
    return page(path, "", status=302, reply_headers={"Location": location})


def forwarded(status, client):
    return call("me", status, headers={"X-Forwarded-For": client})


def browsers(status, agent="Browser/1"):
    return call("me", status, headers={"User-Agent": agent})


FORM = page("/", LOGIN)
GOOD_LOGIN = [FORM, redirected("/home"), page("/home", HOME)]
SESSION = {"Cookie": NEW_COOKIE["Set-Cookie"].partition(";")[0]}
BAD_LOGIN = [FORM, attempt(LOGIN)]
BAD_NOTE = [page("/new", NOTE), note('<p class="error">The title is taken.</p>' + NOTE)]


def by(address, entries):
    return [(address, made) for made in entries]


# Each scene has its turns, and the kinds of finding that are medium or high.
SCENES = {
    "another's login": (by(ADA, BAD_LOGIN) + by(BOB, GOOD_LOGIN), {"login_rejected"}),
    "another's corrected login": (by(ADA, BAD_LOGIN) + by(BOB, BAD_LOGIN + GOOD_LOGIN), {"login_rejected"}),
    "another's form": (by(ADA, BAD_NOTE) + by(BOB, [*BAD_NOTE, note("<p>Saved</p>")]), {"form_rejected"}),
    "another's password": (
        [(ADA, basic("YWRhOmxlbW9u", 401)), (BOB, basic("Ym9iOm1lbG9u", 200))],
        {"login_rejected", "failed_requests"},
    ),
    "a stranger at the landing page": (
        [*by(ADA, GOOD_LOGIN[:2]), (BOB, page("/home", LOGIN)), (ADA, GOOD_LOGIN[2])],
        set(),
    ),
    "a stranger behind the same NAT": (
        by(ADA, [*GOOD_LOGIN[:2], page("/home", LOGIN), page("/home", HOME, headers=SESSION)]),
        set(),
    ),
    "a stranger's page after the landing": (
        by(ADA, [*GOOD_LOGIN[:2], page("/home", "<p>Hello</p>", headers=SESSION), FORM]),
        set(),
    ),
    "a refusal before another's login": ([(ADA, call("me", 401)), *by(BOB, GOOD_LOGIN)], {"failed_requests"}),
    "one failure each": ([(ADA, call("a", 404)), (BOB, call("b", 404)), (CAT, call("c", 404))], {"failed_requests"}),
    "a cascade among another's successes": (
        [(ADA, call("a", 500)), (BOB, call("x")), (ADA, call("b", 500)), (BOB, call("y")), (ADA, call("c", 500))],
        {"failure_cascade", "failed_requests"},
    ),
    "one check of a cookie each": ([(client, moved("/a", "/a")) for client in (ADA, BOB, CAT)], set()),
    "the same write from each": ([(client, call("vote", send={}, at=0)) for client in (ADA, BOB)], set()),
    "a callback whose start was missed": (
        [(ADA, page("/authorize?state=s7Kq2mZx9", "")), (BOB, page("/back?code=1&state=p4Lm8nVb2", ""))],
        set(),
    ),
    "a slow call that others make too": (
        [(ADA, call("notifications", at=0, ms=4000)), (BOB, call("notifications", at=4.1))],
        {"slow_server"},
    ),
    "two users of a proxy": ([(CAT, forwarded(401, ADA)), (CAT, forwarded(200, BOB))], {"failed_requests"}),
    "one user of two proxies": ([(BOB, forwarded(401, f"{ADA}:1")), (CAT, forwarded(200, f"{ADA}:2, {BOB}"))], set()),
    "a chain of proxies": (
        [(proxy, call("vote", send={}, at=0, headers={"X-Forwarded-For": ADA})) for proxy in (BOB, CAT)],
        set(),
    ),
    "one machine on IPv4 and IPv6": ([(ADA, browsers(401)), ("fd00::1", browsers(200))], set()),
    "two machines with one browser": ([(ADA, browsers(401)), (BOB, browsers(200))], {"failed_requests"}),
    "a phone and a desktop": ([(ADA, browsers(401, "App/1")), ("127.0.0.1", browsers(200))], {"failed_requests"}),
    "a request without an address": ([("", call("me", 401)), (ADA, call("me"))], set()),
}


def at_least_medium(results):
    assert results.not_checked == {}
    return [finding for finding in results.findings if finding.severity in ("medium", "high")]


@pytest.mark.parametrize("scene", SCENES)
def test_scene(tmp_path, scene):
    turns, kinds = SCENES[scene]
    with capsift.open(write_session(tmp_path, turns)) as capture:
        assert {finding.kind for finding in at_least_medium(capture.diagnose())} == kinds


def test_an_outage_is_reported_once_for_all_clients(tmp_path):
    turns = [(client, call(name, 503)) for name in "abc" for client in (ADA, BOB)]
    with capsift.open(write_session(tmp_path, turns)) as capture:
        cascade, *failures = capture.diagnose().findings
    assert cascade.summary.endswith("The same happened to 1 other client.")
    assert ["2 times for 2 clients" in failure.summary for failure in failures] == [True] * 3


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ([(ADA, call("a", 404)), (BOB, call("a"))], [(BOB, call("a")), (ADA, call("a", 404))], []),
        (
            by(ADA, BAD_LOGIN) + by(BOB, [FORM, attempt(HOME)]),
            by(ADA, BAD_LOGIN) + by(BOB, BAD_LOGIN),
            ["newly_failing"],
        ),
        ([(ADA, call("a"))], [(BOB, call("a", 500))], ["newly_failing"]),
    ],
    ids=["other turns", "a second user is locked out", "another address"],
)
def test_a_diff_compares_each_client_with_itself(tmp_path, before, after, kinds):
    with capsift.open(write_session(tmp_path, before, "before")) as capture:
        diff = capture.diff_captures(write_session(tmp_path, after, "after"))
    assert [finding.kind for finding in at_least_medium(diff)] == kinds
