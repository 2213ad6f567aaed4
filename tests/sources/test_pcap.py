"""Every reply on a packet capture is masked against all of its secrets, whatever becomes of its exchanges."""

import gzip
from contextlib import closing

import pytest

from capsift.packets.tshark import programs
from capsift.sources import resolver
from tests.support.files import EXAMPLES
from tests.support.indexes import opened
from tests.support.wire import CLIENT, Wire, request, response

pytestmark = pytest.mark.tshark

PASSWORD = "plumtree7"


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    """The last of four exchanges has a password, which a DNS query repeats. They unpack to 3 MB."""
    wire = Wire()
    for letter in (b"a", b"b", b"c"):
        packed = gzip.compress(letter * (1 << 20))
        wire.tcp().client(request("/")).server(response(packed, headers={"Content-Encoding": "gzip"}))
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    wire.tcp().client(request("/login", f"user=ann&password={PASSWORD}".encode(), headers=form)).server(response())
    wire.udp(53, (CLIENT, b"\0\1\1\0\0\1" + bytes(6) + b"\x09" + PASSWORD.encode() + b"\4test\0\0\1\0\1"))
    return wire.write(tmp_path_factory.mktemp("wire") / "much-http.pcap")


@pytest.mark.parametrize("limit", [{"max_entries": 2}, {"max_capture_mb": 1}])
def test_past_a_limit_on_http_packet_questions_are_answered_and_masked(shared, capture, limit):
    limited = shared.with_settings(**limit)
    assert limited.error("list_requests", capture).startswith("LimitExceeded")
    replies = [
        limited.query_sql(capture, "SELECT name FROM dns"),
        limited.list_packets(capture, filter="dns"),
        limited.follow_stream(capture, "udp", 0),
        limited.follow_stream(capture, "http", 3),
    ]
    for reply in replies:
        assert "<REDACTED len=9" in str(reply) and PASSWORD not in str(reply)


def test_plain_connections_are_read_without_tshark_or_the_store(capsift, capture, private_home, monkeypatch):
    with closing(resolver.open_capture(capsift.settings, str(capture))) as source:
        source.prepare()
        monkeypatch.setattr(programs, "started", None)
        assert source.secrets() == [PASSWORD]
        assert [login.secret for login in source.cleartext_logins()] == [PASSWORD]
    assert not list(private_home.rglob("exchanges.db"))


@pytest.mark.parametrize("name", ["plain.pcapng", "session.pcapng"])
def test_the_secrets_are_those_that_the_store_finds(shared, name):
    with closing(resolver.open_capture(shared.settings, opened(shared, EXAMPLES / name))) as source:
        assert set(source.secrets()) == set(source.store.secrets()) != set()
