"""Captures fetched by URL, from servers on loopback."""

import socket

import pytest
from starlette.responses import Response

from capsift.net import address_policy
from tests.net.echo_app import SEEN, captured
from tests.support.servers import serving


def test_a_download_from_loopback_is_refused(capsift, origin):
    assert "loopback" in capsift.error("open_capture", f"{origin}/session.har")
    assert "Only open_capture" in capsift.error("list_requests", f"{origin}/session.har")
    assert SEEN == []


@pytest.fixture
def public(monkeypatch):
    """Has the rule take our server for a public one, as often as the list says."""
    rule, passes = address_policy.refusal, []
    monkeypatch.setattr(
        address_policy,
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


def test_a_signed_link_is_listed_without_its_query_after_losing_its_name(capsift, origin, public):
    for signature in ("k7Qp2xVwZr5tB", "m3Rt8yWxAs6uC"):
        public(1)
        capsift.open_capture(f"{origin}/session.har?sig={signature}", name="fetched")
    link = f"{origin}/session.har"
    assert [row[:2] for row in capsift.list_captures()["rows"]] == [["fetched", link], [link, link]]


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
