"""The HTTP logins of a capture, each judged by the page that it led to."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urljoin

from capsift.content.cookies import request_cookies, response_cookies
from capsift.model import Exchange
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

from . import http
from .login import Login

_MOST_HOPS = 5


class HttpAttempt(NamedTuple):
    login: Login
    landing: Exchange
    """The exchange whose response the user saw: the login's own, or the end of its redirects."""


def attempts(store: ExchangeStore) -> Iterator[HttpAttempt]:
    for head in store.heads():
        may_log_in = head.request.body.state != "empty" or "=" in head.url
        has_body = may_log_in and any(http.logins(store.with_content(head, only="request")))
        for login in http.logins(store.with_content(head, only="response") if has_body else head):
            landing = _landing(store, head) if login.kind == "form" else head
            # With a new cookie the password was taken, and the form is back for another reason.
            if (
                login.kind == "form"
                and http.asks_for_password(landing)
                and (landing is head or not _sets_new_cookie(head))
            ):
                login.outcome = "failed"
            yield HttpAttempt(login, landing)


def _landing(store: ExchangeStore, exchange: Exchange) -> Exchange:
    for _ in range(_MOST_HOPS):
        following = None
        if (exchange.status or 0) // 100 == 3:
            with suppress(ValueError):
                target = urljoin(exchange.url, exchange.response.header("location")).partition("#")[0]
                following = lookups.next_request_to(store, target, exchange.index, within=50)
        if following is None:
            break
        exchange = store.get(following)
    return exchange


def _sets_new_cookie(exchange: Exchange) -> bool:
    sent = set(request_cookies(exchange.request))
    return any(cookie[:2] not in sent for cookie in response_cookies(exchange.response))
