"""Builds the finding of an HTTP check from the requests that show it."""

from typing import Any

from capsift.checks.evidence import requests_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.store.request_summaries import RequestSummary


def request_finding(
    kind: str,
    severity: Severity,
    summary: str,
    rows: list[RequestSummary],
    *,
    confidence: Confidence = "confirmed",
    call: str = "",
    **numbers: Any,
) -> Finding:
    """Return a finding that cites these requests and has the time of the first."""
    evidence = requests_as_evidence([row.idx for row in rows], call, **numbers)
    return Finding(kind, severity, confidence, summary, evidence, time=rows[0].started)


def trace_call(row: RequestSummary) -> str:
    """Return the tool call that shows where each of the request's values came from."""
    return f"trace_request(index={row.idx})"
