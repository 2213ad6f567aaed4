import socket

import pytest

from tests.net.echo_app import SEEN, app
from tests.net.scripted_app import RECEIVED, scripted_app
from tests.support.servers import serving


@pytest.fixture(scope="module")
def origin():
    with serving(app) as port:
        yield f"http://127.0.0.1:{port}"


@pytest.fixture(autouse=True)
def nothing_seen():
    SEEN.clear()


@pytest.fixture(scope="module")
def scripted_server():
    with serving(scripted_app) as port:
        yield port


@pytest.fixture
def port(scripted_server, resolved):
    """The port of `scripted_app`, under any host name."""
    return scripted_server


@pytest.fixture
def resolved(monkeypatch):
    """Names resolve to the addresses in this list. A connection to anything but loopback fails the test unmade."""
    RECEIVED.clear()
    answers = ["127.0.0.1"]
    connect = socket.create_connection

    def resolve(host, port, *_, **__):
        found = [host] if host == "127.0.0.1" else answers
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in found]

    def connect_to_loopback(address, *rest, **named):
        assert address[0] == "127.0.0.1"
        return connect(address, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(socket, "create_connection", connect_to_loopback)
    return answers
