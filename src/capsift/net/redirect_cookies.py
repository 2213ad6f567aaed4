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

    def is_sent_to(self, url: Url, now: float) -> bool:
        if self.expiry is not None and self.expiry <= now:
            return False
        return self.scope is None or self.scope.allows_sending_to(url)


class RedirectCookies:
    """A cookie jar for hops that stay on the first request's host."""

    def __init__(self, first: Exchange, scopes: KnownScopes) -> None:
        self._first_url = first.target
        self._cookies = [
            _Cookie(name, value, scopes.get((name, value))) for name, value in request_cookies(first.request)
        ]

    def receive(self, exchange: Exchange) -> None:
        """Apply the response's Set-Cookie headers. One that has already expired deletes its cookie."""
        url = exchange.target
        for set_cookie in response_cookies(exchange.response):
            if not set_cookie.may_be_set_by(url):
                continue
            scope = set_cookie.scope(url)
            self._cookies = [old for old in self._cookies if not self._is_replaced(old, set_cookie.name, scope)]
            self._cookies.append(_Cookie(set_cookie.name, set_cookie.value, scope, set_cookie.expiry(time.time())))

    def _is_replaced(self, old: _Cookie, name: str, scope: Scope) -> bool:
        """Return whether a new cookie with this name and scope replaces the old one."""
        if old.name != name:
            return False
        if old.scope is None:
            # The old scope is unknown. It is assumed to be the same if the new one covers the first request.
            return scope.includes(self._first_url)
        return old.scope.domain == scope.domain and old.scope.path == scope.path

    def header_for(self, url: Url) -> str:
        """Return the value of the Cookie header, with longer paths first. Empty if no cookie applies."""
        now = time.time()
        sent = [cookie for cookie in self._cookies if cookie.is_sent_to(url, now)]
        sent.sort(key=lambda cookie: len(cookie.path), reverse=True)
        return "; ".join(cookie.pair for cookie in sent)
