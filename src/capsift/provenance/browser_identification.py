"""Tells browsers apart by their cookies, where addresses cannot: several share one, or one changes its own.

A *mark* is a distinctive cookie that the server issued once, and that came back. The requests that got or sent a mark
have one *jar*, and so have those that are tied to them by further marks.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from capsift.content.cookies import Scope, SetCookie, request_cookies, response_cookies
from capsift.model import Exchange
from capsift.store.clients import Clients
from capsift.store.reader import ExchangeStore

from .coincidence import is_distinctive
from .message_order import Moment, moment


class _Cookie(NamedTuple):
    name: str
    value: str
    proxies: int
    """How many reverse proxies had passed the request on.

    The same cookies pass both sides of a reverse proxy, and this number gives each side jars of its own.
    """


class _Mark(NamedTuple):
    """A mark or, while `_MarkCollector` still collects them, a cookie that may prove to be one."""

    cookie: SetCookie
    issuer: Exchange
    senders: list[Exchange]


class _Period(NamedTuple):
    start: Moment
    end: Moment


@dataclass(eq=False)
class Jar:
    exchanges: list[Exchange] = field(default_factory=list)
    """In time order."""
    held: dict[Scope, _Period] = field(default_factory=dict)
    """When the jar surely held a mark, for each scope."""

    def has_mark_for(self, request: Exchange, sent_at: Moment) -> bool:
        """Return whether the browser with this jar would have sent a mark with the request."""
        for scope, period in self.held.items():
            if period.start < sent_at <= period.end and scope.allows_sending_to(request.target):
                return True
        return False


class CookieJars:
    def __init__(self, store: ExchangeStore, exchanges: list[Exchange], clients: Clients) -> None:
        """`exchanges` are all those of the store, in time order."""
        self._store = store
        marks = _marks(exchanges, clients)
        self._jars = _jars_by_index(marks)
        for exchange in exchanges:
            if exchange.index in self._jars:
                self._jars[exchange.index].exchanges.append(exchange)
        for mark in marks:
            self._note_period_of(mark)

    def of(self, exchange: Exchange) -> Jar | None:
        """Return the exchange's jar, or None if it neither got nor sent a mark."""
        return self._jars.get(exchange.index)

    def are_apart(self, one: Exchange, other: Exchange) -> bool:
        """Return whether either request lacks a mark that the other's browser would have sent with it."""
        if self.of(one) is self.of(other):
            return False
        return self._has_mark_for(self.of(one), other) or self._has_mark_for(self.of(other), one)

    def _has_mark_for(self, jar: Jar | None, request: Exchange) -> bool:
        return jar is not None and jar.has_mark_for(request, moment(self._store, request, "request"))

    def _note_period_of(self, mark: _Mark) -> None:
        held = self._jars[mark.issuer.index].held
        scope = mark.cookie.scope(mark.issuer.target)
        period = self._period_of(mark)
        known = held.get(scope, period)
        held[scope] = _Period(min(known.start, period.start), max(known.end, period.end))

    def _period_of(self, mark: _Mark) -> _Period:
        """Return when the mark was surely held: from its issue to its last use, or on to its expiry.

        The period lasts to the expiry only if the cookie is HttpOnly, so that no script can have removed it, and no
        response to one of its senders removed it either.
        """
        issued = moment(self._store, mark.issuer, "response")
        last_use = moment(self._store, mark.senders[-1], "request")
        is_http_only = "httponly" in mark.cookie.attributes
        if is_http_only and not any(_removes(sender, mark.cookie) for sender in mark.senders):
            expiry_time = mark.cookie.expiry(issued.time)
            expired = last_use._replace(time=math.inf if expiry_time is None else expiry_time)
            return _Period(issued, max(last_use, expired))
        return _Period(issued, last_use)


def _removes(exchange: Exchange, cookie: SetCookie) -> bool:
    """Return whether the response replaces the cookie, or deletes it."""
    if exchange.response.header("clear-site-data"):
        return True
    return any(new.name == cookie.name and new != cookie for new in response_cookies(exchange.response))


class _MarkCollector:
    """Finds the marks among the cookies of exchanges that it is shown in time order."""

    def __init__(self) -> None:
        self._issued: dict[_Cookie, _Mark] = {}
        self._reissued: set[_Cookie] = set()

    def note_request(self, exchange: Exchange, proxies: int) -> None:
        """Add the exchange to the senders of each issued cookie that it sends back."""
        if not self._issued:
            return
        for name, value in set(request_cookies(exchange.request)):
            candidate = self._issued.get(_Cookie(name, value, proxies))
            if candidate:
                candidate.senders.append(exchange)

    def note_response(self, exchange: Exchange, proxies: int) -> None:
        for cookie in _new_cookies(exchange):
            key = _Cookie(cookie.name, cookie.value, proxies)
            if key in self._issued:
                self._reissued.add(key)
            else:
                self._issued[key] = _Mark(cookie, exchange, senders=[])

    def marks(self) -> list[_Mark]:
        """Return the cookies that came back. One that is issued twice, such as a stock message, is nobody's own."""
        return [mark for key, mark in self._issued.items() if mark.senders and key not in self._reissued]


def _marks(exchanges: list[Exchange], clients: Clients) -> list[_Mark]:
    collector = _MarkCollector()
    for exchange in exchanges:
        proxies = clients.of(exchange.index).proxies
        collector.note_request(exchange, proxies)
        collector.note_response(exchange, proxies)
    return collector.marks()


def _new_cookies(exchange: Exchange) -> list[SetCookie]:
    """Return the distinctive cookies that the response sets and the request did not have, each once."""
    last_by_name = {cookie.name: cookie for cookie in response_cookies(exchange.response)}
    if not last_by_name:
        return []
    sent = request_cookies(exchange.request)
    new = [cookie for cookie in last_by_name.values() if (cookie.name, cookie.value) not in sent]
    return [cookie for cookie in new if is_distinctive(cookie.value)]


def _jars_by_index(marks: list[_Mark]) -> dict[int, Jar]:
    """Return an empty jar for each exchange with a mark. Those that marks tie together get the same one."""
    neighbours: dict[int, list[int]] = defaultdict(list)
    for mark in marks:
        for sender in mark.senders:
            neighbours[mark.issuer.index].append(sender.index)
            neighbours[sender.index].append(mark.issuer.index)
    jars: dict[int, Jar] = {}
    for index in neighbours:
        if index not in jars:
            jars |= dict.fromkeys(_connected_to(index, neighbours), Jar())
    return jars


def _connected_to(start: int, neighbours: dict[int, list[int]]) -> set[int]:
    """Return the indexes that can be reached from `start` by going from neighbour to neighbour."""
    reached = set()
    to_visit = [start]
    while to_visit:
        index = to_visit.pop()
        if index not in reached:
            reached.add(index)
            to_visit += neighbours[index]
    return reached
