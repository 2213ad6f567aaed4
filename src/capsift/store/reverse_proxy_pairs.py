"""Pairs the two copies of a request in a packet capture that has both sides of a reverse proxy.

The *outer* request goes from the client to the proxy, and the *inner* one from the proxy to the server. Many proxies
add no header that says so, as nginx does not by default.
"""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

from capsift.content.cookies import request_cookies
from capsift.content.host_names import is_loopback
from capsift.model import SIDES, Exchange

from . import lookups
from .reader import ExchangeStore

_HEADERS_PASSED_ON = ("user-agent", "authorization")
# Of the equal requests that wait for an answer at one time, only the latest are compared with a new one.
_MAX_WAITING = 20


class ProxiedRequests:
    def __init__(self, store: ExchangeStore, exchanges: list[Exchange]) -> None:
        self._store = store
        self._exchanges = exchanges

    def outer_by_inner(self) -> dict[int, int]:
        """Return the index of each inner request's outer one, in the order in which the inner ones were sent."""
        pairs = {}
        waiting_by_key: dict[Hashable, list[Exchange]] = defaultdict(list)
        for exchange in self._answered_in_order_sent():
            waiting = waiting_by_key[_unchanged_by_proxy(exchange)]
            waiting[:] = [earlier for earlier in waiting[-_MAX_WAITING:] if _is_open_at(earlier, exchange)]
            outer = self._take_outer(exchange, waiting)
            if outer:
                pairs[exchange.index] = outer.index
            waiting.append(exchange)
        return pairs

    def _answered_in_order_sent(self) -> list[Exchange]:
        answered = [exchange for exchange in self._exchanges if exchange.request_frames and exchange.response_frames]
        return sorted(answered, key=lambda exchange: exchange.request_frames[0])

    def _take_outer(self, inner: Exchange, waiting: list[Exchange]) -> Exchange | None:
        """Remove and return the first of the waiting requests that `inner` passes on, if there is one."""
        for position, earlier in enumerate(waiting):
            if self._passes_on(inner, earlier):
                return waiting.pop(position)
        return None

    def _passes_on(self, inner: Exchange, outer: Exchange) -> bool:
        """Return whether `inner` is a proxy's copy of `outer`. It must have got the same body in answer, and sooner."""
        is_answered_first = inner.response_frames[0] < outer.response_frames[0]
        if not is_answered_first or not _may_come_from_proxy(inner, outer) or not _is_rewritten(inner, outer):
            return False
        if any(inner.request.header(name) != outer.request.header(name) for name in _HEADERS_PASSED_ON):
            return False
        if request_cookies(inner.request) != request_cookies(outer.request):
            return False
        return all(ids.get(inner.index) == ids.get(outer.index) for ids in self._body_ids)

    @cached_property
    def _body_ids(self) -> list[dict[int, int]]:
        """For requests and for responses, the id of each body by its exchange's index. Equal bodies share an id."""
        return [lookups.body_ids(self._store, side) for side in SIDES]


def _unchanged_by_proxy(exchange: Exchange) -> Hashable:
    """Return what a proxy leaves as it is. It may change the host, and the start of the path."""
    last_segment_and_query = exchange.target.path.rpartition("/")[2], exchange.target.query
    return exchange.method, last_segment_and_query, exchange.status


def _is_open_at(earlier: Exchange, later: Exchange) -> bool:
    """Return whether `earlier` still waited for its answer when `later` was sent."""
    return earlier.response_frames[0] > later.request_frames[0]


def _may_come_from_proxy(inner: Exchange, outer: Exchange) -> bool:
    """Return whether the addresses allow that the server of `outer` sent `inner`."""
    if inner.client_address == outer.client_address:  # the same connection
        return False
    if inner.client_host == outer.server_address or is_loopback(inner.client_host):
        return True
    # A proxy between two networks has another address in each.
    return inner.client_host != outer.client_host and inner.server_address != outer.server_address


def _is_rewritten(inner: Exchange, outer: Exchange) -> bool:
    """Return whether the heads are laid out differently. A program that asks twice at once writes them alike."""
    inner_names = [name for name, _ in inner.request.headers]
    outer_names = [name for name, _ in outer.request.headers]
    return inner_names != outer_names or inner.http_version != outer.http_version
