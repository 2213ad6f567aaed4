"""Finds long polls: requests that a server is meant to hold until it has news, so that their wait is no fault."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from capsift.model import Exchange

_HELD_MS = 1000
_RENEWAL_S = 0.5
_NO_NEWS_STATUSES = (204, 304)
# Such as `timeout=30` in a query, or `wait=10` in a Prefer header.
_ASKS_TO_WAIT = re.compile(r"(?i)(?:^|[&; _-])(?:wait|timeout|block)\w*=\d")
# A word of a path or a query that suggests waiting for news, as in `/longpoll` or `?watch=1`.
_POLLING_WORD = re.compile(
    r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"  # the start of a word, as in getUpdates, but not in apollo or exchanges
    r"(?i:(?:long)?poll|watch|subscribe|comet|listen|events|updates|notifications|changes)|(?i:/wait)"
)


class _Moment(NamedTuple):
    """The start or the end of a request."""

    time: float
    is_start: bool


def long_poll_indexes(exchanges: Iterable[Exchange]) -> set[int]:
    """Return the indexes of all requests to each endpoint that is used for long polling. No bodies are needed."""
    by_endpoint = defaultdict(list)
    for exchange in exchanges:
        if exchange.started is not None:
            by_endpoint[exchange.method, exchange.url.partition("?")[0]].append(exchange)
    indexes: set[int] = set()
    for requests in by_endpoint.values():
        if _is_polled(requests):
            indexes.update(request.index for request in requests)
    return indexes


def _is_polled(requests: list[Exchange]) -> bool:
    """Return whether one endpoint's requests show at least two signs of long polling.

    One sign is not enough, since an endpoint that is merely slow may show it.
    """
    held = [request for request in requests if _was_held(request)]
    if not held:
        return False
    asks_to_wait = any(_asks_to_wait(request) for request in held)
    has_polling_name = bool(_POLLING_WORD.search(held[0].target.target))
    ends_without_news = held[0].method == "GET" and any(request.status in _NO_NEWS_STATUSES for request in held)
    signs = [_is_renewed_at_once(held, requests), asks_to_wait, has_polling_name, ends_without_news]
    return signs.count(True) >= 2


def _was_held(exchange: Exchange) -> bool:
    """Return whether the server waited for a while, and then answered without an error."""
    return exchange.first_byte_ms >= _HELD_MS and 0 < (exchange.status or 0) < 400


def _asks_to_wait(exchange: Exchange) -> bool:
    return bool(_ASKS_TO_WAIT.search(exchange.target.query) or _ASKS_TO_WAIT.search(exchange.request.header("prefer")))


def _is_renewed_at_once(held: list[Exchange], requests: list[Exchange]) -> bool:
    """Return whether a new request followed the answer to at least half of the held ones."""
    starts = [_Moment(request.started or 0, is_start=True) for request in requests]
    ends = [_Moment(_end_time(request), is_start=False) for request in held]
    moments = sorted(starts + ends, key=lambda moment: (moment.time, moment.is_start))  # at equal times, ends first
    renewals = sum(_is_renewal(moment, following) for moment, following in pairwise(moments))
    return renewals >= len(held) / 2


def _end_time(request: Exchange) -> float:
    return (request.started or 0) + (request.duration_ms or 0) / 1000


def _is_renewal(moment: _Moment, following: _Moment) -> bool:
    return not moment.is_start and following.is_start and following.time - moment.time <= _RENEWAL_S
