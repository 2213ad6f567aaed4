"""Finds the slowest endpoints, and the phase, such as DNS or waiting, that took most of their time."""

from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import Timings
from capsift.store.summaries import RequestSummary

from .context import HttpContext, request_finding

SLOW_MS = 1000
VERY_SLOW_MS = 3000
_MAX_FINDINGS = 5
_PHASE_WORDS = {
    "blocked": "queued in the client",
    "dns": "in the DNS look-up",
    "connect": "connecting",
    "tls": "in the TLS handshake",
    "send": "uploading",
    "wait": "waiting for the server",
    "receive": "downloading",
}


@check(HTTP_CHECKS, "slow_requests", order=130, kinds=["slow_server", "slow_request"])
def slow_requests(traffic: HttpContext) -> Iterator[Finding]:
    traffic.require_times()
    slow = [row for row in traffic.rows if _is_slow(row)]
    slow.sort(key=_duration_ms, reverse=True)
    groups = list(grouped(slow, _group_key).values())
    for rows in groups[:_MAX_FINDINGS]:
        yield _slow_finding(rows, traffic.store.head(rows[0].idx).timings)


def _duration_ms(row: RequestSummary) -> float:
    return row.duration_ms or 0


def _is_slow(row: RequestSummary) -> bool:
    is_long_lived = row.status == 101 or row.method == "CONNECT" or "event-stream" in row.mime
    # `matters` is true of API calls and pages. Assets, such as images, are allowed more time.
    threshold_ms = SLOW_MS if row.matters else VERY_SLOW_MS
    return not is_long_lived and _duration_ms(row) >= threshold_ms


def _group_key(row: RequestSummary) -> str:
    """Group API calls and pages by endpoint, and assets by host."""
    if row.matters:
        return row.endpoint
    return row.host


def _slow_finding(rows: list[RequestSummary], timings: Timings | None) -> Finding:
    """Return the finding for a group of slow requests, given slowest first. `timings` are those of the slowest."""
    slowest = rows[0]
    ms_by_phase = _ms_by_phase(timings)
    kind = "slow_request"
    summary = f"{slowest.endpoint} took {slowest.duration_ms:.0f} ms"
    if ms_by_phase:
        longest = max(ms_by_phase, key=lambda phase: ms_by_phase[phase])
        summary += f", {ms_by_phase[longest]} of them {_PHASE_WORDS[longest]}"
        if longest == "wait":
            kind = "slow_server"
    summary += "."
    if len(rows) > 1:
        summary += f" {len(rows) - 1} more like it were slow."
    severity: Severity = "low"
    if slowest.matters and _duration_ms(slowest) >= VERY_SLOW_MS:
        severity = "medium"
    finding = request_finding(kind, severity, summary, rows)
    for phase, ms in ms_by_phase.items():
        finding.evidence.numbers[f"{phase}_ms"] = ms
    return finding


def _ms_by_phase(timings: Timings | None) -> dict[str, int]:
    """Return the phases that took a millisecond or more."""
    if not timings:
        return {}
    exact = {phase: getattr(timings, phase) for phase in _PHASE_WORDS}
    return {phase: round(ms) for phase, ms in exact.items() if ms >= 1}
