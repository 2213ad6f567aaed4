"""Reads the rows of the `exchanges` table as `RequestRow` objects."""

from collections.abc import Iterable, Iterator

import msgspec

from capsift import progress

from .reader import ExchangeStore
from .resource_classes import ResourceClass


class RequestRow(msgspec.Struct, frozen=True):
    """All that is known of a request without its headers and bodies."""

    index: int
    started: float | None
    """Seconds since the epoch."""
    method: str
    url: str
    host: str
    path: str
    template: str
    """The path with `{id}` in place of each identifier."""
    operation: str
    """The GraphQL operation or RPC method, if there is one."""
    status: int | None
    """None where no response was seen."""
    mime: str
    """The response's media type."""
    http_version: str
    resource_class: ResourceClass
    priority: int
    """From 0 to 120. Assets are 5, pages 40, and API calls 20 or more."""
    duration_ms: float | None
    request_bytes: int
    response_bytes: int
    messages: int
    """How many WebSocket messages it has."""
    error: str
    """A failure that the status does not show, such as a reset or a GraphQL error."""

    @property
    def failed(self) -> bool:
        return bool(self.error) or (self.status or 0) >= 400


# `index` is a keyword of SQL, so that column is called `idx`.
_COLUMNS = ", ".join(RequestRow.__struct_fields__).replace("index", "idx")


def request_row(store: ExchangeStore, index: int) -> RequestRow:
    """Return the row of a request that the store holds."""
    (row,) = store._rows(f"SELECT {_COLUMNS} FROM exchanges WHERE idx = ?", (index,))
    return RequestRow(*row)


def request_rows(store: ExchangeStore, indexes: Iterable[int] | None = None) -> Iterator[RequestRow]:
    """Yield the rows of these requests, or of all in index order."""
    if indexes is None:
        for row in store._db.execute(f"SELECT {_COLUMNS} FROM exchanges ORDER BY idx"):
            progress.checkpoint()
            yield RequestRow(*row)
    else:
        for index in indexes:
            yield request_row(store, index)
