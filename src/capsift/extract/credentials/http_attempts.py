"""Finds the HTTP logins of a capture, and corrects the outcome of form logins from the page that they led to."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.cookies import request_cookies, response_cookies
from capsift.model import Exchange
from capsift.redaction.evidence.judge import EvidentLogin
from capsift.store.clients import Clients
from capsift.store.reader import ExchangeStore

from . import exchange_logins
from .login import Login
from .protocols.http import asks_for_password, form_login
from .redirect_following import landing_of


class HttpAttempt(NamedTuple):
    login: Login
    landing: Exchange
    """The exchange whose response the user saw: the login's own, or the end of its redirects."""


def attempts(store: ExchangeStore) -> Iterator[HttpAttempt]:
    """Yield every HTTP login with its landing page. A form login that leads back to the form counts as failed."""
    evident_by_request: dict[int, list[EvidentLogin]] = {}
    for evident in store.evident_logins():
        evident_by_request.setdefault(evident.request, []).append(evident)
    clients = Clients(store)
    for exchange in store.heads():
        for login in _logins_of(store, exchange, evident_by_request.get(exchange.index, [])):
            if login.kind != "form":
                yield HttpAttempt(login, exchange)
                continue
            landing = landing_of(store, clients, exchange)
            if _was_sent_back_to_form(exchange, landing):
                login.outcome = "failed"
            yield HttpAttempt(login, landing)


def _logins_of(store: ExchangeStore, exchange: Exchange, evident_logins: list[EvidentLogin]) -> list[Login]:
    """Return the exchange's logins, loading its bodies as needed.

    `evident_logins` were recognised from context. They count only if no field is named like a password.
    """
    _load_bodies_of_login(store, exchange)
    logins = exchange_logins.logins(exchange)
    has_named_password = any(login.kind == "form" for login in logins)
    if evident_logins and not has_named_password:
        store.with_content(exchange)
        logins += [form_login(exchange, evident.account, evident.password) for evident in evident_logins]
    return logins


def _load_bodies_of_login(store: ExchangeStore, exchange: Exchange) -> None:
    """If the request has a body or query fields, load its body, and the response's too if it proves a login."""
    has_query_fields = "=" in exchange.url
    if exchange.request.body.state == "empty" and not has_query_fields:
        return
    store.with_content(exchange, only="request")
    if exchange_logins.logins(exchange):
        store.with_content(exchange, only="response")


def _was_sent_back_to_form(submission: Exchange, landing: Exchange) -> bool:
    """Return whether the landing page asks for a password again, other than after a redirect that set a new cookie."""
    if not asks_for_password(landing):
        return False
    was_redirected = landing is not submission
    if not was_redirected:
        return True
    # A redirect with a new cookie means that the password was accepted, and the form is back for another reason.
    return not _sets_new_cookie(submission)


def _sets_new_cookie(exchange: Exchange) -> bool:
    sent = set(request_cookies(exchange.request))
    return any((cookie.name, cookie.value) not in sent for cookie in response_cookies(exchange.response))
