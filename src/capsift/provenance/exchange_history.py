"""A capture's exchanges in time order, with their senders and their redirects.

A request's *own* exchanges are those of the same client or browser, on the same side of any reverse proxy.
A *jar* stands for one browser: it groups the requests that got or sent the same distinctive cookies. A request without
such a cookie has no jar. A redirect's *follower* is the request that the client sent to the redirect's target.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote, urljoin

from capsift.model import REDIRECTS, Exchange, Url
from capsift.store.clients import Client, Clients
from capsift.store.reader import ExchangeStore
from capsift.store.redirect_followers import is_prompt, likeliest_follower, may_follow

from .browser_identification import CookieJars, Jar
from .message_order import Moment, moment
from .parsed_messages import ParsedMessages

MAX_RECENT = 150
"""How many pages and API calls before a request are searched for its forms and its short values."""

_READS = ("GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT", "CONNECT", "TRACE", "")
# A vendor's type for a subscription, a description or a transcript is no script.
_ASSET_TYPE = re.compile(r"^(?:image|audio|video|font)/|(?<!tran)script(?!ion)|css|font|wasm")
_ASSET_PATH = re.compile(r"\.(?:m?js|css|map|png|jpe?g|gif|svg|ico|webp|woff2?|ttf)$")
_REACH_OF_REDIRECT = 100
"""Within how many of its requests a client follows a redirect."""
_MAX_RECENT_SCRIPTS = 300
_MAX_FOREIGN_REQUESTS = 2000
"""How far a search goes among requests that may be other clients', before it gives up."""

_RequestedUrl = tuple[str, str, int, str]
"""A URL's scheme, host and port, and its path and query with the percent-escapes decoded."""


def is_write(exchange: Exchange) -> bool:
    return exchange.method.upper() not in _READS


def has_succeeded(exchange: Exchange) -> bool:
    return exchange.status is not None and 0 < exchange.status < 400


def is_asset(exchange: Exchange) -> bool:
    """Return whether the request fetches a script, a style sheet, a picture or the like."""
    if exchange.method != "GET":
        return False
    return bool(_ASSET_TYPE.search(exchange.response.mime) or _ASSET_PATH.search(exchange.target.path))


def resolved(base_url: str, reference: str) -> str:
    """Return the absolute URL that a link or a Location header stands for, without its fragment."""
    with suppress(ValueError):
        reference = urljoin(base_url, reference.strip())
    return reference.partition("#")[0]


def is_same_url(one: str, other: str) -> bool:
    """Return whether two absolute URLs ask for the same, as `https://A.test:443?` and `https://a.test/#top` do."""
    return _as_requested(one) == _as_requested(other)


def _as_requested(text: str) -> _RequestedUrl:
    url = Url.parse(text)
    return url.scheme, url.host, url.port, unquote(url.target)


class History(ParsedMessages):
    """Answers questions about what came before a request.

    The exchanges that it returns have no content, unless a method says so. `whole(index)` gives the content.
    """

    def __init__(self, store: ExchangeStore) -> None:
        super().__init__(store)
        self._recent: dict[int, list[Exchange]] = {}
        self._follower_by_redirect: dict[int, Exchange | None] = {}
        self._by_client_and_jar: dict[tuple[Client, Jar], list[Exchange]] = {}
        self._redirect_by_follower: dict[int, Exchange | None] = {}

    @cached_property
    def exchanges(self) -> list[Exchange]:
        """All the exchanges, in the order in which they were sent."""
        return sorted(self.store.heads(), key=self.sent_at)

    def head(self, index: int) -> Exchange:
        """Return the exchange with this index, without reading the store again."""
        return self._by_index[index]

    @cached_property
    def _by_index(self) -> dict[int, Exchange]:
        return {exchange.index: exchange for exchange in self.exchanges}

    def sent_at(self, exchange: Exchange) -> Moment:
        return moment(self.store, exchange, "request")

    def answered_at(self, exchange: Exchange) -> Moment:
        return moment(self.store, exchange, "response")

    def position(self, exchange: Exchange) -> int:
        """Return how many requests were sent before this one."""
        return bisect_left(self.exchanges, self.sent_at(exchange), key=self.sent_at)

    def before(self, request: Exchange) -> list[Exchange]:
        """Return the exchanges that were sent before this one, oldest first."""
        return self.exchanges[: self.position(request)]

    @cached_property
    def clients(self) -> Clients:
        return Clients(self.store, self.exchanges)

    @cached_property
    def jars(self) -> CookieJars:
        return CookieJars(self.store, self.exchanges, self.clients)

    def is_same_side(self, one: Exchange, other: Exchange) -> bool:
        """Return False if a reverse proxy lies between the two requests."""
        return self.clients.of(one.index).proxies == self.clients.of(other.index).proxies

    def is_own(self, other: Exchange, request: Exchange) -> bool:
        """Return whether the request's sender sent the other too.

        It did if they share a cookie jar, or if they come from one client and their jars do not tell them apart.
        """
        jar = self.jars.of(request)
        other_jar = self.jars.of(other)
        if jar and jar is other_jar:
            return True
        if self.clients.of(other.index) != self.clients.of(request.index):
            return False
        if jar and other_jar:
            return not self.jars.are_apart(other, request)
        return True

    def own_before(self, request: Exchange) -> Iterator[Exchange]:
        """Yield the request's own earlier exchanges, the latest first."""
        candidates = self._possibly_own(request)
        end = bisect_left(candidates, self.sent_at(request), key=self.sent_at)
        return self._own_among((candidates[position] for position in reversed(range(end))), request)

    def own_after(self, request: Exchange) -> Iterator[Exchange]:
        """Yield the request's own later exchanges, in time order."""
        candidates = self._possibly_own(request)
        start = bisect_right(candidates, self.sent_at(request), key=self.sent_at)
        return self._own_among((candidates[position] for position in range(start, len(candidates))), request)

    def _own_among(self, candidates: Iterable[Exchange], request: Exchange) -> Iterator[Exchange]:
        foreign_count = 0
        for candidate in candidates:
            if self.is_own(candidate, request):
                yield candidate
                continue
            foreign_count += 1
            if foreign_count == _MAX_FOREIGN_REQUESTS:
                return

    def _possibly_own(self, request: Exchange) -> list[Exchange]:
        """Return the exchanges that have the request's client or its cookie jar, in time order."""
        client = self.clients.of(request.index)
        jar = self.jars.of(request)
        of_client = self._by_client[client]
        if jar is None:
            return of_client
        if (client, jar) not in self._by_client_and_jar:
            from_elsewhere = [exchange for exchange in jar.exchanges if self.clients.of(exchange.index) != client]
            merged = sorted(of_client + from_elsewhere, key=self.sent_at) if from_elsewhere else of_client
            self._by_client_and_jar[client, jar] = merged
        return self._by_client_and_jar[client, jar]

    @cached_property
    def _by_client(self) -> dict[Client, list[Exchange]]:
        by_client = defaultdict(list)
        for exchange in self.exchanges:
            by_client[self.clients.of(exchange.index)].append(exchange)
        return by_client

    def recent(self, request: Exchange) -> list[Exchange]:
        """Return the last own pages and API calls that had been answered when the request was sent, oldest first."""
        if request.index not in self._recent:
            self._recent[request.index] = self._last_answered(self.own_before(request), request)
        return self._recent[request.index]

    def recent_at_server(self, request: Exchange) -> list[Exchange]:
        """Like `recent`, but return those of all clients, and only those to the request's server."""
        nearest = reversed(self.before(request)[-_MAX_FOREIGN_REQUESTS:])
        at_server = (earlier for earlier in nearest if earlier.target.address == request.target.address)
        return self._last_answered((earlier for earlier in at_server if self.is_same_side(earlier, request)), request)

    def _last_answered(self, earlier: Iterable[Exchange], request: Exchange) -> list[Exchange]:
        """Return the recent pages and API calls among the `earlier` exchanges, which come latest first."""
        sent_at = self.sent_at(request)
        latest_first: list[Exchange] = []
        for exchange in earlier:
            if not is_asset(exchange) and exchange.method != "OPTIONS" and self.answered_at(exchange) < sent_at:
                latest_first.append(exchange)
            if len(latest_first) == MAX_RECENT:
                break
        return latest_first[::-1]

    def recent_scripts(self, request: Exchange) -> list[Exchange]:
        """Return the last scripts that were fetched before the request, with their content."""
        scripts = [exchange for exchange in self.before(request) if "script" in exchange.response.mime]
        return [self.whole(exchange.index) for exchange in scripts[-_MAX_RECENT_SCRIPTS:]]

    def redirected_to(self, exchange: Exchange) -> Exchange | None:
        """Return the request with which the client followed this exchange's redirect."""
        if exchange.index not in self._follower_by_redirect:
            self._follower_by_redirect[exchange.index] = self._find_follower(exchange)
        return self._follower_by_redirect[exchange.index]

    def _find_follower(self, redirect: Exchange) -> Exchange | None:
        """Return the first possible follower that fits the redirect's User-Agent and cookie jar, or else the likeliest.

        Several browsers may share an address, so the first request for the target may be another browser's. If that
        request does not fit, it is compared only with the requests that were sent promptly after it.
        """
        candidates = self._possible_followers(redirect)
        if not redirect.client_address:
            # A recording without addresses, such as a HAR, is one browser's, even where a request lacks a cookie.
            return next(candidates, None)
        doubtful: list[Exchange] = []
        for candidate in _first_and_prompt(candidates):
            is_same_program = candidate.request.header("user-agent") == redirect.request.header("user-agent")
            if is_same_program and not self.jars.are_apart(redirect, candidate):
                return candidate
            doubtful.append(candidate)
        return likeliest_follower(redirect, doubtful)

    def _possible_followers(self, redirect: Exchange) -> Iterator[Exchange]:
        """Yield the client's requests for the redirect's target that were sent soon enough to follow it."""
        url = _redirect_target(redirect)
        if not url:
            return
        requests = self._by_url.get(_as_requested(url), [])
        start = bisect_right(requests, self.sent_at(redirect), key=self.sent_at)
        end = bisect_right(requests, self._end_of_reach(redirect), key=self.sent_at)
        for later in requests[start:end]:
            if later.method in ("GET", redirect.method) and self._may_follow(later, redirect):
                yield later

    def _end_of_reach(self, redirect: Exchange) -> Moment:
        """Return when the last request was sent that may still follow the redirect.

        The follower must be among the client's next `_REACH_OF_REDIRECT` requests, and also among the next
        `_MAX_FOREIGN_REQUESTS` requests of all clients.
        """
        of_client = self._by_client[self.clients.of(redirect.index)]
        last_of_client = bisect_left(of_client, self.sent_at(redirect), key=self.sent_at) + _REACH_OF_REDIRECT
        last_of_all = self.position(redirect) + _MAX_FOREIGN_REQUESTS
        ends = [self.exchanges[-1]]
        if last_of_client < len(of_client):
            ends.append(of_client[last_of_client])
        if last_of_all < len(self.exchanges):
            ends.append(self.exchanges[last_of_all])
        return min(map(self.sent_at, ends))

    @cached_property
    def _by_url(self) -> dict[_RequestedUrl, list[Exchange]]:
        by_url = defaultdict(list)
        for exchange in self.exchanges:
            by_url[_as_requested(exchange.url)].append(exchange)
        return by_url

    @cached_property
    def _redirects_by_target(self) -> dict[_RequestedUrl, list[Exchange]]:
        by_target = defaultdict(list)
        for exchange in self.exchanges:
            if url := _redirect_target(exchange):
                by_target[_as_requested(url)].append(exchange)
        return by_target

    def _may_follow(self, later: Exchange, redirect: Exchange) -> bool:
        """Return whether `later` may be the redirect's follower.

        `may_follow` refuses another client's request. Here such a request is accepted if it has the redirect's cookie
        jar, since a browser may change its address.
        """
        if may_follow(later, redirect, self.clients):
            return True
        jar = self.jars.of(redirect)
        is_same_browser = jar is not None and jar is self.jars.of(later)
        return is_same_browser and self.clients.of(later.index) != self.clients.of(redirect.index)

    def redirected_from(self, request: Exchange) -> Exchange | None:
        """Return the exchange whose redirect this request follows."""
        if request.index not in self._redirect_by_follower:
            self._redirect_by_follower[request.index] = self._find_redirect_to(request)
        return self._redirect_by_follower[request.index]

    def _find_redirect_to(self, request: Exchange) -> Exchange | None:
        redirects = self._redirects_by_target.get(_as_requested(request.url), [])
        earliest = self.exchanges[max(self.position(request) - _MAX_FOREIGN_REQUESTS, 0)]
        start = bisect_left(redirects, self.sent_at(earliest), key=self.sent_at)
        end = bisect_left(redirects, self.sent_at(request), key=self.sent_at)
        for earlier in reversed(redirects[start:end]):
            follower = self.redirected_to(earlier) if self._may_follow(request, earlier) else None
            if follower and follower.index == request.index:
                return earlier
        return None

    def with_redirects(self, exchange: Exchange) -> list[Exchange]:
        """Return the exchange and those that its redirects led to. Together they are the answer to its request."""
        hops = [exchange]
        follower = self.redirected_to(exchange)
        while follower:
            hops.append(follower)
            follower = self.redirected_to(follower)
        return hops

    def first_hop(self, exchange: Exchange) -> Exchange:
        """Return the request whose redirects led to this exchange, or the exchange itself."""
        first = exchange
        redirect = self.redirected_from(first)
        while redirect:
            first = redirect
            redirect = self.redirected_from(first)
        return first


def _first_and_prompt(requests: Iterator[Exchange]) -> Iterator[Exchange]:
    """Yield the first request, and the next ones for as long as they were sent promptly after it."""
    first = next(requests, None)
    if first is None:
        return
    yield first
    yield from takewhile(lambda later: is_prompt(later, first.started), requests)


def _redirect_target(exchange: Exchange) -> str:
    """Return the URL that the response redirects to, or an empty string."""
    location = exchange.response.header("location")
    return resolved(exchange.url, location) if location and exchange.status in REDIRECTS else ""
