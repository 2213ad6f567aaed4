"""Collects the logins of a capture's exchanges and packets, and groups those that repeat."""

from collections import Counter
from dataclasses import dataclass

from capsift.packets.capture import PacketCapture
from capsift.store.reader import ExchangeStore

from . import packet_logins_and_secrets, stored_http_logins
from .login import Login


@dataclass(frozen=True)
class Credential:
    """The logins that have the same protocol, kind, client, server, port, user, secret and outcome."""

    login: Login
    """The first of them."""
    count: int


def all_logins(store: ExchangeStore, packets: PacketCapture | None) -> list[Login]:
    """Return the logins in time order. A token that every request carries is a login each time."""
    logins = list(stored_http_logins.logins(store))
    if packets:
        logins += packet_logins_and_secrets.logins(packets)
    return sorted(logins, key=lambda login: login.time or 0)


def distinct(logins: list[Login]) -> list[Credential]:
    """Return one credential for each group of equal logins, in the order of the groups' first logins."""
    first_logins: dict[object, Login] = {}
    counts: Counter[object] = Counter()
    for login in logins:
        endpoints = (login.client, login.server, login.port)
        key = (login.protocol, login.kind, endpoints, login.user, login.secret, login.outcome)
        first_logins.setdefault(key, login)
        counts[key] += 1
    return [Credential(login, counts[key]) for key, login in first_logins.items()]
