"""Requests that only one of two captures has."""

from collections.abc import Iterator

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.http.failure_classifier import Failure
from capsift.checks.http.request_outcomes import Outcomes
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.store.request_summaries import RequestSummary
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

    The severity becomes high for a real failure of a page or an API call. It stays as it is for a cancelled request,
    and becomes low for any other failure.
    """
    first = failed[0]
    finding.summary = f"{finding.summary.removesuffix('.')}, failing with {first.outcome}."
    is_real = any(outcomes.failures.get(row.idx) is Failure.REAL for row in failed)
    if is_real and first.is_page_or_api_call:
        finding.severity = "high"
    elif outcomes.failures.get(first.idx) is not Failure.CANCELLED:
        finding.severity = "low"
