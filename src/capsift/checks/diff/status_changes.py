"""Requests that end differently in the second capture: they newly fail, are fixed, or have another status."""

from collections.abc import Iterator
from http import HTTPStatus

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.http.failure_classifier import Failure
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.store.request_summaries import RequestSummary

from .alignment import Alignment, Pair
from .pair_findings import pair_finding


@check(DIFF_CHECKS, "status", order=10, kinds=["newly_failing", "fixed", "status_changed"])
def changed_statuses(alignment: Alignment) -> Iterator[Finding]:
    changed = [pair for pair in alignment.pairs if _has_changed(alignment, pair)]
    by_change = grouped(changed, lambda pair: (pair.new.endpoint, pair.old.outcome, pair.new.outcome))
    for pairs in by_change.values():
        old, new = pairs[0]
        summary = f"{new.endpoint} answered {old.outcome} and now answers {new.outcome}."
        if old.outcome == new.outcome:  # such as a 401 that a successful login used to follow
            summary = f"{new.endpoint} answered {old.outcome} and then let the client in. Now it does not."
        kind, severity = _kind_and_severity(alignment, pairs[0])
        yield pair_finding(kind, severity, summary, pairs)


def _kind_and_severity(alignment: Alignment, pair: Pair) -> tuple[str, Severity]:
    old_failure, new_failure = alignment.failures_of(pair)
    if new_failure is Failure.REAL and old_failure is not Failure.REAL:
        return "newly_failing", "high" if pair.new.is_page_or_api_call else "medium"
    if pair.new.failed and not pair.old.failed:  # a harmless failure, such as an icon's
        return "newly_failing", "low"
    if pair.old.failed and not pair.new.failed:
        return "fixed", "info"
    return "status_changed", "low"


def _has_changed(alignment: Alignment, pair: Pair) -> bool:
    """Return whether the two requests ended differently, for a reason other than the user's timing or the cache."""
    old_failure, new_failure = alignment.failures_of(pair)
    # A challenge is a demand that the client then met, such as a 401 before a login. The status may still be the same
    # 401, but the client no longer gets past it.
    if old_failure is Failure.CHALLENGE and new_failure is Failure.REAL:
        return True
    # Whether a request is cancelled depends on when the user leaves the page.
    if new_failure is Failure.CANCELLED:
        return False
    if old_failure is Failure.CANCELLED and new_failure is None:
        return False
    return _comparable_outcome(pair.old) != _comparable_outcome(pair.new)


def _comparable_outcome(row: RequestSummary) -> str:
    """Return the request's outcome for comparison.

    Not Modified counts as OK, since it depends only on the client's cache.
    """
    if row.status == HTTPStatus.NOT_MODIFIED:
        return "200"
    return row.outcome
