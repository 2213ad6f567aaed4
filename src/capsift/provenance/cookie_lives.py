"""The life of each cookie, found by replaying the capture through a cookie jar."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from capsift.content.cookies import Scope, SetCookie, domain_matches, request_cookies, response_cookies, servers_time
from capsift.content.host_names import site_of
from capsift.model import Exchange, Url
from capsift.store.reader import ExchangeStore

from .message_order import in_time_order

EventKind = Literal["set", "rotate", "refresh", "expire", "delete", "reject", "client"]


class CookieEvent(NamedTuple):
    """Something that happened to a cookie."""

    kind: EventKind
    """`client` is a value that no response set: it predates the capture, or a script wrote it."""
    exchange: int | None
    """The exchange's index. None for `expire`."""
    time: float
    value: str = ""
    host: str = ""
    """For `reject`: the host that tried to set it."""


@dataclass
class Cookie:
    """A cookie, as its name, domain and path identify it."""

    name: str
    domain: str
    path: str
    setting: SetCookie | None = None
    """The last Set-Cookie that gave it a value."""
    value: str | None = None
    """None while the browser should not have it."""
    expiry: float | None = None
    events: list[CookieEvent] = field(default_factory=list)
    sent_in: list[int] = field(default_factory=list)
    """The indexes of the requests that carried it."""
    values: set[str] = field(default_factory=set)
    """Every value that it has had."""

    def kind_of_change(self, value: str) -> EventKind:
        """Return the kind of event that a Set-Cookie with this value would be."""
        if self.value is None:
            return "set"
        if value == self.value:
            return "refresh"
        return "rotate"

    @property
    def attributes(self) -> dict[str, str]:
        """The attributes of its last Set-Cookie, by lower-case name."""
        if self.setting is None:
            return {}
        return self.setting.attributes

    @property
    def scope(self) -> Scope:
        if self.setting is None:
            return Scope(self.domain, self.path)
        return Scope(self.domain, self.path, self.setting.host_only, "secure" in self.attributes)

    @property
    def has_guessed_scope(self) -> bool:
        """Whether its domain and path are only a guess. A request's Cookie header gives neither of them.

        They are a guess if no Set-Cookie has given the cookie a value, and no Set-Cookie has deleted it or been
        rejected for it since the client last sent a new value.
        """
        return self.setting is None and bool(self.sent_in) and self.events[-1].kind == "client"


class Jar:
    """A browser's cookie jar that records what happens to each cookie."""

    def __init__(self) -> None:
        self.cookies: list[Cookie] = []
        self._by_name: dict[str, list[Cookie]] = defaultdict(list)

    def receive(self, exchange: Exchange, now: float) -> None:
        """Apply the Set-Cookie headers of a response. In a capture without times, `now` may be 0."""
        url = exchange.target
        for setting in response_cookies(exchange.response):
            cookie = self._find_or_add(setting.name, setting.domain(url), setting.path(url))
            self.age(cookie, now)
            present = now or servers_time(exchange.response)
            expiry = setting.expiry(present)
            if not setting.may_be_set_by(url):
                cookie.events.append(CookieEvent("reject", exchange.index, now, setting.value, url.host))
            elif expiry is not None and expiry <= present:
                cookie.events.append(CookieEvent("delete", exchange.index, now))
                cookie.value = None
            else:
                kind = cookie.kind_of_change(setting.value)
                cookie.events.append(CookieEvent(kind, exchange.index, now, setting.value))
                cookie.setting = setting
                cookie.value = setting.value
                cookie.expiry = expiry
                cookie.values.add(setting.value)

    def send(self, exchange: Exchange, now: float) -> None:
        """Record the cookies that a request carries."""
        url = exchange.target
        for name, value in request_cookies(exchange.request):
            cookie = self._sent_cookie(name, value, url)
            self.age(cookie, now)
            if value not in cookie.values:
                cookie.events.append(CookieEvent("client", exchange.index, now, value))
                cookie.value = value
                cookie.values.add(value)
            cookie.sent_in.append(exchange.index)

    def age(self, cookie: Cookie, now: float) -> None:
        """Expire the cookie if its time has come."""
        if cookie.value is not None and cookie.expiry is not None and cookie.expiry <= now:
            cookie.events.append(CookieEvent("expire", None, cookie.expiry))
            cookie.value = None
            cookie.expiry = None

    def _sent_cookie(self, name: str, value: str, url: Url) -> Cookie:
        """Return the cookie that a request's pair most likely is.

        If cookies of that name are in scope, it is the one that has had the value, or else the first. If none is, it is
        one of another scope that has had the value, or else the host's own.
        """
        same_name = self._by_name[name]
        in_scope = [cookie for cookie in same_name if cookie.scope.includes(url)]
        if in_scope:
            return _first_that_had(value, in_scope) or in_scope[0]
        # A guessed scope is no reason to tie two sites together, which may both use a cookie such as `lang=en`.
        site = site_of(url.host)
        related = [cookie for cookie in same_name if not cookie.has_guessed_scope or site_of(cookie.domain) == site]
        return _first_that_had(value, related) or self._find_or_add(name, url.host, "/")

    def _find_or_add(self, name: str, domain: str, path: str) -> Cookie:
        """Return the cookie with this name and scope. One whose scope was only guessed takes on this scope."""
        for cookie in self._by_name[name]:
            if cookie.domain == domain and cookie.path == path:
                return cookie
            if cookie.has_guessed_scope and domain_matches(cookie.domain, domain):
                cookie.domain = domain
                cookie.path = path
                return cookie
        cookie = Cookie(name, domain, path)
        self.cookies.append(cookie)
        self._by_name[name].append(cookie)
        return cookie


def _first_that_had(value: str, cookies: list[Cookie]) -> Cookie | None:
    for cookie in cookies:
        if value in cookie.values:
            return cookie
    return None


def cookie_lives(store: ExchangeStore) -> list[Cookie]:
    """Return every cookie of the capture, in order of first appearance."""
    jar = Jar()
    now = 0.0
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
    """Return the scope of each cookie in this request, by name and value. One without a Set-Cookie is left out."""
    sent = request_cookies(exchange.request)
    if not sent:
        return {}
    scopes: dict[tuple[str, str], Scope] = {}
    for cookie in cookie_lives(store):
        if _is_sent_within_known_scope(cookie, exchange):
            pairs = [(name, value) for name, value in sent if name == cookie.name and value in cookie.values]
            scopes |= dict.fromkeys(pairs, cookie.scope)
    return scopes


def _is_sent_within_known_scope(cookie: Cookie, exchange: Exchange) -> bool:
    """Return whether the request carries the cookie, as the scope that a Set-Cookie gave it allows."""
    if not cookie.setting or not cookie.scope.allows_sending_to(exchange.target):
        return False
    return exchange.index in cookie.sent_in
