"""The summary of each request, which is all that most questions need."""

from typing import NamedTuple

from capsift.wording import quoted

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
        """Quoted, for a sentence."""
        operation = "" if self.template.endswith(self.operation) else f" {self.operation}"
        return quoted(f"{self.method} {self.host}{self.template}{operation}")

    @property
    def is_api(self) -> bool:
        return self.resource_class == "api_candidate"

    @property
    def matters(self) -> bool:
        """An API call or a page, not what decorates it."""
        return self.resource_class in ("api_candidate", "document")

    @property
    def ended(self) -> float:
        """A start or a duration that the capture lacks counts as 0."""
        return (self.started or 0) + (self.duration_ms or 0) / 1000

    @property
    def outcome(self) -> str:
        if not self.status:
            return "no response"
        return f"{self.status} and an error" if self.failed and self.status < 400 else str(self.status)


def summaries_by_time(store: ExchangeStore) -> list[RequestSummary]:
    """In time order where the capture has times."""
    columns = ", ".join(RequestSummary._fields)
    query = f"SELECT {columns} FROM exchanges WHERE host != '' ORDER BY started IS NULL, started, idx"
    return list(map(RequestSummary._make, store.db.execute(query)))
