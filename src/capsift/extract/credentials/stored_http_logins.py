"""Finds the HTTP logins among the exchanges in a capture's store."""

from collections.abc import Iterator

from capsift.model import Exchange
from capsift.redaction.evidence.judge import EvidentLogin
from capsift.store.reader import ExchangeStore

from . import exchange_logins
from .login import Login
from .protocols.http import form_login


def logins(store: ExchangeStore) -> Iterator[Login]:
    """Yield every HTTP login. Its outcome is what its own response shows."""
    evident_by_request: dict[int, list[EvidentLogin]] = {}
    for evident in store.evident_logins():
        evident_by_request.setdefault(evident.request, []).append(evident)
    for exchange in store.heads():
        yield from _logins_of(store, exchange, evident_by_request.get(exchange.index, []))


def _logins_of(store: ExchangeStore, exchange: Exchange, evident_logins: list[EvidentLogin]) -> list[Login]:
    """Return the exchange's logins, loading its bodies as needed.

    `evident_logins` were recognised from context. They count only if no field is named like a password.
    """
    _load_bodies_of_login(store, exchange)
    logins = exchange_logins.logins(exchange)
    has_named_password = any(login.kind == "form" for login in logins)
    if evident_logins and not has_named_password:
        store.with_content(exchange)  # fills in both bodies, from which `form_login` judges the outcome
        logins += [form_login(exchange, evident.account, evident.password) for evident in evident_logins]
    return logins


def _load_bodies_of_login(store: ExchangeStore, exchange: Exchange) -> None:
    """Fill in the exchange's bodies, as far as they are needed to find a login and to judge its outcome.

    Nothing is loaded unless the request has a body or query fields. The response's body is loaded only if the request
    turns out to be a login.
    """
    has_query_fields = "=" in exchange.url
    if exchange.request.body.state == "empty" and not has_query_fields:
        return
    store.with_content(exchange, only="request")
    if exchange_logins.logins(exchange):
        store.with_content(exchange, only="response")
