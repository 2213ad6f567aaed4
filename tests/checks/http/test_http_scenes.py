"""Each diagnosis on a capture where it must fire, and on a look-alike where it must not."""

import hashlib
import itertools
import json

import pytest

from capsift.codecs.encodings.base64 import to_base64url
from tests.support import lab
from tests.support.files import EPOCH, SESSION_HAR, entry, truth, write_har
from tests.support.wire import Wire, request, response

API = "https://app.test/api"
SAFE_COOKIE = "sid=8f3kQ9zLmN2p; Path=/; Secure; HttpOnly"
DELETED_COOKIE = "PHPSESSID=deleted; expires=Thu, 01-Jan-1970 00:00:01 GMT"
VERIFIER = "dBjftJeZ4CVPmB92K27uhbUJU1p1rwW1gFWFOEjXk"


def jwt(expires):
    return ".".join(
        to_base64url(json.dumps(part).encode()) for part in ({"alg": "HS256"}, {"exp": EPOCH + expires}, "signature")
    )


def call(path, status=200, **details):
    return entry(API + path, status=status, **{"reply": {"message": "said the server"}, **details})


def bearer(token, status=200):
    return call("/me", status, headers={"Authorization": f"Bearer {token}"})


def issue(token):
    return call("/token", send={"grant": token[-1]}, reply={"access_token": token})


def oauth(state="s7Kq2mZx9", verifier=VERIFIER):
    challenge = to_base64url(hashlib.sha256(VERIFIER.encode()).digest())
    return [
        entry(f"https://id.test/authorize?client_id=a&state=s7Kq2mZx9&code_challenge={challenge}"),
        entry(f"https://app.test/callback?code=c8Lp3nYw1&state={state}"),
        entry("https://id.test/token", send={"code_verifier": verifier}),
    ]


def login(cookie=SAFE_COOKIE):
    return call("/login", reply_headers={"Set-Cookie": cookie})


def preflight(**allowed):
    asked = {
        "Origin": "https://web.test",
        "Access-Control-Request-Method": "PUT",
        "Access-Control-Request-Headers": "x-a",
    }
    answer = {"Origin": "https://web.test", "Methods": "GET, PUT", "Headers": "X-A", **allowed}
    return [
        entry(
            API,
            method="OPTIONS",
            status=204,
            headers=asked,
            reply_headers={f"Access-Control-Allow-{k}": v for k, v in answer.items()},
        )
    ]


def cross_origin(allowed):
    asked = {"Origin": "https://web.test", "Sec-Fetch-Mode": "cors"}
    return call("/a", headers=asked, reply_headers={"Access-Control-Allow-Origin": allowed})


FORM = '<input name="_csrf" value="q8Zr+Lm3x9Kp"><input type="password" name="password">'


def form_login(landing="<p>Welcome</p>", token="q8Zr%2BLm3x9Kp", status=302, replaced=False):
    cookies = ["sid=8f3kQ9zLmN2p", "sid=7d2jP8yKlM1o"][: 1 + replaced]
    pages = [
        entry("https://app.test/login", reply=FORM * (n == 0), reply_type="text/html", reply_headers={"Set-Cookie": c})
        for n, c in enumerate(cookies)
    ]
    form = {"send": f"_csrf={token}&password=lemon43", "send_type": "application/x-www-form-urlencoded"}
    post = entry(
        "https://app.test/login",
        status=status,
        headers={"Cookie": cookies[-1]},
        reply_headers={"Location": "/home"},
        **form,
    )
    return [*pages, post, entry("https://app.test/home", reply=landing, reply_type="text/html")]


def redirects(*paths):
    return [
        entry(f"https://app.test{a}", status=302, reply_headers={"Location": b}) for a, b in itertools.pairwise(paths)
    ]


def every(seconds, entries):
    return [
        {**made, "startedDateTime": entry(at=number * seconds)["startedDateTime"]}
        for number, made in enumerate(entries)
    ]


def without_body():
    made = call("/a")
    made["response"]["content"] = {"size": 50, "mimeType": "application/json"}
    return made


CASES = {
    "failed_requests": (
        [call("/a/1", 500), call("/a/2", 500)],
        [entry("https://app.test/favicon.ico", status=404), entry(API, status=0, _error="net::ERR_ABORTED")],
    ),
    "failure_cascade": (
        [call("/login", 500), call("/a", 401), call("/b", 401)],
        [call("/login", 500), call("/ok"), call("/a", 404), call("/ok2"), call("/b", 404)],
    ),
    "expired_jwt": ([bearer(jwt(-60), 401)], [bearer(jwt(60), 401)]),
    "stale_token": (
        [issue("8f3kQ9zLmN21"), issue("7d2jP8yKlM12"), bearer("8f3kQ9zLmN21", 401)],
        [issue("8f3kQ9zLmN21"), bearer("8f3kQ9zLmN21", 401), issue("7d2jP8yKlM12"), bearer("7d2jP8yKlM12")],
    ),
    "state_mismatch": (oauth(state="z1Xc4vBn7"), [*oauth(), call("/tax?state=CA&code=94103")]),
    "pkce_mismatch": (oauth(verifier=VERIFIER[::-1]), oauth()),
    "cookie_not_sent": (
        [login(), call("/me", 401)],
        [login(), call("/me", 401, headers={"Cookie": SAFE_COOKIE.partition(";")[0]})],
    ),
    "cors_preflight": (preflight(Headers="x-b"), preflight()),
    "login_rejected": (form_login(landing='<p class="error">Wrong password</p>' + FORM), form_login()),
    "unescaped_value": (form_login(token="q8Zr+Lm3x9Kp", status=403), form_login(status=403)),
    "session_replaced": (form_login(status=419, replaced=True), form_login(status=419)),
    "cors_blocked": ([cross_origin("https://other.test")], [cross_origin("https://web.test")]),
    "redirect_loop": (redirects(*["/a", "/b"] * 3), redirects("/a", "/check", "/a", "/home")),
    "rate_limit": (
        [call("/a", 429, reply_headers={"Retry-After": "5"}), call("/a", 429)],
        [call("/a", reply_headers={"X-RateLimit-Remaining": "1"})],
    ),
    "slow_server": (
        [call("/a", ms=4000)],
        [entry(API, reply="data: 1\n\n", reply_type="text/event-stream", ms=60_000)],
    ),
    "slow_request": (
        [call("/a", ms=2000, timings={"dns": 1900, "wait": 100})],
        [call("/a", ms=400, timings={"dns": 390, "wait": 10})],
    ),
    "retries": ([call("/a", 503)] * 3, [call("/a", 401), call("/a", 401), call("/a")]),
    "duplicates": (every(0.02, [call("/a")] * 3), every(5, [call("/a")] * 5)),
    "n_plus_one": (
        every(0.02, [call(f"/users/{n}") for n in range(8)]),
        every(
            0.02, [entry(f"https://app.test/img/{n}.png", reply_type="image/png", reply=b"\x89PNG") for n in range(8)]
        ),
    ),
    "secret_in_url": ([call("/a?access_token=8f3kQ9zLmN2p")], [*oauth(), call("/a?page_token=8f3kQ9zLmN2p")]),
    "secret_over_http": (
        [entry("http://app.test/login", send={"password": "lemon43"})],
        [entry("http://localhost/login", send={"password": "lemon43"}), entry("http://app.test/")],
    ),
    "secret_to_third_party": (
        [bearer("8f3kQ9zLmN2p"), entry("https://metrics.example/c", send={"page": "/?t=8f3kQ9zLmN2p"})],
        [
            entry("https://id.test/token", reply={"access_token": "8f3kQ9zLmN2p"}),
            bearer("8f3kQ9zLmN2p"),
            entry("https://cdn.app.test/", send=["8f3kQ9zLmN2p"]),
        ],
    ),
    "cookie_flags": (
        [login("sid=8f3kQ9zLmN2p")],
        [login(), login("XSRF-TOKEN=7d2jP8yKlM1o; Secure"), login("theme=dark"), login(DELETED_COOKIE)],
    ),
    "stripped_capture": ([without_body()], [without_body(), call("/b"), call("/c")]),
}


def findings(capsift, tmp_path, entries):
    reply = capsift.diagnose(write_har(tmp_path, *entries))
    assert reply["not_checked"] == []
    return {found["kind"]: found for found in reply["findings"]}


@pytest.mark.parametrize("kind", CASES)
def test_fires_with_evidence_and_not_on_the_look_alike(capsift, tmp_path, kind):
    fault, look_alike = CASES[kind]
    assert findings(capsift, tmp_path, fault)[kind]["evidence"]["indexes"]
    assert kind not in findings(capsift, tmp_path, look_alike)


def test_a_cookie_from_before_the_token_has_not_replaced_its_session(capsift, tmp_path):
    form_page, other_page, *rest = form_login(status=419, replaced=True)
    assert "session_replaced" not in findings(capsift, tmp_path, every(1, [other_page, form_page, *rest]))


def test_a_failure_in_the_body_of_a_200(capsift, tmp_path):
    refused = call("/login", reply={"success": False, "msg": "wrong captcha"})
    assert "wrong captcha" in findings(capsift, tmp_path, [refused])["failed_requests"]["summary"]
    assert findings(capsift, tmp_path, [call("/a", reply={"success": True, "job": {"success": False}})]) == {}


def test_the_separate_failures_of_a_poll_are_no_retries(diagnosed):
    assert "retries" not in diagnosed(*[call("/a", status) for status in (503, 200, 200, 503, 200)])
    retried = diagnosed(*[call("/a", status) for status in (503, 200, 503, 503, 200)])["retries"]
    assert retried.evidence.indexes == [2, 3, 4]


def test_a_token_in_a_header_and_a_cookie_counts_once(diagnosed):
    expired = call("/me", 401, headers={"Authorization": f"Bearer {jwt(-60)}", "Cookie": f"token={jwt(-60)}"})
    assert diagnosed(expired)["expired_jwt"].summary.startswith("1 request sent")


@pytest.mark.parametrize(
    ("path", "location", "loops"),
    [
        ("/a", "https://app.test:443/a", True),
        ("/", "https://App.test", True),
        ("/a%20b", "/a b", True),
        ("/a", "", False),
    ],
)
def test_a_redirect_is_followed_in_any_spelling(diagnosed, path, location, loops):
    assert ("redirect_loop" in diagnosed(*redirects(path, location) * 3)) == loops


def test_a_second_head_is_no_double_write(diagnosed):
    assert diagnosed(*every(0.02, [call("/a", method="HEAD")] * 2)) == {}


def test_two_tokens_of_one_response_do_not_replace_each_other(diagnosed):
    def issue_both(access, refresh):
        return call("/token", send={}, reply={"access": {"token": access}, "refresh": {"token": refresh}})

    first, second = issue_both("8f3kQ9zLmN21", "5h6tR4wXcV31"), issue_both("7d2jP8yKlM12", "9b1nS7eGuJ42")
    assert "stale_token" not in diagnosed(first, bearer("8f3kQ9zLmN21"))
    assert "request 1 had" in diagnosed(first, second, bearer("8f3kQ9zLmN21", 401))["stale_token"].summary


def test_a_healthy_capture_is_quiet(capsift, tmp_path):
    healthy = [
        *oauth(),
        login(),
        issue(jwt(900)),
        *preflight(),
        bearer(jwt(900)),
        *redirects("/old", "/new"),
        entry("https://app.test/new"),
    ]
    assert findings(capsift, tmp_path, healthy) == {}


@pytest.mark.parametrize(
    ("cookie", "url", "headers", "reason"),
    [
        ("Path=/admin", API, {}, 'its Path is "/admin"'),
        ("Path=/; Secure", "http://app.test/api", {}, "Secure and the request is plain HTTP"),
        ("Path=/", "https://api.app.test/", {}, "it has no Domain"),
        ("Path=/; Domain=other.test", API, {}, "the browser refused it"),
        ("Path=/; Max-Age=1", API, {}, "it had expired"),
        ("Path=/; SameSite=Strict", API, {"Sec-Fetch-Site": "cross-site"}, "SameSite=Strict"),
        ("Path=/; SameSite=None", API, {}, "SameSite=None without Secure"),
    ],
)
def test_why_a_cookie_was_not_sent(capsift, tmp_path, cookie, url, headers, reason):
    entries = [login(f"sid=8f3kQ9zLmN2p; {cookie}"), entry(url, status=401, headers=headers, at=5)]
    assert reason in findings(capsift, tmp_path, entries)["cookie_not_sent"]["summary"]


def test_the_lab_is_ranked_and_quotes_the_server(shared):
    reply = shared.diagnose(SESSION_HAR)
    assert [(found["kind"], found["evidence"]["indexes"][0]) for found in reply["findings"]] == [
        ("failed_requests", 45),
        ("failed_requests", 47),
        ("failed_requests", 51),
        ("slow_server", 46),
        ("cookie_flags", 0),
        ("cookie_flags", 7),
    ]
    assert "ranking backend unavailable" in reply["findings"][0]["summary"]
    assert lab.leaks(json.dumps(reply), truth()) == []


@pytest.mark.tshark
@pytest.mark.one_wireshark
@pytest.mark.parametrize(("code", "is_reported"), [("c8Lp3nYw1", True), ("fromEarlier7", False)])
def test_another_clients_verifier_is_judged_only_if_its_flow_was_captured(capsift, tmp_path, code, is_reported):
    wire = Wire()
    browser = wire.tcp(client="10.0.0.1")
    browser.client(request("/authorize?client_id=a&state=s7Kq2mZx9&code_challenge=abc")).server(response())
    browser.client(request("/callback?code=c8Lp3nYw1&state=s7Kq2mZx9")).server(response())
    form = {"Content-Type": "application/x-www-form-urlencoded", "User-Agent": "app"}
    redeeming = request("/token", f"code={code}&code_verifier={VERIFIER}".encode(), headers=form)
    wire.tcp(client="10.0.0.2").client(redeeming).server(response())
    found = capsift.diagnose(wire.write(tmp_path / "oauth.pcap"))["findings"]
    assert ("pkce_mismatch" in [finding["kind"] for finding in found]) == is_reported


@pytest.mark.parametrize(("phase", "is_reported"), [("send", True), ("receive", False)])
def test_a_streamed_answer_does_not_excuse_a_slow_upload(capsift, tmp_path, phase, is_reported):
    made = entry(API, send={"a": 1}, reply="ok", reply_type="text/plain", ms=30_010)
    made["timings"] = {"send": 0, "wait": 10, "receive": 0, phase: 30_000}
    assert ("slow_request" in findings(capsift, tmp_path, [made])) == is_reported
