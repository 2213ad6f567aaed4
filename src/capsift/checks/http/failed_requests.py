"""Requests that failed, alone or in a cascade."""

from collections.abc import Iterator
from itertools import groupby

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct, grouped, split_by_ending
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.store.request_summaries import RequestSummary
from capsift.wording import counted, quoted, times

from .context import HttpContext
from .error_message_extraction import failure_message
from .failure_classifier import Failure
from .request_findings import request_finding
from .request_timeline import bursts, start_of

_ASSET_CLASSES = ("static_asset", "font", "media")
_MAX_OUTCOMES_SHOWN = 6
_CASCADE_GAP_S = 5
_MIN_FOLLOW_UP_FAILURES = 2


def _reported_failures(traffic: HttpContext) -> list[RequestSummary]:
    """Return the failed requests that are worth a finding here.

    A parameter that selects an operation, such as `Action=ListUsers`, is made part of each row's `endpoint`.
    """
    reported = []
    for index, failure in traffic.outcomes.failures.items():
        row = traffic.by_index[index]
        is_harmless = failure is Failure.CANCELLED or row.path.endswith("/favicon.ico")
        has_own_check = row.status == 429 or traffic.is_proxys_outcome(row)
        if not is_harmless and not has_own_check:
            reported.append(traffic.timeline.with_operation(row))
    return reported


@check(HTTP_CHECKS, "failed_requests", order=110, kinds=["failed_requests"])
def failed_requests(traffic: HttpContext) -> Iterator[Finding]:
    for alike in grouped(_reported_failures(traffic), _failure_group).values():
        # The clients whose last failure was followed by a success get one finding, and the other clients another.
        for rows in split_by_ending(alike, traffic.client_of, traffic.outcomes.recoveries.has_recovered):
            yield _failure_finding(traffic, rows)


def _failure_group(row: RequestSummary) -> tuple[str, int]:
    """Return the key that groups a failure with others.

    Failures are grouped by endpoint and status class, but all of a host's broken assets are one finding.
    """
    status_class = (row.status or 0) // 100
    if row.resource_class in _ASSET_CLASSES:
        return row.host, status_class
    return row.endpoint, status_class


def _failure_finding(traffic: HttpContext, rows: list[RequestSummary]) -> Finding:
    first, last = rows[0], rows[-1]
    summary = _what_failed(traffic, rows)
    if traffic.outcomes.recoveries.has_recovered(last):
        summary += "; a later call succeeded"
        recovered = True
    elif traffic.outcomes.recoveries.has_recovered_for_anyone(last):
        summary += "; another client's later call succeeded"
        # The server is well again, but a client that got no answer may still be cut off.
        recovered = bool(first.status)
    else:
        recovered = False
    is_real = any(traffic.outcomes.failures[row.idx] is Failure.REAL for row in rows)
    severity = _severity(first, recovered) if is_real else "low"
    return request_finding("failed_requests", severity, f"{summary}.", rows, count=len(rows), status=first.status)


def _what_failed(traffic: HttpContext, rows: list[RequestSummary]) -> str:
    """Return the start of a summary: what failed, how often and how, and the message of the first failure."""
    first = rows[0]
    is_one_endpoint = all(row.endpoint == first.endpoint for row in rows)
    subject = first.endpoint if is_one_endpoint else f"Assets of {quoted(first.host)}"
    outcomes = distinct(row.outcome for row in rows)[:_MAX_OUTCOMES_SHOWN]
    summary = f"{subject} failed {times(len(rows))}{traffic.for_clients(rows)} with {', '.join(outcomes)}"
    message = failure_message(traffic.store, first.idx)
    if message:
        summary += f": {quoted(message)}"
    return summary


def _severity(first: RequestSummary, recovered: bool) -> Severity:
    if first.resource_class in _ASSET_CLASSES:
        return "low"
    is_server_fault = not first.status or first.status >= 500
    if is_server_fault and not recovered and first.resource_class != "script":
        return "high"
    return "medium"


@check(HTTP_CHECKS, "failure_cascade", order=100, kinds=["failure_cascade"])
def cascades(traffic: HttpContext) -> Iterator[Finding]:
    """Report failures after which the client's calls to other endpoints failed too, with no success between them."""
    runs = [run for run in _runs_of_failures(traffic) if _is_cascade(run)]
    runs_by_first_failure = grouped(runs, lambda run: (run[0].endpoint, run[0].outcome))
    for alike in runs_by_first_failure.values():
        runs_by_client = grouped(alike, lambda run: traffic.client_of(run[0]))
        addresses = {client.address for client in runs_by_client}
        # An outage gives every client the same cascade, so only the cascades of the first client are reported.
        runs_of_first_client = next(iter(runs_by_client.values()))
        for run in runs_of_first_client:
            yield _cascade_finding(traffic, run, other_clients=len(addresses) - 1)


def _is_cascade(run: list[RequestSummary]) -> bool:
    """Return whether enough of the run's calls went to other endpoints, and began only after the first had failed."""
    first = run[0]
    follow_ups = [row for row in run[1:] if start_of(row) >= first.ended and row.endpoint != first.endpoint]
    return len(follow_ups) >= _MIN_FOLLOW_UP_FAILURES


def _cascade_finding(traffic: HttpContext, run: list[RequestSummary], other_clients: int) -> Finding:
    first = run[0]
    summary = f"{first.endpoint} failed first, with {first.outcome}"
    message = failure_message(traffic.store, first.idx)
    if message:
        summary += f" ({quoted(message)})"
    summary += f"; the {len(run) - 1} calls after it all failed."
    if other_clients:
        summary += f" The same happened to {counted(other_clients, 'other [client|clients]')}."
    return request_finding("failure_cascade", "high", summary, run, confidence="likely")


def _runs_of_failures(traffic: HttpContext) -> Iterator[list[RequestSummary]]:
    """Yield each run of one client's failed API calls and page loads that no success or pause interrupts."""
    failures = traffic.outcomes.failures
    failed_indexes = {row.idx for row in _reported_failures(traffic) if failures[row.idx] is Failure.REAL}
    calls = [row for row in traffic.rows if _can_extend_or_end_run(row, failures.get(row.idx))]
    for own_calls in traffic.timeline.by_client(calls):
        for has_failed, run in groupby(own_calls, lambda row: row.idx in failed_indexes):
            if has_failed:
                yield from bursts(list(run), _CASCADE_GAP_S)


def _can_extend_or_end_run(row: RequestSummary, failure: Failure | None) -> bool:
    """Return False for assets, preflights and the failures that the client does not mind."""
    if not row.is_page_or_api_call or row.method == "OPTIONS":
        return False
    return failure not in (Failure.BACKGROUND, Failure.EXISTENCE_CHECK)
