"""A capture's requests in time order, with the client that sent each.

A "row" is a `RequestSummary`: the URL, status and timing of one exchange. A "head" is an `Exchange` without its bodies.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from capsift.checks.grouping import grouped
from capsift.content.field import Field
from capsift.content.host_names import site_of
from capsift.content.walk import descend, roots
from capsift.model import Exchange, Side
from capsift.provenance.exchange_history import History
from capsift.store.clients import Client
from capsift.store.operations import Operations, operations_at_failing_paths
from capsift.store.reader import ExchangeStore
from capsift.store.request_summaries import RequestSummary, summaries_by_time


class ClientAt(NamedTuple):
    """A client, and a site, host or endpoint that it called."""

    client: Client
    target: str


class Timeline:
    def __init__(self, store: ExchangeStore) -> None:
        self.store = store
        self.history = History(store)
        self.rows = summaries_by_time(store)
        self.by_index = {row.idx: row for row in self.rows}
        self.position_of = {row.idx: position for position, row in enumerate(self.rows)}
        """Each request's position in time order, by its index."""

    def heads(self, rows: Iterable[RequestSummary]) -> Iterator[Exchange]:
        return self.store.heads(row.idx for row in rows)

    def fields(self, row: RequestSummary, side: Side) -> list[Field]:
        """Return every field of the row's request or response, including nested ones."""
        exchange = self.store.with_content(self.store.head(row.idx), only=side)
        return [node.field for node in descend(roots(exchange, side))]

    def client_of(self, row: RequestSummary) -> Client:
        return self.history.clients.of(row.idx)

    def by_client(self, rows: Iterable[RequestSummary]) -> list[list[RequestSummary]]:
        """Return the rows of each client, in their order."""
        return list(grouped(rows, self.client_of).values())

    def client_at_site(self, row: RequestSummary) -> ClientAt:
        return ClientAt(self.client_of(row), site_of(row.host))

    def client_at_host(self, row: RequestSummary) -> ClientAt:
        return ClientAt(self.client_of(row), row.host)

    def client_at_endpoint(self, row: RequestSummary) -> ClientAt:
        return ClientAt(self.client_of(row), row.endpoint)

    def with_operation(self, row: RequestSummary) -> RequestSummary:
        """Return the row with its `operation` set, if a parameter such as `Action=ListUsers` selects one.

        The operation is then part of the row's `endpoint`. It is worked out only for paths with a failure.
        """
        operation = self._operations.get(row.idx)
        return row._replace(operation=operation.name) if operation else row

    @cached_property
    def _operations(self) -> Operations:
        return operations_at_failing_paths(self.store)


class LaterRequests:
    """Tells whether one of some chosen requests, such as the successful ones, came after a given request."""

    def __init__(
        self, timeline: Timeline, chosen: Iterable[RequestSummary], key: Callable[[RequestSummary], Hashable]
    ) -> None:
        """`chosen` is in time order. `key` gives what two requests must have in common, such as client and host."""
        self._position_of = timeline.position_of
        self._key = key
        self._last_by_key = {key(row): row for row in chosen}

    def any_after(self, row: RequestSummary) -> bool:
        """Return whether a chosen request with the row's key came after the row."""
        last = self._last_by_key.get(self._key(row))
        return last is not None and self._position_of[last.idx] > self._position_of[row.idx]


def has_succeeded(row: RequestSummary) -> bool:
    return bool(row.status) and not row.failed


def bursts(rows: list[RequestSummary], gap_s: float) -> Iterator[list[RequestSummary]]:
    """Split rows in time order into bursts, wherever no request is in flight for more than `gap_s` seconds.

    Rows without a start time are left out.
    """
    burst: list[RequestSummary] = []
    busy_until = 0.0
    for row in rows:
        if row.started is None:
            continue
        if burst and row.started > busy_until + gap_s:
            yield burst
            burst = []
        burst.append(row)
        busy_until = max(busy_until, row.ended)
    if burst:
        yield burst


def start_of(row: RequestSummary) -> float:
    """Return when the request started, or 0 if the capture does not say."""
    return row.started or 0
