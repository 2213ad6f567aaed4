"""The life of each cookie, by replaying the capture through a cookie jar."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from capsift.content.cookies import Scope, SetCookie, domain_matches, http_date, request_cookies, response_cookies
from capsift.model import Exchange
from capsift.store.reader import ExchangeStore

from .timeline import in_time_order

EventKind = Literal["set", "rotate", "refresh", "expire", "delete", "reject", "client"]


class Event(NamedTuple):
    kind: EventKind
    """`client` is a value that no response set: it predates the capture, or a script wrote it."""
    exchange: int | None
    time: float
    value: str = ""
    host: str = ""
    """For `reject`: the host that tried."""


@dataclass
class Cookie:
    name: str
    domain: str
    path: str
    setting: SetCookie | None = None
    """The last Set-Cookie that gave it a value."""
    value: str | None = None
    """None while the browser should not have it."""
    expiry: float | None = None
    events: list[Event] = field(default_factory=list)
    sent_in: list[int] = field(default_factory=list)
    values: set[str] = field(default_factory=set)

    def change_to(self, value: str) -> EventKind:
        """What a Set-Cookie with this value does to it."""
        if self.value is None:
            return "set"
        return "refresh" if value == self.value else "rotate"

    @property
    def scope(self) -> Scope:
        if not self.setting:
            return Scope(self.domain, self.path)
        return Scope(self.domain, self.path, self.setting.host_only, "secure" in self.setting.attributes)


class Jar:
    def __init__(self) -> None:
        self.cookies: list[Cookie] = []
        self._by_name: dict[str, list[Cookie]] = defaultdict(list)

    def receive(self, exchange: Exchange, now: float) -> None:
        url = exchange.target
        for setting in response_cookies(exchange.response):
            cookie = self._cookie(setting.name, setting.domain(url), setting.path(url))
            self.age(cookie, now)
            # A capture without times can still be judged by the server's clock.
            today = now or http_date(exchange.response.header("date")) or 1e9
            expiry = setting.expiry(today)
            if not setting.may_be_set_by(url):
                cookie.events.append(Event("reject", exchange.index, now, setting.value, url.host))
            elif expiry is not None and expiry <= today:
                cookie.events.append(Event("delete", exchange.index, now))
                cookie.value = None
            else:
                cookie.events.append(Event(cookie.change_to(setting.value), exchange.index, now, setting.value))
                cookie.setting, cookie.value, cookie.expiry = setting, setting.value, expiry
                cookie.values.add(setting.value)

    def send(self, exchange: Exchange, now: float) -> None:
        url = exchange.target
        for name, value in request_cookies(exchange.request):
            fitting = [cookie for cookie in self._by_name[name] if cookie.scope.includes(url)]
            holding = [cookie for cookie in fitting or self._by_name[name] if value in cookie.values]
            cookie = next(iter(holding or fitting), None) or self._cookie(name, url.host, "/")
            self.age(cookie, now)
            if not holding:
                cookie.events.append(Event("client", exchange.index, now, value))
                cookie.value = value
                cookie.values.add(value)
            cookie.sent_in.append(exchange.index)

    def age(self, cookie: Cookie, now: float) -> None:
        if cookie.value is not None and cookie.expiry is not None and cookie.expiry <= now:
            cookie.events.append(Event("expire", None, cookie.expiry))
            cookie.value = cookie.expiry = None

    def _cookie(self, name: str, domain: str, path: str) -> Cookie:
        for cookie in self._by_name[name]:
            # One that was only seen in requests has no known scope until a response names it.
            was_guessed = cookie.setting is None and domain_matches(cookie.domain, domain) and bool(cookie.sent_in)
            if (cookie.domain, cookie.path) == (domain, path) or (was_guessed and cookie.events[-1].kind == "client"):
                cookie.domain, cookie.path = domain, path
                return cookie
        self.cookies.append(cookie := Cookie(name, domain, path))
        self._by_name[name].append(cookie)
        return cookie


def cookie_lives(store: ExchangeStore) -> list[Cookie]:
    jar, now = Jar(), 0.0
    for when, side, exchange in in_time_order(store):
        now = when.time
        if side == "request":
            jar.send(exchange, now)
        else:
            jar.receive(exchange, now)
    for cookie in jar.cookies:
        jar.age(cookie, now)
    return jar.cookies


def scopes_of_sent_cookies(store: ExchangeStore, exchange: Exchange) -> dict[tuple[str, str], Scope]:
    """The scope of each cookie in this request, by name and value. One whose Set-Cookie is missing is left out."""
    sent = request_cookies(exchange.request)
    if not sent:
        return {}
    scopes = {}
    for cookie in cookie_lives(store):
        if not cookie.setting or not cookie.scope.allows_sending_to(exchange.target):
            continue
        for name, value in sent:
            if name == cookie.name and value in cookie.values and exchange.index in cookie.sent_in:
                scopes[name, value] = cookie.scope
    return scopes
