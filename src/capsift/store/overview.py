"""The totals and counts that summarise a capture's HTTP requests."""

from collections import Counter
from dataclasses import dataclass

from . import lookups
from .filters import RequestFilter
from .reader import ExchangeStore
from .statistics import RequestTotals, totals


@dataclass(frozen=True)
class HttpOverview:
    format: str
    """Such as `har` or `live`."""
    producer: str
    """The program that recorded the capture, if it says."""
    totals: RequestTotals
    hosts: Counter[str]
    """How many requests went to each host."""
    statuses: Counter[str]
    """How many responses have each status code. `none` counts the requests without a response."""
    classes: Counter[str]
    """How many requests are of each resource class."""
    next_calls: list[str]
    """The tools that are worth calling next."""


def overview(store: ExchangeStore) -> HttpOverview:
    return HttpOverview(
        format=store.facts.format,
        producer=store.facts.producer,
        totals=totals(store, RequestFilter()),
        hosts=_count_by(store, "host"),
        statuses=_count_by(store, "coalesce(status, 'none')"),
        classes=_count_by(store, "resource_class"),
        next_calls=_next_calls(store),
    )


def _count_by(store: ExchangeStore, expression: str) -> Counter[str]:
    rows = store._rows(f"SELECT {expression} AS label, count(*) FROM exchanges GROUP BY label")
    return Counter({str(key): count for key, count in rows})


def _next_calls(store: ExchangeStore) -> list[str]:
    calls = ["diagnose", "list_endpoints"]
    if store._value("SELECT 1 FROM secrets LIMIT 1"):
        calls.append("token_map")
    for index in lookups.with_websocket_messages(store, count=1):
        calls.append(f"get_websocket_messages(index={index})")
    return calls
