"""Requests that only one of two captures has, and a flow that the second capture does not finish."""

from collections.abc import Iterator

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.http.request_outcomes import Failure, Outcomes
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.store import lookups
from capsift.store.request_summaries import RequestSummary
from capsift.store.resource_classes import SAFE_METHODS
from capsift.store.schema import Missing
from capsift.wording import counted

from .alignment import Alignment


@check(DIFF_CHECKS, "presence", order=40, kinds=["gone", "new"])
def unpaired_requests(alignment: Alignment) -> Iterator[Finding]:
    paired_endpoints = {row.endpoint for pair in alignment.pairs for row in pair}
    for rows in grouped(alignment.only_old, lambda row: (row.endpoint, row.failed)).values():
        yield _unpaired_finding("gone", "first", rows, paired_endpoints)
    for rows in grouped(alignment.only_new, lambda row: (row.endpoint, row.failed)).values():
        finding = _unpaired_finding("new", "second", rows, paired_endpoints)
        if rows[0].failed:
            _add_failure(finding, rows, alignment.new_outcomes)
        yield finding


def _unpaired_finding(kind: str, capture: str, rows: list[RequestSummary], paired_endpoints: set[str]) -> Finding:
    """Return the finding for unpaired requests to one endpoint. `capture` is "first" or "second"."""
    first = rows[0]
    severity: Severity = "info"
    if first.endpoint in paired_endpoints:
        requests = counted(len(rows), "more [request|requests]")
    else:
        requests = counted(len(rows), "[request|requests]")
        if first.is_page_or_api_call:
            severity = "low"
    summary = f"Only the {capture} capture has {requests} to {first.endpoint}."
    evidence = requests_as_evidence([row.idx for row in rows], capture=OwnText(capture))
    return Finding(kind, severity, "confirmed", summary, evidence)


def _add_failure(finding: Finding, failed: list[RequestSummary], outcomes: Outcomes) -> None:
    """Say in the finding that its requests failed, and grade it again.

    A real failure of a page or an API call is high. Any other is low, except that a cancellation keeps the severity.
    """
    first = failed[0]
    finding.summary = f"{finding.summary.removesuffix('.')}, failing with {first.outcome}."
    is_real = any(outcomes.failures.get(row.idx) is Failure.REAL for row in failed)
    if is_real and first.is_page_or_api_call:
        finding.severity = "high"
    elif outcomes.failures.get(first.idx) is not Failure.CANCELLED:
        finding.severity = "low"


@check(DIFF_CHECKS, "ending", order=35, kinds=["gone"])
def unfinished_flow(alignment: Alignment) -> Iterator[Finding]:
    """Report a second capture that stops early.

    It lacks at least half of the first's pages and API calls, among them a write, and has few new ones in their place.
    """
    shared_endpoints = {pair.old.endpoint for pair in alignment.pairs if pair.old.is_page_or_api_call}
    succeeded = [row for row in alignment.only_old if row.is_page_or_api_call and not row.failed]
    gone = [row for row in succeeded if row.endpoint not in shared_endpoints]
    gone_endpoints = {row.endpoint for row in gone}
    new_endpoints = {row.endpoint for row in alignment.only_new if row.is_page_or_api_call} - shared_endpoints
    writes = [row for row in gone if row.method not in SAFE_METHODS]
    lacks_half = len(gone_endpoints) >= max(len(shared_endpoints), 2)
    has_few_new = len(new_endpoints) + _count_unidentified(alignment) < len(gone_endpoints) / 2
    if writes and lacks_half and has_few_new:
        total = len(gone_endpoints) + len(shared_endpoints)
        summary = (
            f"The second capture stops early: it lacks {len(gone_endpoints)} of the "
            f"{total} pages and calls of the first, such as {writes[-1].endpoint}."
        )
        evidence = requests_as_evidence([row.idx for row in gone], capture=OwnText("first"))
        yield Finding("gone", "medium", "likely", summary, evidence)


def _count_unidentified(alignment: Alignment) -> int:
    """Return how many unpaired requests of the second capture lost their path, and so may be any of the first's.

    HTTP/2 sends a repeated path as a reference, which cannot be read if the connection began before the capture.
    """
    malformed = lookups.lacking(alignment.after, Missing.MALFORMED)
    return sum(row.idx in malformed and row.path in ("", "/") for row in alignment.only_new)
