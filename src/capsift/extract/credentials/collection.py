"""The logins of a capture."""

from typing import NamedTuple

from capsift.packets.capture import PacketCapture
from capsift.store.reader import ExchangeStore

from . import packet_logins
from .http_outcomes import attempts
from .login import Login


class Credential(NamedTuple):
    """The logins that have the same server, user, secret and outcome."""

    first: Login
    times: int


def all_logins(store: ExchangeStore, packets: PacketCapture | None) -> list[Login]:
    """In time order. A token that every request carries is a login each time."""
    found = [attempt.login for attempt in attempts(store)]
    if packets:
        found += packet_logins.logins(packets)
    return sorted(found, key=lambda login: login.time or 0)


def distinct(logins: list[Login]) -> list[Credential]:
    found: dict[object, Credential] = {}
    for login in logins:
        key = (
            login.protocol,
            login.kind,
            login.client,
            login.server,
            login.port,
            login.user,
            login.secret,
            login.outcome,
        )
        first, count = found.get(key, (login, 0))
        found[key] = Credential(first, count + 1)
    return list(found.values())
