"""The cookies that a browser would send along a chain of redirects."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from capsift.content.cookies import Scope, request_cookies, response_cookies
from capsift.model import Exchange, Url

KnownScopes = Mapping[tuple[str, str], Scope]
"""The scopes that the capture shows for the first request's cookies, by name and value."""


class _Cookie(NamedTuple):
    name: str
    value: str
    scope: Scope | None
    """None for a cookie of the first request whose Set-Cookie was not captured. It is sent on every hop."""
    expiry: float | None = None

    @property
    def path(self) -> str:
        return self.scope.path if self.scope else "/"

    @property
    def pair(self) -> str:
        return f"{self.name}={self.value}" if self.name else self.value


class RedirectCookies:
    """For hops that stay on the first request's host."""

    def __init__(self, first: Exchange, scopes: KnownScopes) -> None:
        self._first_url = first.target
        self._cookies = [
            _Cookie(name, value, scopes.get((name, value))) for name, value in request_cookies(first.request)
        ]

    def receive(self, exchange: Exchange) -> None:
        """Apply the response's Set-Cookie headers. One that has already expired deletes its cookie."""
        url = exchange.target
        for setting in response_cookies(exchange.response):
            if not setting.may_be_set_by(url):
                continue
            scope = setting.scope(url)
            self._cookies = [old for old in self._cookies if not self._is_replaced(old, setting.name, scope)]
            self._cookies.append(_Cookie(setting.name, setting.value, scope, setting.expiry(time.time())))

    def _is_replaced(self, old: _Cookie, name: str, scope: Scope) -> bool:
        if old.name != name:
            return False
        if old.scope is None:
            # It is taken for the same cookie if this scope explains why the first request carried it.
            return scope.includes(self._first_url)
        return (old.scope.domain, old.scope.path) == (scope.domain, scope.path)

    def header_for(self, url: Url) -> str:
        """The value of the Cookie header, with longer paths first. Empty if no cookie applies."""
        now = time.time()
        sent = []
        for cookie in self._cookies:
            has_expired = cookie.expiry is not None and cookie.expiry <= now
            if not has_expired and (cookie.scope is None or cookie.scope.allows_sending_to(url)):
                sent.append(cookie)
        sent.sort(key=lambda cookie: len(cookie.path), reverse=True)
        return "; ".join(cookie.pair for cookie in sent)
