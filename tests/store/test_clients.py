"""A reverse proxy that adds no header is known by the request that it passes on."""

from contextlib import closing

import pytest

from capsift.model import Body, Exchange, Message
from capsift.settings import Settings
from capsift.store.builder import build_store
from capsift.store.clients import Client, Clients
from capsift.store.reader import ExchangeStore

LOOPBACK = "127.0.0.1"


def call(client, frames, *, server=LOOPBACK, connection=None, reply=b"same"):
    return Exchange(
        "GET",
        "http://app.test/me",
        request=Message([("Connection", connection)] if connection else []),
        response=Message(body=Body(data=reply)),
        status=200,
        client_address=f"{client}:{5000 + frames[0]}",
        server_address=server,
        request_frames=[frames[0]],
        response_frames=[frames[1]],
    )


@pytest.mark.parametrize(
    ("second", "client"),
    [
        (call(LOOPBACK, (2, 3), connection="close"), Client("10.0.0.1", proxies=1)),
        (call("10.1.0.1", (2, 3), connection="close", server="10.1.0.2"), Client("10.0.0.1", proxies=1)),
        (call("10.0.0.2", (2, 3), connection="close"), Client("10.0.0.2")),
        (call(LOOPBACK, (2, 3)), Client(LOOPBACK)),
        (call(LOOPBACK, (2, 5), connection="close"), Client(LOOPBACK)),
        (call(LOOPBACK, (2, 3), connection="close", reply=b"other"), Client(LOOPBACK)),
    ],
    ids=["passed on", "to another network", "a neighbour", "written alike", "answered later", "another answer"],
)
def test_a_request_within_another(tmp_path, second, client):
    path = tmp_path / "store.db"
    build_store(path, lambda _: [call("10.0.0.1", (1, 4)), second], Settings(), schema=None)
    with closing(ExchangeStore(path)) as store:
        assert Clients(store).of(1) == client


@pytest.mark.parametrize("shared", ["10.0.0.1", "[fd00::1]"])
def test_a_second_program_does_not_split_a_machine(tmp_path, shared):
    sent = [("browser", "10.0.0.1"), ("browser", "[fd00::1]"), ("curl", LOOPBACK), ("curl", shared)]
    exchanges = [
        Exchange("GET", "http://app.test/", request=Message([("User-Agent", agent)]), client_address=f"{host}:5000")
        for agent, host in sent
    ]
    path = tmp_path / "store.db"
    build_store(path, lambda _: exchanges, Settings(), schema=None)
    with closing(ExchangeStore(path)) as store:
        clients = Clients(store)
        assert len({clients.of(index) for index in range(len(sent))}) == 1
