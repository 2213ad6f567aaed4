"""Says which requests the recording proxy answered, changed or slowed, so that their server is not blamed for it."""

from collections import defaultdict
from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.grouping import distinct
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import Change
from capsift.store.request_summaries import RequestSummary
from capsift.wording import counted, listed, quoted

from .context import HttpContext
from .request_findings import request_finding

_MAX_LISTED = 4


@check(HTTP_CHECKS, "proxy_changes", order=900, kinds=["changed_by_proxy"])
def proxy_changes(traffic: HttpContext) -> Iterator[Finding]:
    rows_by_change: dict[Change, list[RequestSummary]] = defaultdict(list)
    for row in traffic.rows:
        for change in traffic.changes.get(row.idx, ()):
            rows_by_change[change].append(row)
    for change, rows in rows_by_change.items():
        yield request_finding("changed_by_proxy", "info", _summary(change, rows), rows, count=len(rows))


def _summary(change: Change, rows: list[RequestSummary]) -> str:
    requests = counted(len(rows), "[request|requests]")
    if change.sets_outcome:
        outcomes = listed(distinct(row.outcome for row in rows), most=_MAX_LISTED)
        return f"The proxy's {quoted(str(change))}, and not the server, decided how {requests} ended: {outcomes}."
    if change.is_throttling:
        return f"The proxy's {quoted(str(change))} slowed {requests}. Only the wait for the server is judged."
    return f"The proxy's {quoted(str(change))} applied to {requests}."


def mention_changes(findings: list[Finding], traffic: HttpContext) -> None:
    """Add to each other finding the rules that acted on the requests it cites, since they may be its cause."""
    for finding in findings:
        if finding.kind == "changed_by_proxy":
            continue
        names = []
        for index in finding.evidence.indexes:
            names += [quoted(str(change)) for change in traffic.changes.get(index, ())]
        if names:
            finding.summary += f" The proxy had a hand in this: {listed(distinct(names), most=_MAX_LISTED)}."
