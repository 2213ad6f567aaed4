"""Requests that answer differently or more slowly in the second capture, or that only one capture has."""

from collections.abc import Iterator
from http import HTTPStatus
from statistics import median

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.marks import OwnText
from capsift.store.summaries import RequestSummary
from capsift.wording import counted

from .alignment import Alignment, Pair, pair_finding

SLOWER_BY_FACTOR = 2
SLOWER_BY_MS = 250


@check(DIFF_CHECKS, "status", order=10, kinds=["newly_failing", "fixed", "status_changed"])
def changed_statuses(alignment: Alignment) -> Iterator[Finding]:
    changed = [pair for pair in alignment.pairs if _comparable_outcome(pair.old) != _comparable_outcome(pair.new)]
    by_change = grouped(changed, lambda pair: (pair.new.endpoint, pair.old.outcome, pair.new.outcome))
    for pairs in by_change.values():
        old, new = pairs[0]
        summary = f"{new.endpoint} answered {old.outcome} and now answers {new.outcome}."
        if new.failed and not old.failed:
            severity: Severity = "high" if new.matters else "medium"
            yield pair_finding("newly_failing", severity, summary, pairs)
        elif old.failed and not new.failed:
            yield pair_finding("fixed", "info", summary, pairs)
        else:
            yield pair_finding("status_changed", "low", summary, pairs)


def _comparable_outcome(row: RequestSummary) -> str:
    """Return the request's outcome for comparison.

    Not Modified counts as OK, since it depends only on the client's cache.
    """
    if row.status == HTTPStatus.NOT_MODIFIED:
        return "200"
    return row.outcome


@check(DIFF_CHECKS, "speed", order=30, kinds=["slower"])
def slower_endpoints(alignment: Alignment) -> Iterator[Finding]:
    for endpoint, pairs in alignment.pairs_by_endpoint().items():
        timed = [pair for pair in pairs if _is_timed(pair)]
        if not timed:
            continue
        old_ms = median(pair.old.duration_ms or 0 for pair in timed)
        new_ms = median(pair.new.duration_ms or 0 for pair in timed)
        if new_ms >= old_ms * SLOWER_BY_FACTOR and new_ms - old_ms >= SLOWER_BY_MS:
            severity: Severity = "medium" if timed[0].new.matters else "low"
            summary = f"{endpoint} took {old_ms:.0f} ms and now takes {new_ms:.0f} ms."
            yield pair_finding("slower", severity, summary, timed)


def _is_timed(pair: Pair) -> bool:
    """Return whether both requests have a duration that measures speed, which a WebSocket's does not."""
    return all(row.duration_ms is not None and row.status != HTTPStatus.SWITCHING_PROTOCOLS for row in pair)


@check(DIFF_CHECKS, "presence", order=40, kinds=["gone", "new"])
def unpaired_requests(alignment: Alignment) -> Iterator[Finding]:
    paired_endpoints = {pair.new.endpoint for pair in alignment.pairs}
    for rows in grouped(alignment.gone, lambda row: (row.endpoint, row.failed)).values():
        yield _unpaired_finding("gone", "first", rows, paired_endpoints)
    for rows in grouped(alignment.new, lambda row: (row.endpoint, row.failed)).values():
        yield _unpaired_finding("new", "second", rows, paired_endpoints)


def _unpaired_finding(kind: str, capture: str, rows: list[RequestSummary], paired_endpoints: set[str]) -> Finding:
    """Return the finding for requests that only one capture has.

    `rows` go to one endpoint. `capture` is "first" or "second".
    """
    first = rows[0]
    severity: Severity = "info"
    if first.endpoint in paired_endpoints:
        requests = counted(len(rows), "more [request|requests]")
    else:
        requests = counted(len(rows), "[request|requests]")
        if first.matters:
            severity = "low"
    summary = f"Only the {capture} capture has {requests} to {first.endpoint}"
    if kind == "new" and first.failed:
        severity = "high" if first.matters else "low"
        summary += f", failing with {first.outcome}"
    evidence = requests_as_evidence([row.idx for row in rows], capture=OwnText(capture))
    return Finding(kind, severity, "confirmed", f"{summary}.", evidence)
