"""Finds identical requests that were retried after a failure, or sent several times at once."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.store import lookups
from capsift.store.request_summaries import RequestSummary
from capsift.store.resource_classes import SAFE_METHODS
from capsift.store.schema import Missing

from .context import HttpContext
from .failure_classifier import CHALLENGE_STATUSES, Failure
from .request_findings import request_finding
from .request_timeline import bursts, start_of

_RETRY_GAP_S = 30
_DUPLICATE_GAP_S = 0.5
# A client counts as backing off if its last delay is more than this many times its first.
_BACKOFF_FACTOR = 1.5
# OAuth's device flow gets 400 while it waits for the user.
_AUTHENTICATION_STATUSES = (400, *CHALLENGE_STATUSES)
# Failures that the user does not notice. Repeating such a request does not count as a retry.
_UNNOTICED = (Failure.CANCELLED, Failure.BACKGROUND, Failure.EXISTENCE_CHECK)


class _Retry(NamedTuple):
    failure: RequestSummary
    attempt: RequestSummary

    @property
    def delay_s(self) -> float:
        return start_of(self.attempt) - start_of(self.failure)


def _identical_calls(traffic: HttpContext) -> list[list[RequestSummary]]:
    """Return groups of API calls or page loads with the same client, method, URL and body.

    A request whose body was not captured is left out, since it cannot be compared.
    """
    traffic.require_times()
    body_ids = lookups.body_ids(traffic.store, "request")
    without_body = lookups.lacking(traffic.store, Missing.REQUEST_BODY)
    calls = [
        row
        for row in traffic.rows
        if row.is_page_or_api_call and row.method != "OPTIONS" and row.idx not in without_body
    ]
    groups = grouped(calls, lambda row: (traffic.client_of(row), row.method, row.url, body_ids.get(row.idx)))
    identical = []
    for rows in groups.values():
        if len(rows) > 1:
            identical += _split_by_reverse_proxy(traffic, rows)
    return identical


def _split_by_reverse_proxy(traffic: HttpContext, rows: list[RequestSummary]) -> list[list[RequestSummary]]:
    """Split one client's requests by the reverse proxy that sent them.

    Each proxy in a chain passes the same request on, and those copies must not count as repeats.
    """
    if not traffic.client_of(rows[0]).proxies:
        return [rows]
    return list(grouped(rows, lambda row: traffic.store.head(row.idx).client_host).values())


@check(HTTP_CHECKS, "retries", order=140, kinds=["retries"])
def retried_calls(traffic: HttpContext) -> Iterator[Finding]:
    for rows in _identical_calls(traffic):
        noticed = [row for row in rows if traffic.outcomes.failures.get(row.idx) not in _UNNOTICED]
        for burst in bursts(noticed, _RETRY_GAP_S):
            retries = _retries_of_most_retried_call(burst)
            # One retry is harmless, except of a POST, which may take effect twice.
            fewest_reported = 1 if burst[0].method == "POST" else 2
            if len(retries) >= fewest_reported:
                yield _retries_finding(burst[0].endpoint, retries)


def _retries_of_most_retried_call(burst: list[RequestSummary]) -> list[_Retry]:
    retries_by_call = [_retries_in(tries) for tries in _split_after_successes(burst)]
    return max(retries_by_call, key=len)


def _split_after_successes(burst: list[RequestSummary]) -> Iterator[list[RequestSummary]]:
    """Yield the tries of each call. A success ends a call, so the separate failures of a poll do not add up."""
    tries = []
    for row in burst:
        tries.append(row)
        if not row.failed:
            yield tries
            tries = []
    if tries:
        yield tries


def _retries_in(tries: list[RequestSummary]) -> list[_Retry]:
    """Return each request that follows a failed one, unless the failures are only the rounds of an authentication."""
    if _is_authentication(tries):
        return []
    return [_Retry(earlier, later) for earlier, later in pairwise(tries)]


def _is_authentication(tries: list[RequestSummary]) -> bool:
    """Return whether the failures are the expected rounds of an authentication that succeeded in the end."""
    *rounds, last = tries
    was_let_in = not last.failed or 200 <= (last.status or 0) < 300  # the call itself may still fail in its body
    return was_let_in and all(row.status in _AUTHENTICATION_STATUSES for row in rounds)


def _retries_finding(endpoint: str, retries: list[_Retry]) -> Finding:
    tries = [retries[0].failure] + [retry.attempt for retry in retries]
    has_delays_to_compare = len(retries) >= 2
    lacks_backoff = has_delays_to_compare and retries[-1].delay_s <= _BACKOFF_FACTOR * retries[0].delay_s
    severity: Severity = "low"
    summary = f"{endpoint} was tried {len(tries)} times"
    if lacks_backoff:
        severity = "medium"
        summary += " without backing off"
    summary += f"; the last answered {tries[-1].outcome}."
    return request_finding("retries", severity, summary, tries, tries=len(tries))


@check(HTTP_CHECKS, "duplicates", order=150, kinds=["duplicates"])
def duplicate_calls(traffic: HttpContext) -> Iterator[Finding]:
    for endpoint, endpoint_bursts in grouped(_duplicate_bursts(traffic), lambda burst: burst[0].endpoint).items():
        longest = max(endpoint_bursts, key=len)
        severity: Severity = "low" if longest[0].method in SAFE_METHODS else "medium"
        summary = f"{endpoint} was sent {len(longest)} times at once with the same URL and body."
        yield request_finding(
            "duplicates", severity, summary, longest, confidence="likely", bursts=len(endpoint_bursts)
        )


def _duplicate_bursts(traffic: HttpContext) -> Iterator[list[RequestSummary]]:
    """Yield the bursts of identical, successful API calls that came at once, where a single call would have done."""
    response_ids = lookups.body_ids(traffic.store, "response")
    for rows in _identical_calls(traffic):
        succeeded = [row for row in rows if row.is_api and row.status in (200, 201, 204) and not row.failed]
        for burst in bursts(succeeded, _DUPLICATE_GAP_S):
            if _is_redundant(burst, response_ids) and _came_at_once(burst):
                yield burst


def _is_redundant(burst: list[RequestSummary], response_ids: dict[int, int]) -> bool:
    """Return whether a write was sent twice, or any call three times with the same response."""
    if len(burst) >= 2 and _seems_to_change_data(burst[0]):
        return True
    distinct_responses = {response_ids.get(row.idx) for row in burst}
    return len(burst) >= 3 and len(distinct_responses) == 1


def _came_at_once(burst: list[RequestSummary]) -> bool:
    """Return whether two of the requests overlapped or began close together. Otherwise the client is only polling."""
    for earlier, later in pairwise(burst):
        if start_of(later) < max(earlier.ended, start_of(earlier) + _DUPLICATE_GAP_S):
            return True
    return False


def _seems_to_change_data(row: RequestSummary) -> bool:
    """Guess whether the request changed data: it is no read or GraphQL query, and got a 201 or a JSON response."""
    is_graphql_query = row.operation.startswith("query")
    if row.method in SAFE_METHODS or is_graphql_query:
        return False
    return row.status == 201 or "json" in row.mime
