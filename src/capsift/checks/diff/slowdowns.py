"""Endpoints that answer more slowly in the second capture."""

from collections.abc import Iterator
from http import HTTPStatus
from statistics import median

from capsift.checks.findings import Finding, Severity
from capsift.checks.http.failure_classifier import Failure
from capsift.checks.http.long_polled_endpoints import long_polls_at
from capsift.checks.registry import DIFF_CHECKS, check

from .alignment import Alignment, Pair
from .pair_findings import pair_finding

SLOWER_BY_FACTOR = 2
SLOWER_BY_MS = 250
SURELY_SLOWER_BY_MS = 1000
_MIN_SAMPLES = 3


@check(DIFF_CHECKS, "speed", order=30, kinds=["slower"])
def slower_endpoints(alignment: Alignment) -> Iterator[Finding]:
    timeline = alignment.new_outcomes.timeline
    late_paths = {row.path for row in timeline.rows if (row.duration_ms or 0) >= SLOWER_BY_MS}
    long_polls = long_polls_at(timeline, late_paths)  # these last until the server has news
    for endpoint, pairs in alignment.pairs_by_endpoint().items():
        timed = [pair for pair in pairs if _is_timed(alignment, pair) and pair.new.idx not in long_polls]
        if timed:
            yield from _finding_if_slower(endpoint, timed)


def _finding_if_slower(endpoint: str, pairs: list[Pair]) -> Iterator[Finding]:
    old_ms = median(pair.old.duration_ms or 0 for pair in pairs)
    new_ms = median(pair.new.duration_ms or 0 for pair in pairs)
    added_ms = new_ms - old_ms
    if new_ms < old_ms * SLOWER_BY_FACTOR or added_ms < SLOWER_BY_MS:
        return
    is_serious = pairs[0].new.is_page_or_api_call and _is_beyond_chance(pairs, added_ms)
    severity: Severity = "medium" if is_serious else "low"
    summary = f"{endpoint} took {old_ms:.0f} ms and now takes {new_ms:.0f} ms."
    yield pair_finding("slower", severity, summary, pairs)


def _is_timed(alignment: Alignment, pair: Pair) -> bool:
    """Return whether both requests have a duration that measures speed. Streams and cancelled requests do not."""
    has_durations = all(row.duration_ms is not None for row in pair)
    is_stream = any(row.status == HTTPStatus.SWITCHING_PROTOCOLS or "event-stream" in row.mime for row in pair)
    is_cancelled = Failure.CANCELLED in alignment.failures_of(pair)
    return has_durations and not is_stream and not is_cancelled


def _is_beyond_chance(timed: list[Pair], added_ms: float) -> bool:
    """Return whether the slowdown is too large or too consistent to be due to a busy machine or a cold cache."""
    if added_ms >= SURELY_SLOWER_BY_MS:
        return True
    slowest_old = max(pair.old.duration_ms or 0 for pair in timed)
    fastest_new = min(pair.new.duration_ms or 0 for pair in timed)
    return len(timed) >= _MIN_SAMPLES and fastest_new > slowest_old
