"""Finds the N+1 pattern: one endpoint called for many ids in a burst, where a single call for a list would do."""

from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.store.request_summaries import RequestSummary

from .context import HttpContext
from .request_findings import request_finding
from .request_timeline import bursts, start_of

_BURST_GAP_S = 1
_MANY_IDS = 6
_VERY_MANY_IDS = 20


@check(HTTP_CHECKS, "n_plus_one", order=160, kinds=["n_plus_one"])
def n_plus_one(traffic: HttpContext) -> Iterator[Finding]:
    traffic.require_times()
    fetches = [row for row in traffic.rows if _fetches_by_id(row)]
    for (endpoint, _), rows in grouped(fetches, lambda row: (row.endpoint, traffic.client_of(row))).items():
        burst = max(bursts(rows, _BURST_GAP_S), key=_count_ids, default=[])
        ids = _count_ids(burst)
        if ids >= _MANY_IDS:
            severity: Severity = "medium" if ids >= _VERY_MANY_IDS else "low"
            summary = f"{endpoint} was called for {ids} ids in a burst; one call for a list would do."
            total_s = max(row.ended for row in burst) - start_of(burst[0])
            yield request_finding("n_plus_one", severity, summary, burst, confidence="likely", ids=ids, total_s=total_s)


def _fetches_by_id(row: RequestSummary) -> bool:
    # `template` is the path with its ids replaced, as in /users/{id}.
    return row.is_api and row.method == "GET" and "{id}" in row.template and not row.failed


def _count_ids(rows: list[RequestSummary]) -> int:
    return len({row.path for row in rows})
