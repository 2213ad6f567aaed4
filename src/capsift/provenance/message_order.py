"""The order in which things became known. File order is no guide: exporters shuffle it."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.model import SIDES, Exchange, Side
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

ROUNDING_S = 0.002
"""How far the rounding of a start and a duration to milliseconds can move their sum."""

# Recorders stamp starts and durations by different clocks, so a reply can seem to come just after its first use.
_CLOCK_SLACK_S = 0.03
# A reply that is held back this long may be waiting to echo the next request, so the slack is not taken off its time.
_LONG_POLL_S = 1
# How many WebSocket messages are searched backwards for the last one that the client sent.
_RECENT_MESSAGES = 49

_REQUEST = 0
_RESPONSE = 1
_FIRST_MESSAGE = 2


class Moment(NamedTuple):
    """When a message counts as known. Moments compare by time, then by exchange, then by position."""

    time: float
    exchange: int
    position: int
    """Within the exchange: 0 for the request, 1 for the response, then the WebSocket messages."""

    @property
    def is_request(self) -> bool:
        return self.position == _REQUEST

    @property
    def message_number(self) -> int | None:
        """The number of the WebSocket message, if it is one."""
        if self.position < _FIRST_MESSAGE:
            return None
        return self.position - _FIRST_MESSAGE


def moment(store: ExchangeStore, exchange: Exchange, side: Side, message_number: int | None = None) -> Moment:
    """Return when the request, the response or one WebSocket message of an exchange counts as known.

    What the server sent counts as a little earlier than recorded. No WebSocket message comes before the response.
    """
    start = exchange.started
    if start is None:
        start = _start_of_neighbour(store, exchange.index)
    if message_number is None and side == "request":
        return Moment(start, exchange.index, _REQUEST)
    answered = start + _response_delay(exchange)
    if message_number is None:
        return Moment(answered, exchange.index, _RESPONSE)
    message_time = _message_time(exchange, message_number)
    known_at = answered if message_time is None else max(message_time, answered)
    return Moment(known_at, exchange.index, _FIRST_MESSAGE + message_number)


def in_time_order(store: ExchangeStore) -> Iterator[tuple[Moment, Side, Exchange]]:
    """Yield every request and response head, as they happened."""
    moments = []
    for exchange in store.heads():
        moments += [moment(store, exchange, side) for side in SIDES]
    moments.sort()
    exchanges = store.heads(when.exchange for when in moments)
    for when, exchange in zip(moments, exchanges, strict=True):
        yield when, "request" if when.is_request else "response", exchange


def _response_delay(exchange: Exchange) -> float:
    """Return the seconds from the start of the request until its response counts as known."""
    waited = exchange.first_byte_ms / 1000
    if waited >= _LONG_POLL_S:
        return waited - ROUNDING_S
    return max(waited - _CLOCK_SLACK_S, 0)


def _message_time(exchange: Exchange, number: int) -> float | None:
    """Return the time by which to order a WebSocket message.

    A received message counts as a little earlier, but never as before the message that the client sent last.
    """
    message = exchange.messages[number]
    if message.side == "request" or message.time is None:
        return message.time
    slack = _CLOCK_SLACK_S
    last_sent = _time_of_last_client_message(exchange, number)
    if last_sent is not None:
        since_last_sent = max(message.time - last_sent, 0)
        slack = min(slack, since_last_sent)
    return message.time - slack


def _time_of_last_client_message(exchange: Exchange, before: int) -> float | None:
    recent = exchange.messages[max(before - _RECENT_MESSAGES, 0) : before]
    for message in reversed(recent):
        if message.side == "request":
            return message.time
    return None


def _start_of_neighbour(store: ExchangeStore, index: int) -> float:
    """Return the previous start time for an entry that has none, so that it keeps its place in the file."""
    if not store.has_times:
        return 0
    return lookups.last_start_before(store, index) or 0
