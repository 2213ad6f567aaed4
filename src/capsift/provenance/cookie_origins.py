"""Finds the response that set a sent cookie, and the request that a script must send to get such a cookie.

A request's *chain* is the requests that a script sends to get the values that the request needs.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from capsift.content.cookies import SetCookie, domain_matches, request_cookies, response_cookies
from capsift.content.field import Field
from capsift.content.form_syntax import unquote
from capsift.model import Exchange
from capsift.redaction.secret_names import is_csrf, is_session_cookie, suspicion_of

from .coincidence import is_distinctive
from .login_sessions import Sessions

_MIN_ROUTINE_CHANGES = 2


class CookieSetting(NamedTuple):
    """A Set-Cookie header, with the exchange whose response has it."""

    exchange: Exchange
    cookie: SetCookie


class CookieOrigin(NamedTuple):
    """Where a sent cookie came from."""

    setter: Exchange
    """The exchange whose response gave the cookie the value that was sent."""
    needed: int | None
    """The request that a script must send to get such a cookie. None if it needs none for this."""


class CookieOrigins:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._history = sessions.history

    @cached_property
    def _settings(self) -> dict[str, list[CookieSetting]]:
        """Each Set-Cookie by the cookie's name, in time order."""
        settings = defaultdict(list)
        for exchange in self._history.exchanges:
            for cookie in response_cookies(exchange.response):
                settings[cookie.name].append(CookieSetting(exchange, cookie))
        return settings

    def origin_of(self, cookie: Field, request: Exchange, in_chain: Collection[int]) -> CookieOrigin | None:
        """Return where a sent cookie came from, or None if no earlier response set it to this value.

        `in_chain` are the indexes of the requests that a script sends anyway.

        What a script needs depends on the cookie:

        - If the server keeps renewing it, or a failed login first set this value: a request that sets it to any value.
        - If it may hold the session: a request that set this value.
        - If its value is distinctive: likewise, unless that would add an unwanted request to the chain.
        - Otherwise: nothing.
        """
        settings = self._candidate_settings(cookie, request)
        with_same_value = _with_value(settings, cookie.value)
        if not with_same_value:
            return None

        first_setter = with_same_value[0].exchange
        any_value_will_do = self._is_renewed_routinely(settings) or self._sessions.is_failed_login(first_setter)
        if any_value_will_do:
            return CookieOrigin(first_setter, needed=self._cheapest(settings, in_chain).exchange.index)

        setter, set_cookie = self._cheapest(with_same_value, in_chain)
        if _may_hold_session(set_cookie):
            return CookieOrigin(setter, needed=setter.index)
        adds_unwanted_request = setter.index not in in_chain and self._sessions.is_unwanted(setter)
        if is_distinctive(cookie.value) and not adds_unwanted_request:
            return CookieOrigin(setter, needed=setter.index)
        return CookieOrigin(setter, needed=None)

    def _candidate_settings(self, cookie: Field, request: Exchange) -> list[CookieSetting]:
        """Return the cookie's earlier settings: the sender's own if one of them has the sent value, else everyone's."""
        all_settings = self._settings_before(request, cookie.name)
        own_settings = [setting for setting in all_settings if self._history.is_own(setting.exchange, request)]
        return own_settings if _with_value(own_settings, cookie.value) else all_settings

    def _cheapest(self, settings: list[CookieSetting], in_chain: Collection[int]) -> CookieSetting:
        """Return the earliest of the settings that cost least.

        A request in the chain costs less than any outside it. After that, an unwanted request costs more.
        """

        def cost(setting: CookieSetting) -> tuple[bool, bool]:
            return setting.exchange.index not in in_chain, self._sessions.is_unwanted(setting.exchange)

        return min(settings, key=cost)

    def _settings_before(self, request: Exchange, name: str) -> list[CookieSetting]:
        """Return the earlier Set-Cookie headers with this name whose domain covers the request's host."""
        sent_at = self._history.sent_at(request)
        settings = []
        for setting in self._settings.get(name, []):
            is_earlier = self._history.sent_at(setting.exchange) < sent_at
            if is_earlier and domain_matches(request.target.host, setting.cookie.domain(setting.exchange.target)):
                settings.append(setting)
        return settings

    def _is_renewed_routinely(self, settings: list[CookieSetting]) -> bool:
        """Return whether the server keeps changing the cookie, so that any of its values will do to start with.

        A change at a login is not routine, and does not count.
        """
        changes = 0
        for exchange, cookie in settings:
            sent = dict(request_cookies(exchange.request))
            replaces_sent_value = cookie.name in sent and sent[cookie.name] != cookie.value
            if replaces_sent_value and not self._sessions.is_login(self._history.redirects.first_hop(exchange)):
                changes += 1
            if changes >= _MIN_ROUTINE_CHANGES:
                return True
        return False


def _with_value(settings: list[CookieSetting], value: str) -> list[CookieSetting]:
    return [setting for setting in settings if unquote(setting.cookie.value) == value]


def _may_hold_session(cookie: SetCookie) -> bool:
    is_hidden_from_scripts = "httponly" in cookie.attributes and is_distinctive(cookie.value)
    has_telling_name = (
        is_session_cookie(cookie.name, cookie.value) or is_csrf(cookie.name) or bool(suspicion_of(cookie.name))
    )
    return is_hidden_from_scripts or has_telling_name
