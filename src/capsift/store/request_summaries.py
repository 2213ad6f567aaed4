"""Reads a short summary of each request, without its headers and bodies, in time order."""

from typing import NamedTuple

from capsift.wording import quoted

from .endpoint_names import endpoint_name
from .reader import ExchangeStore


class RequestSummary(NamedTuple):
    idx: int
    started: float | None
    method: str
    url: str
    host: str
    path: str
    template: str
    operation: str
    status: int | None
    failed: bool
    mime: str
    resource_class: str
    duration_ms: float | None

    @property
    def endpoint(self) -> str:
        """The endpoint's name, quoted for a sentence."""
        return quoted(endpoint_name(self.method, self.host, self.template, self.operation))

    @property
    def is_api(self) -> bool:
        return self.resource_class == "api_candidate"

    @property
    def is_page_or_api_call(self) -> bool:
        """Whether it is an API call or a page, and not an asset of one."""
        return self.resource_class in ("api_candidate", "document")

    @property
    def ended(self) -> float:
        """When it ended. A start or a duration that the capture lacks counts as 0."""
        return (self.started or 0) + (self.duration_ms or 0) / 1000

    @property
    def outcome(self) -> str:
        """How the request ended, for a sentence: `404`, `no response` or `200 and an error`."""
        if not self.status:
            return "no response"
        if self.failed and self.status < 400:
            return f"{self.status} and an error"
        return str(self.status)


def summaries_by_time(store: ExchangeStore) -> list[RequestSummary]:
    """Return the requests that have a host, in time order where the capture has times."""
    columns = ", ".join(RequestSummary._fields)
    query = f"SELECT {columns} FROM exchanges WHERE host != '' ORDER BY started IS NULL, started, idx"
    return list(map(RequestSummary._make, store._db.execute(query)))
