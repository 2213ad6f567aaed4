"""Totals and percentiles over the requests of a capture."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from capsift.wording import iso_time

from .endpoint_names import endpoint_name
from .filters import Condition, RequestFilter
from .operations import Operations, operations_of
from .reader import ExchangeStore

Grouping = Literal["host", "status", "type", "class", "method", "protocol", "endpoint", "path", "time"]

_KEY_COLUMNS: dict[Grouping, str] = {
    "host": "host",
    "status": "status",
    "type": "mime",
    "class": "resource_class",
    "method": "method",
    "protocol": "http_version",
    "endpoint": "method, host, template, operation",
    "path": "template",
}
_TOTALS = """
    SELECT count(*) AS requests,
        total(failed) AS errors,
        total(request_bytes) AS sent,
        total(response_bytes) AS received,
        min(started) AS first_start,
        max(started + coalesce(duration_ms, 0) / 1000) AS last_end
    FROM exchanges
"""
_ROUND_INTERVALS_S = (0.1, 1, 5, 10, 30, 60, 300, 900, 3600, 21600, 86400)
_TIME_SLACK_S = 5e-7
"""Keeps a request that starts exactly on a bucket's boundary in that bucket. As a float, its time may fall short."""

_Measures = tuple[int, int, int, float | None]
"""A request's index, failure flag, response size and duration."""


class Group(NamedTuple):
    """The requests that have one host, status, endpoint or the like in common."""

    key: tuple[Any, ...]
    """What they have in common. For an endpoint: the method, host, path template and operation."""
    requests: int
    errors: int
    response_bytes: int
    p50_ms: float | None
    p95_ms: float | None
    max_ms: float | None
    first_index: int

    @property
    def label(self) -> Any:
        """The key as one value: the host, the status or the like, or the endpoint's name."""
        if len(self.key) == 1:
            return self.key[0]
        method, host, template, operation = self.key
        return endpoint_name(method, host, template, operation).strip()


class RequestTotals(NamedTuple):
    requests: int
    errors: int
    request_bytes: int
    response_bytes: int
    started: str | None
    """When the first request started, in ISO 8601. None if the capture has no times."""
    span_s: float | None
    """From the first start to the last end."""
    p50_ms: float | None
    p95_ms: float | None
    max_ms: float | None


def percentile(ordered: Sequence[float], share: float) -> float | None:
    """Return the percentile by nearest rank, so that it is always a value that was measured. None without values."""
    if not ordered:
        return None
    rank = max(math.ceil(share * len(ordered)), 1)
    return round(ordered[rank - 1], 1)


def interval_for(span_s: float, buckets: int = 40) -> float:
    """Return the shortest round interval that divides the span into no more than this many buckets."""
    for interval in _ROUND_INTERVALS_S:
        if span_s / interval < buckets:  # not equal, since the span's last moment would then start one more
            return interval
    return math.floor(span_s / buckets) + 1


def groups(store: ExchangeStore, by: Grouping, wanted: RequestFilter, interval_s: float = 0) -> list[Group]:
    """Group the requests that pass the filter, and return the groups with the busiest first.

    Groups by time come in time order instead, and are keyed by the seconds since the first request.
    """
    condition = Condition(store, wanted)
    key_columns = _time_bucket(store, interval_s) if by == "time" else _KEY_COLUMNS[by]
    operations = operations_of(store) if by == "endpoint" else {}
    measures_by_key = _measures_by_key(store, condition, key_columns, operations)
    unsorted = [_group(key, measures) for key, measures in measures_by_key.items()]
    if by == "time":
        return sorted(unsorted, key=_bucket_start)
    return sorted(unsorted, key=lambda group: (-group.requests, group.first_index))


def _measures_by_key(
    store: ExchangeStore, condition: Condition, key_columns: str, operations: Operations
) -> dict[tuple[Any, ...], list[_Measures]]:
    """Return the measures of the requests that meet the condition, by the values of the key columns.

    `operations` is empty unless the keys are endpoints. An endpoint's key ends with the column `operation`, which is
    blank for a request such as `index.php?route=/users/add`, whose operation is chosen by a parameter. So the name that
    `operations` has for a request's index replaces that column.
    """
    query = f"SELECT idx, failed, response_bytes, duration_ms, {key_columns} FROM exchanges WHERE {condition.sql}"
    measures_by_key = defaultdict(list)
    for index, failed, response_bytes, duration_ms, *key in store._db.execute(query, condition.parameters):
        if index in operations:
            method, host, template, _ = key
            key = [method, host, template, operations[index].name]
        measures_by_key[tuple(key)].append((index, failed, response_bytes, duration_ms))
    return measures_by_key


def _time_bucket(store: ExchangeStore, interval_s: float) -> str:
    """Return an expression for the start of a request's time bucket, in seconds from the first request."""
    ((first, last),) = store._rows("SELECT coalesce(min(started), 0), coalesce(max(started), 0) FROM exchanges")
    interval = float(interval_s or interval_for(last - first))
    bucket_number = f"CAST((started - {first!r} + {_TIME_SLACK_S!r}) / {interval!r} AS INTEGER)"
    return f"round({bucket_number} * {interval!r}, 3)"


def _bucket_start(group: Group) -> float:
    """Return the sort key of a time bucket. The requests without a time come last."""
    if group.label is None:
        return math.inf
    return float(group.label)


def _group(key: tuple[Any, ...], measures: list[_Measures]) -> Group:
    indexes, failures, sizes, durations = zip(*measures, strict=True)
    ordered = sorted([duration for duration in durations if duration is not None])
    return Group(
        key,
        requests=len(measures),
        errors=sum(failures),
        response_bytes=sum(sizes),
        p50_ms=percentile(ordered, 0.5),
        p95_ms=percentile(ordered, 0.95),
        max_ms=percentile(ordered, 1),
        first_index=min(indexes),
    )


def totals(store: ExchangeStore, wanted: RequestFilter) -> RequestTotals:
    condition = Condition(store, wanted)
    query = f"{_TOTALS} WHERE {condition.sql}"
    count, errors, sent, received, first_start, last_end = store._rows(query, condition.parameters)[0]
    durations = _sorted_durations(store, condition)
    return RequestTotals(
        requests=count,
        errors=int(errors),
        request_bytes=int(sent),
        response_bytes=int(received),
        started=iso_time(first_start),
        span_s=None if first_start is None else round(last_end - first_start, 3),
        p50_ms=percentile(durations, 0.5),
        p95_ms=percentile(durations, 0.95),
        max_ms=percentile(durations, 1),
    )


def _sorted_durations(store: ExchangeStore, condition: Condition) -> list[float]:
    query = f"SELECT duration_ms FROM exchanges WHERE duration_ms IS NOT NULL AND {condition.sql}"
    return sorted([duration for (duration,) in store._rows(query, condition.parameters)])
