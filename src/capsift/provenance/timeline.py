"""The order in which things became known. File order is no guide: exporters shuffle it."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.model import SIDES, Exchange, Side
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

# Recorders stamp starts and durations by different clocks, so a reply can seem to come just after its first use.
_CLOCK_SLACK_S = 0.03
# A reply that is held back this long may be waiting to echo the next request, so it gets no such benefit.
_LONG_POLL_S, _ROUNDING_S = 1, 0.002


class Moment(NamedTuple):
    """Sorts in time order."""

    time: float
    exchange: int
    turn: int
    """0 for the request, 1 for the response, then the WebSocket messages."""


def moment(store: ExchangeStore, exchange: Exchange, side: Side, message: int | None = None) -> Moment:
    start = _start_of_neighbour(store, exchange.index) if exchange.started is None else exchange.started
    if message is None and side == "request":
        return Moment(start, exchange.index, 0)
    waited = exchange.first_byte_ms / 1000
    answered = start + (max(waited - _CLOCK_SLACK_S, 0) if waited < _LONG_POLL_S else waited - _ROUNDING_S)
    if message is None:
        return Moment(answered, exchange.index, 1)
    sent = exchange.messages[message].time
    time = answered if sent is None else max(answered, sent - _slack_of(exchange, message))
    return Moment(time, exchange.index, 2 + message)


def in_time_order(store: ExchangeStore) -> Iterator[tuple[Moment, Side, Exchange]]:
    """Every request and response head, as they happened."""
    moments = sorted(moment(store, exchange, side) for exchange in store.heads() for side in SIDES)
    for when, exchange in zip(moments, store.heads(when.exchange for when in moments), strict=True):
        yield when, SIDES[when.turn], exchange


def _slack_of(exchange: Exchange, number: int) -> float:
    """A received message moves earlier, but never before the message that the client sent last."""
    message = exchange.messages[number]
    if message.side == "request" or message.time is None:
        return 0
    earlier = (exchange.messages[n] for n in range(number - 1, max(number - 50, -1), -1))
    asked = next((other.time for other in earlier if other.side == "request"), None)
    return _CLOCK_SLACK_S if asked is None else max(min(_CLOCK_SLACK_S, message.time - asked), 0)


def _start_of_neighbour(store: ExchangeStore, index: int) -> float:
    """An entry without a time keeps its place in the file."""
    if not store.has_times:
        return 0
    return lookups.last_start_before(store, index) or 0
