"""Totals and percentiles over the requests of a capture."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from capsift.model import iso_time

from .filters import RequestFilter
from .reader import ExchangeStore

Grouping = Literal["host", "status", "type", "class", "method", "protocol", "endpoint", "path", "time"]

_ENDPOINT = "method, host, template, operation"
_KEYS: dict[Grouping, str] = {
    "host": "host",
    "status": "status",
    "type": "mime",
    "class": "resource_class",
    "method": "method",
    "protocol": "http_version",
    "endpoint": _ENDPOINT,
    "path": "template",
}
_INTERVALS_S = (0.1, 1, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400)


class Group(NamedTuple):
    key: tuple[Any, ...]
    requests: int
    errors: int
    response_bytes: int
    p50_ms: float | None
    p95_ms: float | None
    max_ms: float | None
    first_index: int

    @property
    def label(self) -> Any:
        if len(self.key) == 1:
            return self.key[0]
        method, host, template, operation = self.key
        return f"{method} {host}{template} {'' if template.endswith(operation) else operation}".strip()


def percentile(ordered: Sequence[float], share: float) -> float | None:
    """By nearest rank, so that it is always a value that was measured."""
    return round(ordered[max(math.ceil(share * len(ordered)) - 1, 0)], 1) if ordered else None


def interval_for(span_s: float, buckets: int = 40) -> float:
    return next((interval for interval in _INTERVALS_S if span_s / interval <= buckets), math.ceil(span_s / buckets))


def groups(store: ExchangeStore, by: Grouping, wanted: RequestFilter, interval_s: float = 0) -> list[Group]:
    """Time buckets in order, keyed by seconds from the first request; other groups with the busiest first."""
    condition, parameters = wanted.sql(store)
    if by == "time":
        first, last = store.rows("SELECT coalesce(min(started), 0), coalesce(max(started), 0) FROM exchanges")[0]
        interval = float(interval_s or interval_for(last - first))
        key = f"round(CAST((started - {first!r}) / {interval!r} AS INTEGER) * {interval!r}, 3)"
    else:
        key = _KEYS[by]
    members: dict[tuple[Any, ...], list[Any]] = defaultdict(list)
    query = f"SELECT idx, failed, response_bytes, duration_ms, {key} FROM exchanges WHERE {condition}"
    for row in store.db.execute(query, parameters):
        members[row[4:]].append(row)
    found = [_group(key, rows) for key, rows in members.items()]
    if by == "time":
        return sorted(found, key=lambda group: math.inf if group.key[0] is None else group.key[0])
    return sorted(found, key=lambda group: (-group.requests, group.first_index))


def _group(key: tuple[Any, ...], rows: list[Any]) -> Group:
    indexes, failures, sizes, durations, *_ = zip(*rows, strict=True)
    ordered = sorted([duration for duration in durations if duration is not None])
    latencies = percentile(ordered, 0.5), percentile(ordered, 0.95), percentile(ordered, 1)
    return Group(key, len(rows), sum(failures), sum(sizes), *latencies, min(indexes))


def totals(store: ExchangeStore, wanted: RequestFilter) -> dict[str, Any]:
    condition, parameters = wanted.sql(store)
    count, errors, sent, received, first, last = store.rows(
        "SELECT count(*), total(failed), total(request_bytes), total(response_bytes), min(started), "
        f"max(started + coalesce(duration_ms, 0) / 1000) FROM exchanges WHERE {condition}",
        parameters,
    )[0]
    query = f"SELECT duration_ms FROM exchanges WHERE duration_ms IS NOT NULL AND {condition}"
    durations = sorted([duration for (duration,) in store.rows(query, parameters)])
    return {
        "requests": count,
        "errors": int(errors),
        "request_bytes": int(sent),
        "response_bytes": int(received),
        "started": iso_time(first),
        "span_s": None if first is None else round(last - first, 3),
        "p50_ms": percentile(durations, 0.5),
        "p95_ms": percentile(durations, 0.95),
        "max_ms": percentile(durations, 1),
    }


def overview(store: ExchangeStore) -> dict[str, Any]:
    hosts, statuses, classes = (
        Counter(dict(store.rows(f"SELECT {key}, count(*) FROM exchanges GROUP BY 1")))
        for key in ("host", "coalesce(status, 'none')", "resource_class")
    )
    summary = totals(store, RequestFilter())
    sockets = store.rows("SELECT idx FROM exchanges WHERE messages LIMIT 1")
    calls = ["diagnose", "list_endpoints", "token_map" if store.secrets() else ""]
    return {
        "format": store.facts.format,
        "producer": store.facts.producer,
        **summary,
        "host_count": len(hosts),
        "hosts": dict(hosts.most_common(8)),
        "statuses": {str(status): count for status, count in statuses.most_common(12)},
        "classes": dict(classes.most_common()),
        "next": [*filter(None, calls), *(f"get_websocket_messages(index={index})" for (index,) in sockets)],
    }
