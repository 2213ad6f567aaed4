"""Decides whether the server or the client made a traced value."""

import math
from functools import cache
from operator import attrgetter

from msgspec import structs

from capsift.store import lookups
from capsift.store.reader import ExchangeStore

from . import open_stream_order
from .message_order import Moment, moment
from .occurrences import Maker, Occurrence, Trace, first_use


class LostResponses:
    """The responses that were not captured whole. A capture may have thousands, so each one's moment is cached."""

    def __init__(self, store: ExchangeStore) -> None:
        self._store = store
        self._moments: dict[int, Moment] = {}

    def before(self, when: Moment) -> list[int]:
        """Return the indexes of the lost responses that came before this moment."""
        indexes = lookups.unreadable_responses(self._store, when.time)
        without_moment = [index for index in indexes if index not in self._moments]
        for exchange in self._store.heads(without_moment):
            self._moments[exchange.index] = moment(self._store, exchange, "response")
        return [index for index in indexes if self._moments[index] < when]


def decide_maker(store: ExchangeStore, trace: Trace, lost_responses: LostResponses) -> None:
    """Set the trace's `maker`, `uncaptured_responses` and `open_stream`.

    The maker is the side that sent the value first. It is unknown if the order is in doubt, or if a request has the
    value first but a lost response came before that request.
    """
    inferred_maker = _infer_from_open_streams(store, trace)  # first, since it may change which occurrence is the origin
    origin = trace.origin
    if origin is None:
        return
    if origin.side == "request":
        trace.uncaptured_responses = lost_responses.before(origin.moment)
    if inferred_maker == "unknown" or trace.uncaptured_responses or _is_order_unknown(store, trace, origin):
        trace.maker = "unknown"
    else:
        trace.maker = "server" if origin.side == "response" else "client"


def _infer_from_open_streams(store: ExchangeStore, trace: Trace) -> Maker | None:
    """Return who likely made the value, if before its first use it was only in streams that were still arriving.

    A use is a request that sends the value. A streamed response that began before the use may have delivered the value
    only after it, as an echo. So this function also sets `trace.open_stream` and, if the maker is the client, moves the
    streams' occurrences to just after the use. It returns None if the value has no use, did not occur before its first
    use, or occurred earlier outside such streams.
    """
    use = first_use(trace.occurrences)
    if use is None:
        return None
    earlier = trace.before(use.moment)
    if not earlier:
        return None
    head = cache(store.head)
    for occurrence in earlier:
        if not open_stream_order.is_still_arriving(head(occurrence.index), occurrence.field, use.moment.time):
            return None

    first_in_stream = earlier[0]
    trace.open_stream = first_in_stream.index
    maker = open_stream_order.likely_maker(first_in_stream.field, use.field, head(use.index))
    if maker == "client":
        _move_after(trace, use.moment)
    return maker


def _move_after(trace: Trace, use: Moment) -> None:
    """Reorder the trace so that the value's occurrences before this use come just after the use. Digests stay."""
    just_after = math.nextafter(use.time, math.inf)
    for position, occurrence in enumerate(trace.occurrences):
        if occurrence.moment < use and not occurrence.is_digest:
            later = occurrence.moment._replace(time=just_after)
            trace.occurrences[position] = structs.replace(occurrence, moment=later)
    trace.occurrences.sort(key=attrgetter("moment"))


def _is_order_unknown(store: ExchangeStore, trace: Trace, origin: Occurrence) -> bool:
    """Return whether both ends of a WebSocket sent the value, and the source has no times to say who was first."""
    number = origin.moment.message_number
    if number is None or store.head(origin.index).messages[number].time is not None:
        return False
    return any(other.index == origin.index and other.side != origin.side for other in trace.occurrences)
