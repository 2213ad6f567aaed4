"""Pairs each redirect with its *follower*: the request that the client then sent to the redirect's target."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING

from capsift.model import REDIRECTS, Exchange
from capsift.store.redirect_followers import is_prompt, likeliest_follower, may_follow

from .message_order import Moment
from .url_comparison import RequestedUrl, as_requested, resolved

if TYPE_CHECKING:
    from .exchange_history import History

# A follower is among this many of its client's next requests, and this many of all clients'.
_REACH_FOR_CLIENT = 100
_REACH_FOR_ALL = 2000


class RedirectPairs:
    def __init__(self, history: "History") -> None:
        self._history = history
        self._follower_by_redirect: dict[int, Exchange | None] = {}
        self._redirect_by_follower: dict[int, Exchange | None] = {}

    def follower_of(self, exchange: Exchange) -> Exchange | None:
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
            if is_same_program and not self._history.jars.are_apart(redirect, candidate):
                return candidate
            doubtful.append(candidate)
        return likeliest_follower(redirect, doubtful)

    def _possible_followers(self, redirect: Exchange) -> Iterator[Exchange]:
        """Yield the client's requests for the redirect's target that were sent soon enough to follow it."""
        url = _redirect_target(redirect)
        if not url:
            return
        requests = self._by_url.get(as_requested(url), [])
        start = bisect_right(requests, self._history.sent_at(redirect), key=self._history.sent_at)
        end = bisect_right(requests, self._end_of_reach(redirect), key=self._history.sent_at)
        for later in requests[start:end]:
            if later.method in ("GET", redirect.method) and self._may_follow(later, redirect):
                yield later

    def _end_of_reach(self, redirect: Exchange) -> Moment:
        """Return when the last request was sent that may still follow the redirect."""
        history = self._history
        of_client = history.of_client(history.clients.of(redirect.index))
        last_of_client = bisect_left(of_client, history.sent_at(redirect), key=history.sent_at) + _REACH_FOR_CLIENT
        last_of_all = history.position(redirect) + _REACH_FOR_ALL
        ends = [history.exchanges[-1]]
        if last_of_client < len(of_client):
            ends.append(of_client[last_of_client])
        if last_of_all < len(history.exchanges):
            ends.append(history.exchanges[last_of_all])
        return min(map(history.sent_at, ends))

    @cached_property
    def _by_url(self) -> dict[RequestedUrl, list[Exchange]]:
        by_url = defaultdict(list)
        for exchange in self._history.exchanges:
            by_url[as_requested(exchange.url)].append(exchange)
        return by_url

    @cached_property
    def _redirects_by_target(self) -> dict[RequestedUrl, list[Exchange]]:
        by_target = defaultdict(list)
        for exchange in self._history.exchanges:
            if url := _redirect_target(exchange):
                by_target[as_requested(url)].append(exchange)
        return by_target

    def _may_follow(self, later: Exchange, redirect: Exchange) -> bool:
        """Return whether `later` may be the redirect's follower.

        `may_follow` refuses another client's request. Here such a request is accepted if it has the redirect's cookie
        jar, since a browser may change its address.
        """
        clients, jars = self._history.clients, self._history.jars
        if may_follow(later, redirect, clients):
            return True
        jar = jars.of(redirect)
        is_same_browser = jar is not None and jar is jars.of(later)
        return is_same_browser and clients.of(later.index) != clients.of(redirect.index)

    def redirect_to(self, request: Exchange) -> Exchange | None:
        """Return the exchange whose redirect this request follows."""
        if request.index not in self._redirect_by_follower:
            self._redirect_by_follower[request.index] = self._find_redirect_to(request)
        return self._redirect_by_follower[request.index]

    def _find_redirect_to(self, request: Exchange) -> Exchange | None:
        for redirect in reversed(self._redirects_within_reach(request)):
            if not self._may_follow(request, redirect):
                continue
            follower = self.follower_of(redirect)
            if follower and follower.index == request.index:
                return redirect
        return None

    def _redirects_within_reach(self, request: Exchange) -> list[Exchange]:
        """Return the redirects to the request's URL that were sent shortly before it, oldest first."""
        history = self._history
        redirects = self._redirects_by_target.get(as_requested(request.url), [])
        earliest = history.exchanges[max(history.position(request) - _REACH_FOR_ALL, 0)]
        start = bisect_left(redirects, history.sent_at(earliest), key=history.sent_at)
        end = bisect_left(redirects, history.sent_at(request), key=history.sent_at)
        return redirects[start:end]

    def hops_from(self, exchange: Exchange) -> list[Exchange]:
        """Return the exchange and those that its redirects led to. Together they are the answer to its request."""
        hops = [exchange]
        follower = self.follower_of(exchange)
        while follower:
            hops.append(follower)
            follower = self.follower_of(follower)
        return hops

    def first_hop(self, exchange: Exchange) -> Exchange:
        """Return the request whose redirects led to this exchange, or the exchange itself."""
        first = exchange
        redirect = self.redirect_to(first)
        while redirect:
            first = redirect
            redirect = self.redirect_to(first)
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
