"""Finds the slowest endpoints, and the phase, such as DNS or waiting, that took most of their time."""

import re
from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import Exchange, Timings
from capsift.store.request_rows import RequestRow, request_row
from capsift.store.request_summaries import RequestSummary
from capsift.wording import counted

from .context import HttpContext
from .long_polled_endpoints import long_polls_at
from .request_findings import request_finding

SLOW_MS = 1000
VERY_SLOW_MS = 3000
_MAX_FINDINGS = 5
_GOOD_BYTES_PER_MS = 500
"""4 Mbit/s."""
# A response of such a type, without a Content-Length, is a stream.
_STREAM_TYPE = re.compile(r"grpc|ndjson|jsonl|json-seq|stream\+|x-mixed-replace|text/plain")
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
    slow = [row for row in traffic.rows if _is_slow(row) and not _was_slowed_by_proxy(traffic, row)]
    slow = _without_expected_waits(traffic, slow)
    slow.sort(key=_duration_ms, reverse=True)
    groups = list(grouped(slow, _group_key).values())
    for rows in groups[:_MAX_FINDINGS]:
        yield _slow_finding(rows, traffic.store.head(rows[0].idx).timings)


def _was_slowed_by_proxy(traffic: HttpContext, row: RequestSummary) -> bool:
    """Return whether the proxy explains the time, because it gave the answer itself or throttled the transfer.

    Throttling does not lengthen the wait for the server, so it does not explain a request whose wait alone is slow.
    """
    changes = traffic.changes.get(row.idx, ())
    # A rewrite may set the status, but the server still answered, so the time is the server's.
    is_answered_by_proxy = any(change.sets_outcome and change.tool != "rewrite" for change in changes)
    if is_answered_by_proxy:
        return True
    if not any(change.is_throttling for change in changes):
        return False
    timings = traffic.store.head(row.idx).timings
    is_wait_alone_slow = timings is not None and _is_slow(row._replace(duration_ms=timings.wait))
    return not is_wait_alone_slow


def _without_expected_waits(traffic: HttpContext, slow: list[RequestSummary]) -> list[RequestSummary]:
    """Leave out long polls, streams, and large transfers that ran at a good rate."""
    expected = long_polls_at(traffic.timeline, {row.path for row in slow})
    for row, head in traffic.with_headers(slow):
        if _spent_its_time_on_data(head, request_row(traffic.store, row.idx)):
            expected.add(row.idx)
    return [row for row in slow if row.idx not in expected]


def _spent_its_time_on_data(head: Exchange, sizes: RequestRow) -> bool:
    """Return whether the answer began soon, and the rest of the time went to a stream or to a fast transfer."""
    if not head.timings:
        return False
    transfer_ms = head.timings.send + head.timings.receive
    waiting_ms = (head.duration_ms or 0) - transfer_ms
    if waiting_ms >= SLOW_MS:
        return False
    declared_length = head.response.header("content-length")
    is_stream = _STREAM_TYPE.search(head.response.mime) and not declared_length
    if is_stream and head.timings.send < SLOW_MS:  # a stream explains only the time spent receiving
        return True
    response_bytes = sizes.response_bytes
    if response_bytes == 0 and declared_length.isdecimal():  # the body was not captured
        response_bytes = int(declared_length)
    return sizes.request_bytes + response_bytes >= _GOOD_BYTES_PER_MS * transfer_ms


def _duration_ms(row: RequestSummary) -> float:
    return row.duration_ms or 0


def _is_slow(row: RequestSummary) -> bool:
    is_long_lived = row.status == 101 or row.method == "CONNECT" or "event-stream" in row.mime
    # Assets, such as images, are allowed more time.
    threshold_ms = SLOW_MS if row.is_page_or_api_call else VERY_SLOW_MS
    return not is_long_lived and _duration_ms(row) >= threshold_ms


def _group_key(row: RequestSummary) -> str:
    """Group API calls and pages by endpoint, and assets by host."""
    if row.is_page_or_api_call:
        return row.endpoint
    return row.host


def _slow_finding(rows: list[RequestSummary], timings: Timings | None) -> Finding:
    """Return the finding for a group of slow requests, given slowest first. `timings` are those of the slowest."""
    slowest = rows[0]
    ms_by_phase = _ms_by_phase(timings)
    kind = "slow_server" if _is_servers_delay(ms_by_phase) else "slow_request"
    summary = f"{slowest.endpoint} took {_duration_ms(slowest) / 1000:.1f} s"
    if ms_by_phase:
        summary += f", {_describe_longest_phase(ms_by_phase)}"
    summary += "."
    if len(rows) > 1:
        summary += f" {counted(len(rows) - 1, 'more like it [was|were] slow.')}"
    severity: Severity = "low"
    if slowest.is_page_or_api_call and _duration_ms(slowest) >= VERY_SLOW_MS:
        severity = "medium"
    finding = request_finding(kind, severity, summary, rows)
    for phase, ms in ms_by_phase.items():
        finding.evidence.numbers[f"{phase}_ms"] = ms
    return finding


def _longest_phase(ms_by_phase: dict[str, int]) -> str:
    return max(ms_by_phase, key=lambda phase: ms_by_phase[phase])


def _round_trip_ms(ms_by_phase: dict[str, int]) -> int:
    """Return the time of the TCP handshake, which takes one round trip."""
    return ms_by_phase.get("connect", 0)


def _is_servers_delay(ms_by_phase: dict[str, int]) -> bool:
    """Return whether the wait was the longest phase, and the round trip explains at most half of it."""
    if not ms_by_phase or _longest_phase(ms_by_phase) != "wait":
        return False
    return ms_by_phase["wait"] >= 2 * _round_trip_ms(ms_by_phase)


def _describe_longest_phase(ms_by_phase: dict[str, int]) -> str:
    longest = _longest_phase(ms_by_phase)
    text = f"{ms_by_phase[longest] / 1000:.1f} s of that {_PHASE_WORDS[longest]}"
    if longest == "wait" and not _is_servers_delay(ms_by_phase):
        text += f", of which about {_round_trip_ms(ms_by_phase) / 1000:.1f} s was the round trip"
    return text


def _ms_by_phase(timings: Timings | None) -> dict[str, int]:
    """Return the phases that took a millisecond or more."""
    if not timings:
        return {}
    exact = {phase: getattr(timings, phase) for phase in _PHASE_WORDS}
    return {phase: round(ms) for phase, ms in exact.items() if ms >= 1}
