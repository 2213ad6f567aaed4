"""Tells a capture's clients apart, so that one client's requests are not judged by another's."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from ipaddress import ip_address
from typing import NamedTuple

from capsift.content.host_names import without_port
from capsift.model import Exchange

from .reader import ExchangeStore
from .reverse_proxy_pairs import ProxiedRequests


class Client(NamedTuple):
    address: str
    """Empty if the capture does not record it, as a HAR does not."""
    proxies: int = 0
    """How many reverse proxies are known to have passed its requests on. A capture of both sides of a proxy has each
    request twice, and this keeps the two apart.
    """


_UNKNOWN = Client("")


class Clients:
    """The client of each request. It is worked out at the first question."""

    def __init__(self, store: ExchangeStore, exchanges: list[Exchange] | None = None) -> None:
        """`exchanges` are all those of the store, if the caller has read them already."""
        self._store = store
        self._exchanges = exchanges

    def of(self, index: int) -> Client:
        """Return the client that sent the request with this index."""
        return self._by_index[index]

    @cached_property
    def _by_index(self) -> dict[int, Client]:
        exchanges = self._exchanges or list(self._store.heads())
        # A reverse proxy receives the *outer* request, and passes it on to its server as the *inner* one.
        outer_by_inner = ProxiedRequests(self._store, exchanges).outer_by_inner()
        clients = _clients_by_address([exchange for exchange in exchanges if exchange.index not in outer_by_inner])
        # Behind a chain of proxies, an outer request is the inner one of an earlier pair, so it has its client by now.
        for inner, outer in outer_by_inner.items():
            clients[inner] = Client(clients[outer].address, clients[outer].proxies + 1)
        return clients


def _clients_by_address(exchanges: list[Exchange]) -> dict[int, Client]:
    senders = {exchange.index: _sender(exchange) for exchange in exchanges}
    machine_of = _machines_with_several_addresses(exchanges, senders)
    clients = {index: machine_of.get(sender, sender) for index, sender in senders.items()}
    # A request that never got a connection may have no address. With one client, there is no doubt whose it is.
    known_clients = set(clients.values()) - {_UNKNOWN}
    if len(known_clients) == 1:
        (only_client,) = known_clients
        return dict.fromkeys(clients, only_client)
    return clients


def _sender(exchange: Exchange) -> Client:
    """Return the address that the request came from or, if a reverse proxy says so, for which it was passed on."""
    if not exchange.client_address:
        return _UNKNOWN
    request = exchange.request
    forwarded_for = request.header("x-forwarded-for") or request.header("x-real-ip")
    if not forwarded_for:
        return Client(exchange.client_host)
    origin = forwarded_for.partition(",")[0].strip()  # each further proxy appends an address
    return Client(without_port(origin), proxies=1)  # some proxies add the port


def _machines_with_several_addresses(exchanges: list[Exchange], senders: dict[int, Client]) -> dict[Client, Client]:
    """For each machine that used several addresses, choose one to stand for it, and map the others to that one.

    One browser reaches some servers by IPv4, some by IPv6 and some on loopback. So the addresses that share a
    User-Agent are one machine's, unless two of them are of the same kind.
    """
    machine_of: dict[Client, Client] = {}
    for agent, agent_senders in _direct_senders_by_agent(exchanges, senders).items():
        if agent and len(agent_senders) > 1 and _differ_in_kind(agent_senders):
            _join_as_one_machine(agent_senders, machine_of)
    return machine_of


def _direct_senders_by_agent(exchanges: list[Exchange], senders: dict[int, Client]) -> dict[str, list[Client]]:
    """Return the distinct addresses from which each User-Agent came without a proxy, in order of first use."""
    by_agent = defaultdict(list)
    for exchange in exchanges:
        sender = senders[exchange.index]
        if sender.address and not sender.proxies:
            by_agent[exchange.request.header("user-agent")].append(sender)
    return {agent: list(dict.fromkeys(agent_senders)) for agent, agent_senders in by_agent.items()}


def _join_as_one_machine(senders: list[Client], machine_of: dict[Client, Client]) -> None:
    """Map the senders to the first of them. A sender that already belongs to a machine brings that machine along.

    With B mapped to A, joining C and B maps both A and B to C.
    """
    kept_machine, *merged_machines = (machine_of.get(sender, sender) for sender in senders)
    brought_along = [sender for sender, machine in machine_of.items() if machine in merged_machines]
    for sender in merged_machines + brought_along:
        machine_of[sender] = kept_machine


def _differ_in_kind(senders: Iterable[Client]) -> bool:
    """Return whether all are IP addresses, each of a different kind: IPv4, IPv6, IPv4 loopback or IPv6 loopback."""
    try:
        addresses = [ip_address(sender.address) for sender in senders]
    except ValueError:
        return False
    kinds = {(address.version, address.is_loopback) for address in addresses}
    return len(kinds) == len(addresses)
