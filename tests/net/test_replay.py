"""Replay and download, against servers on loopback."""

import asyncio
import gzip
import json
import socket

import pytest
import trustme
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response, StreamingResponse

from capsift.net import addresses
from tests.support.files import SESSION_HAR, entry, write_har
from tests.support.servers import closed_port, serving

SEEN = []


async def app(scope, receive, send):
    request = Request(scope, receive)
    SEEN.append(request.url.path)

    async def endless(pause):
        while True:
            yield bytes(1 if pause else 1 << 20)
            await asyncio.sleep(pause)

    said = {
        "method": request.method,
        "query": request.url.query,
        "version": scope["http_version"],
        "body": (await request.body()).decode(),
    }
    routes = {
        "/redirect": lambda: RedirectResponse(request.query_params["to"], 302, {"set-cookie": "hop=1"}),
        "/logout": lambda: RedirectResponse("/next", 302, {"set-cookie": "sid=deleted; Max-Age=0"}),
        "/endless": lambda: StreamingResponse(endless(0)),
        "/drip": lambda: StreamingResponse(endless(0.05)),
        "/login": lambda: Response(gzip.compress(b'{"token": "fresh-secret-1"}'), headers={"content-encoding": "gzip"}),
        "/session.har": lambda: Response(SESSION_HAR.read_bytes()),
    }
    await routes.get(request.url.path, lambda: JSONResponse({**said, "headers": dict(request.headers)}))()(
        scope, receive, send
    )


@pytest.fixture(scope="module")
def origin():
    with serving(app) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(autouse=True)
def nothing_seen():
    SEEN.clear()


def echoed(reply):
    return reply["response"]["body"]["content"]


def captured(tmp_path, url, version="HTTP/1.1", **details):
    made = entry(url, **details)
    made["response"]["httpVersion"] = version
    return write_har(tmp_path, made)


@pytest.mark.parametrize(("version", "spoken"), [("HTTP/1.1", "1.1"), ("h2", "2")])
def test_overrides_are_applied_and_nothing_is_added(capsift, tmp_path, origin, version, spoken):
    headers = {":method": "POST", "X-Old": "1", "X-Kept": "2", "Content-Length": "30"}
    path = captured(
        tmp_path, f"{origin}/e?a=%7e1&b=2&c=3", version, headers=headers, send={"items": [{"id": 1}], "x": 0}
    )
    overrides = {
        "query_overrides": {"b": "x y", "c": None},
        "header_overrides": {"x-old": None, "X-New": 5},
        "json_overrides": {"items[0].id": 2, "x": None},
    }
    reply = capsift.replay_request(path, 0, confirm=True, allow_mutating=True, **overrides)
    said = echoed(reply)
    assert (said["version"], said["query"], json.loads(said["body"])) == (
        spoken,
        "a=%7e1&b=x%20y",
        {"items": [{"id": 2}]},
    )
    assert set(said["headers"]) == {"host", "x-kept", "x-new", "content-type", "content-length"}
    assert (reply["compared"]["same_status"], reply["compared"]["same_body"]) == (True, False)


def test_certificates_are_checked_and_http2_is_negotiated(capsift, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    # The server sends its root too. Wine's verifier, unlike that of Windows, accepts a chain that has none.
    authority.cert_pem.write_to_path(tmp_path / "server.pem", append=True)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trusting = capsift.with_settings(upstream_ca=str(tmp_path / "ca.pem"))
    with serving(app, tmp_path / "server.pem") as port:
        path = captured(tmp_path, f"https://localhost:{port}/", "h2")
        assert "To trust a private authority" in capsift.error("replay_request", path, 0, confirm=True)
        assert echoed(trusting.replay_request(path, 0, confirm=True))["version"] == "2"
        assert "certificate" in trusting.error(
            "replay_request", captured(tmp_path, f"https://127.0.0.1:{port}/"), 0, confirm=True
        )


def test_nothing_is_sent_without_consent_or_without_the_body(capsift, tmp_path, origin):
    path = write_har(
        tmp_path,
        entry(origin),
        entry(origin, method="DELETE"),
        entry(origin, method="POST", headers={"Content-Length": "9"}),
    )
    assert "confirm=true" in capsift.error("replay_request", path, 0)
    assert "allow_mutating=true" in capsift.error("replay_request", path, 1, confirm=True)
    assert "allow_mutating" in capsift.error(
        "replay_request", path, 0, confirm=True, header_overrides={"X-HTTP-Method-Override": "DELETE"}
    )
    assert "was not captured" in capsift.error("replay_request", path, 2, confirm=True, allow_mutating=True)
    assert "line break" in capsift.error("replay_request", path, 0, confirm=True, header_overrides={"A": "1\r\nB: 2"})
    assert SEEN == []
    assert (
        echoed(capsift.replay_request(path, 2, confirm=True, allow_mutating=True, body_text="given"))["body"] == "given"
    )


def test_the_host_cannot_be_overridden_nor_a_proxy_variable_obeyed(capsift, tmp_path, origin, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{closed_port()}")
    reply = capsift.replay_request(captured(tmp_path, origin), 0, confirm=True, header_overrides={"Host": "other.test"})
    assert f"http://{echoed(reply)['headers']['host']}" == origin
    assert "ignored" in reply["coverage"][0]


def test_redirects_are_followed_only_on_request_and_only_on_the_same_server(capsift, tmp_path, origin):
    path = captured(tmp_path, f"{origin}/redirect?to=/next")
    assert capsift.replay_request(path, 0, confirm=True)["status"] == 302
    assert echoed(capsift.replay_request(path, 0, confirm=True, follow_redirects=True))["headers"]["cookie"] == "hop=1"
    elsewhere = {"to": origin.replace("127.0.0.1", "localhost") + "/other"}
    reply = capsift.replay_request(path, 0, confirm=True, follow_redirects=True, query_overrides=elsewhere)
    assert (reply["status"], "/other" in SEEN) == (302, False)


def test_a_cookie_that_a_redirect_deletes_is_not_sent_on(capsift, tmp_path, origin):
    path = captured(tmp_path, f"{origin}/logout", headers={"Cookie": "sid=1; theme=dark"})
    reply = capsift.replay_request(path, 0, confirm=True, follow_redirects=True)
    assert echoed(reply)["headers"]["cookie"] == "theme=dark"


def test_a_secret_goes_only_where_the_capture_shows_it(capsift, tmp_path, origin):
    path = write_har(
        tmp_path,
        entry(origin, reply={"token": "ours-8f3kQ9"}),
        entry("https://bank.test/", reply={"token": "theirs-7d2jP8"}),
    )
    ours, theirs = (capsift.trace_value(path, value)["value"] for value in ("ours-8f3kQ9", "theirs-7d2jP8"))
    for override in (
        {"header_overrides": {"Authorization": f"Bearer {theirs}"}},
        {"query_overrides": {"a": [theirs]}},
        {"body_text": theirs},
    ):
        assert capsift.error("replay_request", path, 0, confirm=True, **override).startswith("PermissionDenied")
    assert SEEN == []
    reply = capsift.replay_request(path, 0, confirm=True, header_overrides={"Authorization": f"Bearer {ours}"})
    assert echoed(reply)["headers"]["authorization"] == f"Bearer {ours}"


def test_new_secrets_in_the_reply_are_masked(capsift, tmp_path, origin):
    text = capsift.text(
        "replay_request", captured(tmp_path, f"{origin}/login", reply={"token": "old-secret-1"}), 0, confirm=True
    )
    assert '"where":"json:token"' in text
    assert "secret-1" not in text


def test_servers_that_misbehave_get_clear_errors(capsift, tmp_path, origin):
    def error(url, **settings):
        return capsift.with_settings(**settings).error("replay_request", captured(tmp_path, url), 0, confirm=True)

    assert error(f"http://127.0.0.1:{closed_port()}/").startswith("NetworkError: The request to 127.0.0.1")
    assert error(f"{origin}/endless", timeout_ms=120_000).startswith("LimitExceeded")
    assert "timed out" in error(f"{origin}/drip", timeout_ms=300)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert "timed out" in error(f"http://127.0.0.1:{silent.getsockname()[1]}/", timeout_ms=200)


@pytest.mark.parametrize(
    ("address", "for_replay", "for_download"),
    [
        ("93.184.215.14", "", ""),
        ("2606:2800:21f:cb07::1", "", ""),
        ("127.0.0.1", "", "loopback"),
        ("::ffff:127.0.0.1", "", "loopback"),
        ("10.1.2.3", "", "private or reserved"),
        ("100.64.0.1", "", "private or reserved"),
        ("0.0.0.0", "", "private or reserved"),
        ("fc00::1", "", "private or reserved"),
        ("64:ff9b::a00:1", "", "private or reserved"),
        ("224.0.0.1", "", "multicast"),
        ("169.254.1.1", "link-local", "link-local"),
        ("::ffff:169.254.1.1", "link-local", "link-local"),
        ("fe80::1%eth0", "link-local", "link-local"),
    ],
)
def test_the_address_rule(address, for_replay, for_download):
    assert [addresses.refusal(address, public_only=strict) for strict in (False, True)] == [for_replay, for_download]


def test_replay_asks_the_address_rule_before_it_connects(capsift, tmp_path, origin, monkeypatch):
    monkeypatch.setattr(addresses, "refusal", lambda address, public_only: "link-local")
    assert "link-local" in capsift.error("replay_request", captured(tmp_path, origin), 0, confirm=True)
    assert SEEN == []


def test_a_download_from_loopback_is_refused(capsift, origin):
    assert "loopback" in capsift.error("open_capture", f"{origin}/session.har")
    assert "Only open_capture" in capsift.error("list_requests", f"{origin}/session.har")
    assert SEEN == []


@pytest.fixture
def public(monkeypatch):
    """Has the rule take our server for a public one, as often as the list says."""
    rule, passes = addresses.refusal, []
    monkeypatch.setattr(
        addresses,
        "refusal",
        lambda address, public_only: passes.pop() if passes else rule(address, public_only=public_only),
    )
    return lambda times: passes.extend([""] * times)


def test_a_download_is_checked_at_every_hop_and_kept(capsift, origin, public):
    public(1)
    assert "loopback" in capsift.error("open_capture", f"{origin}/redirect?to=/session.har")
    public(2)
    assert capsift.open_capture(f"{origin}/redirect?to=/session.har", name="fetched")["requests"] == 52
    assert capsift.list_requests("fetched")["total"] == 52
    assert SEEN == ["/redirect", "/redirect", "/session.har"]


def test_a_download_connects_to_the_address_that_was_checked(capsift, origin, public, monkeypatch):
    looked_up, resolve = [], socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *rest, **named: looked_up.append(host) or resolve("127.0.0.1", *rest, **named),
    )
    public(1)
    capsift.open_capture(origin.replace("127.0.0.1", "files.test") + "/session.har")
    assert looked_up.count("files.test") == 1


def test_an_endless_download_stops_at_the_limit_and_leaves_nothing(capsift, origin, public, private_home):
    public(1)
    assert "max_download_mb" in capsift.with_settings(max_download_mb=2).error("open_capture", f"{origin}/endless")
    assert not list(private_home.rglob("download"))


def test_a_downloaded_capture_replays_only_to_public_addresses(capsift, tmp_path, origin, public):
    async def offering(scope, receive, send):
        await Response(captured(tmp_path, origin).read_bytes())(scope, receive, send)

    with serving(offering) as port:
        public(1)
        capsift.open_capture(f"http://127.0.0.1:{port}/a.har", name="fetched")
    assert "loopback" in capsift.error("replay_request", "fetched", 0, confirm=True)
    assert SEEN == []
