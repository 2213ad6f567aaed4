"""Requests that failed, alone or in a cascade."""

import re
from collections.abc import Iterator
from itertools import groupby

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct, grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.store.summaries import RequestSummary
from capsift.wording import quoted, times

from .context import REJECTED, HttpContext, bursts, request_finding, start_of
from .server_messages import server_message

_CANCELLED = re.compile(r"(?i)abort|cancel|blocked_by_client")
_ASSET_CLASSES = ("static_asset", "font", "media")
_AUTH_CHALLENGES = (*REJECTED, 407)
_MAX_OUTCOMES_SHOWN = 6
_CASCADE_GAP_S = 5
_MIN_FOLLOW_UP_FAILURES = 2


def _real_failures(traffic: HttpContext) -> list[RequestSummary]:
    """Return the failed requests, without cancelled ones, the favicon, and 429s, which have their own check."""
    failed = [row for row in traffic.rows if row.failed and row.status != 429]
    real = []
    for row, exchange in traffic.with_headers(failed):
        has_error_status = (row.status or 0) >= 400
        was_cancelled = not has_error_status and _CANCELLED.search(exchange.error)
        if not was_cancelled and not row.path.endswith("/favicon.ico"):
            real.append(row)
    return real


@check(HTTP_CHECKS, "failed_requests", order=110, kinds=["failed_requests"])
def failed_requests(traffic: HttpContext) -> Iterator[Finding]:
    position_by_index = {}
    last_success_by_endpoint = {}
    for position, row in enumerate(traffic.rows):
        position_by_index[row.idx] = position
        if row.status and not row.failed:
            last_success_by_endpoint[row.endpoint] = position
    for rows in grouped(_real_failures(traffic), _failure_group).values():
        last_failure = position_by_index[rows[-1].idx]
        recovered = last_success_by_endpoint.get(rows[0].endpoint, -1) > last_failure
        yield _failure_finding(traffic, rows, recovered)


def _failure_group(row: RequestSummary) -> tuple[str, int]:
    """Return the key that groups a failure with others.

    Failures are grouped by endpoint and status class, but all of a host's broken assets are one finding.
    """
    status_class = (row.status or 0) // 100
    if row.resource_class in _ASSET_CLASSES:
        return row.host, status_class
    return row.endpoint, status_class


def _failure_finding(traffic: HttpContext, rows: list[RequestSummary], recovered: bool) -> Finding:
    first = rows[0]
    subject = first.endpoint
    if any(row.endpoint != first.endpoint for row in rows):
        subject = f"Assets of {quoted(first.host)}"
    outcomes = distinct(row.outcome for row in rows)[:_MAX_OUTCOMES_SHOWN]
    summary = f"{subject} failed {times(len(rows))} with {', '.join(outcomes)}"
    message = server_message(traffic.store.get(first.idx))
    if message:
        summary += f": {quoted(message)}"
    if recovered:
        summary += "; a later call succeeded"
    severity = _severity(first, recovered)
    return request_finding("failed_requests", severity, f"{summary}.", rows, count=len(rows), status=first.status)


def _severity(first: RequestSummary, recovered: bool) -> Severity:
    if first.resource_class in _ASSET_CLASSES:
        return "low"
    if recovered and first.status in _AUTH_CHALLENGES:
        return "low"
    is_server_fault = not first.status or first.status >= 500
    if is_server_fault and not recovered and first.resource_class != "script":
        return "high"
    return "medium"


@check(HTTP_CHECKS, "failure_cascade", order=100, kinds=["failure_cascade"])
def cascades(traffic: HttpContext) -> Iterator[Finding]:
    """Report failures after which calls to other endpoints failed too, with no success between them."""
    for run in _runs_of_failures(traffic):
        first = run[0]
        follow_ups = [row for row in run[1:] if start_of(row) >= first.ended and row.endpoint != first.endpoint]
        if len(follow_ups) < _MIN_FOLLOW_UP_FAILURES:
            continue
        summary = f"{first.endpoint} failed first, with {first.outcome}"
        message = server_message(traffic.store.get(first.idx))
        if message:
            summary += f" ({quoted(message)})"
        summary += f"; the {len(run) - 1} calls after it all failed."
        yield request_finding("failure_cascade", "high", summary, run, confidence="likely")


def _runs_of_failures(traffic: HttpContext) -> Iterator[list[RequestSummary]]:
    """Yield each run of failed API calls and page loads that is not interrupted by a success or a pause."""
    failed_indexes = {row.idx for row in _real_failures(traffic)}
    calls = [row for row in traffic.rows if row.matters and row.method != "OPTIONS"]
    for has_failed, run in groupby(calls, lambda row: row.idx in failed_indexes):
        if has_failed:
            yield from bursts(list(run), _CASCADE_GAP_S)
