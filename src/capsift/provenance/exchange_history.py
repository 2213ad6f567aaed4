"""A capture's exchanges in time order, with their senders.

A request's *own* exchanges are those of the same client or browser, on the same side of any reverse proxy.
A *jar* stands for one browser: it groups the requests that got or sent the same distinctive cookies. A request without
such a cookie has no jar.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from capsift.model import Exchange
from capsift.store.clients import Client, Clients
from capsift.store.reader import ExchangeStore

from .browser_identification import CookieJars, Jar
from .message_order import Moment, moment
from .parsed_messages import ParsedMessages
from .redirect_pairs import RedirectPairs
from .request_kinds import is_asset

MAX_RECENT = 150
"""How many pages and API calls before a request are searched for its forms and its short values."""

_MAX_RECENT_SCRIPTS = 300
_MAX_FOREIGN_REQUESTS = 2000
"""How far a search goes among requests that may be other clients', before it gives up."""


class History(ParsedMessages):
    """Answers questions about what came before a request.

    The exchanges that it returns have no content, unless a method says so. `whole(index)` gives the content.
    """

    def __init__(self, store: ExchangeStore) -> None:
        super().__init__(store)
        self._recent: dict[int, list[Exchange]] = {}
        self._by_client_and_jar: dict[tuple[Client, Jar], list[Exchange]] = {}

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

    @cached_property
    def redirects(self) -> RedirectPairs:
        return RedirectPairs(self)

    def of_client(self, client: Client) -> list[Exchange]:
        """Return the client's exchanges, in time order."""
        return self._by_client[client]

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
        of_client = self.of_client(client)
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
