"""Finds where values appear in a capture.

One scan for literal anchors finds the few heads and bodies that may hold a value. Only those are walked, each once for
all the values.
"""

from collections.abc import Sequence
from operator import attrgetter

from capsift.store.reader import ExchangeStore

from .occurrences import Trace
from .search_target import Target
from .server_or_client import LostResponses, decide_maker
from .sliced_bodies import SlicedBodies
from .value_locator import Locator


def trace(store: ExchangeStore, values: Sequence[str]) -> list[Trace]:
    """Return a trace for each value. The capture is scanned once for all of them."""
    return Tracer(store, SlicedBodies()).trace(values)


class Tracer:
    """Traces values several times in one call, and keeps what it has read of the capture between them."""

    def __init__(self, store: ExchangeStore, bodies: SlicedBodies) -> None:
        self._store = store
        self._bodies = bodies
        self._lost_responses = LostResponses(store)

    def trace(self, values: Sequence[str]) -> list[Trace]:
        if not values:
            return []
        traces = [Trace(value, []) for value in values]
        locator = Locator(self._store, [Target(value) for value in values], self._bodies)
        for number, occurrence in locator.occurrences():
            traces[number].occurrences.append(occurrence)
        for value_trace in traces:
            value_trace.occurrences.sort(key=attrgetter("moment"))
            decide_maker(self._store, value_trace, self._lost_responses)
        return traces
