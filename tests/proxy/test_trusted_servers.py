"""Which servers' certificates the embedded proxy accepts unverified."""

import pytest
import trustme

from capsift.errors import InvalidParameter
from capsift.model import Url
from capsift.proxy import trusted_servers
from capsift.proxy.interface import OwnServer
from tests.support.client import column
from tests.support.origin import site
from tests.support.proxies import client_of


def test_only_the_named_server_is_accepted_and_the_failure_names_the_way(embedded, client):
    stranger = trustme.CA()
    with site("own", stranger) as own, site("other", stranger) as other:
        address = own.url.removeprefix("https://")
        assert client.get(own.url).status_code == 502
        assert column(embedded.list_requests("live"), "error")[0].endswith(f"trust_hosts: {address}")
        assert address in embedded.set_recording(trust_hosts=[address])["certificates_not_verified"]
        with client_of(embedded.proxy_status()) as again:
            assert [again.get(server.url).status_code for server in (own, other)] == [200, 502]


@pytest.fixture
def resolving(monkeypatch):
    """Names get their addresses from this table, and nothing is contacted."""
    table = {"here.test": ["127.0.0.1"], "lan.test": ["192.168.1.9"], "far.test": ["93.184.215.14"]}
    monkeypatch.setattr(trusted_servers, "_addresses_of", lambda url: table.get(url.host, []))


def test_what_may_be_named(resolving):
    assert trusted_servers.named("LAN.test") == OwnServer("lan.test", None)
    assert trusted_servers.named("https://lan.test/page") == OwnServer("lan.test", 443)
    assert trusted_servers.named("[::1]:8443") == OwnServer("::1", 8443)
    for refused in ("far.test", "*.test", "", "lan.test:0", "lan.test:99999", "http://lan.test"):
        with pytest.raises(InvalidParameter):
            trusted_servers.named(refused)


def test_a_page_is_trusted_unasked_only_on_this_machine(resolving):
    urls = [
        "https://here.test:8443/",
        "http://here.test/",
        "https://lan.test/",
        "https://far.test/",
        "https://no.test/",
    ]
    servers = [trusted_servers.of_page(Url.parse(url)) for url in urls]
    assert servers == [OwnServer("here.test", 8443, only_on_loopback=True), None, None, None, None]
