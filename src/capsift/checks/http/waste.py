"""Time and requests that were wasted."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import asdict

from capsift.checks.findings import Finding
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, CannotCheck, check
from capsift.store.schema import Missing
from capsift.store.summaries import RequestSummary

from .context import HttpContext, bursts, finding

SLOW_MS, VERY_SLOW_MS = 1000, 3000
_SLOWEST_SHOWN = 5
_MANY_IDS = 6
_PHASES = {
    "blocked": "queued in the client",
    "dns": "in the DNS look-up",
    "connect": "connecting",
    "tls": "in the TLS handshake",
    "send": "uploading",
    "wait": "waiting for the server",
    "receive": "downloading",
}


def _need_times(traffic: HttpContext) -> None:
    if traffic.rows and not traffic.store.has_times:
        raise CannotCheck("the capture has no times")


def _is_slow(row: RequestSummary) -> bool:
    is_meant_to_last = row.status == 101 or row.method == "CONNECT" or "event-stream" in row.mime
    return not is_meant_to_last and (row.duration_ms or 0) >= (SLOW_MS if row.matters else VERY_SLOW_MS)


@check(HTTP_CHECKS, "slow_requests", order=130, kinds=["slow_server", "slow_request"])
def slow_requests(traffic: HttpContext) -> Iterator[Finding]:
    _need_times(traffic)
    slow = [row for row in traffic.rows if _is_slow(row)]
    slow.sort(key=lambda row: -(row.duration_ms or 0))
    for rows in list(grouped(slow, lambda row: row.endpoint if row.matters else row.host).values())[:_SLOWEST_SHOWN]:
        worst, timings = rows[0], traffic.store.head(rows[0].idx).timings
        phases = {phase: round(ms) for phase, ms in asdict(timings).items() if ms >= 1} if timings else {}
        phase = max(phases, key=phases.__getitem__, default="")
        summary = f"{worst.endpoint} took {worst.duration_ms:.0f} ms"
        summary += f", {phases[phase]} of them {_PHASES[phase]}." if phase else "."
        if len(rows) > 1:
            summary += f" {len(rows) - 1} more like it were slow."
        is_serious = worst.matters and (worst.duration_ms or 0) >= VERY_SLOW_MS
        yield finding(
            "slow_server" if phase == "wait" else "slow_request",
            "medium" if is_serious else "low",
            summary,
            rows,
            **{f"{p}_ms": ms for p, ms in phases.items()},
        )


def _identical_calls(traffic: HttpContext) -> Iterator[list[RequestSummary]]:
    """Groups with the same method, URL and body. A body that was not captured may differ."""
    _need_times(traffic)
    bodies, lost = traffic.body_ids("request"), traffic.with_gap(Missing.REQUEST_BODY)
    calls = (row for row in traffic.rows if row.matters and row.method != "OPTIONS" and row.idx not in lost)
    return (
        rows
        for rows in grouped(calls, lambda row: (row.method, row.url, bodies.get(row.idx))).values()
        if len(rows) > 1
    )


@check(HTTP_CHECKS, "retries", order=140, kinds=["retries"])
def retries(traffic: HttpContext) -> Iterator[Finding]:
    for burst in (burst for rows in _identical_calls(traffic) for burst in bursts(rows, 30)):
        # Authentication takes rounds of 401, and a device waits for its login with 400.
        is_handshake = not burst[-1].failed and all(row.status in (400, 401, 407) for row in burst if row.failed)
        repeats = [(failed, again) for failed, again in pairwise(burst) if failed.failed and not is_handshake]
        if len(repeats) >= 2 or (repeats and burst[0].method == "POST"):
            pauses = [(again.started or 0) - (failed.started or 0) for failed, again in repeats]
            backs_off = len(pauses) < 2 or pauses[-1] > 1.5 * pauses[0]
            summary = (
                f"{burst[0].endpoint} was tried {len(repeats) + 1} times{'' if backs_off else ' without backing off'}; "
                f"the last answered {repeats[-1][1].outcome}."
            )
            yield finding(
                "retries",
                "low" if backs_off else "medium",
                summary,
                [repeats[0][0], *(again for _, again in repeats)],
                tries=len(repeats) + 1,
            )


def _is_write(row: RequestSummary) -> bool:
    return row.method != "GET" and (row.status == 201 or "json" in row.mime) and not row.operation.startswith("query")


@check(HTTP_CHECKS, "duplicates", order=150, kinds=["duplicates"])
def duplicates(traffic: HttpContext) -> Iterator[Finding]:
    """Polling repeats a call too, but with pauses, or with answers that change."""
    answers = traffic.body_ids("response")
    found = []
    for rows in _identical_calls(traffic):
        succeeded = [row for row in rows if row.is_api and row.status in (200, 201, 204) and not row.failed]
        for burst in bursts(succeeded, 0.5):
            same_answer = len({answers.get(row.idx) for row in burst}) == 1
            if (len(burst) >= 2 and _is_write(burst[0])) or (len(burst) >= 3 and same_answer):
                found.append(burst)
    for endpoint, groups in grouped(found, lambda burst: burst[0].endpoint).items():
        longest = max(groups, key=len)
        summary = f"{endpoint} was sent {len(longest)} times at once with the same URL and body."
        yield finding(
            "duplicates",
            "low" if longest[0].method == "GET" else "medium",
            summary,
            longest,
            "likely",
            bursts=len(groups),
        )


@check(HTTP_CHECKS, "n_plus_one", order=160, kinds=["n_plus_one"])
def n_plus_one(traffic: HttpContext) -> Iterator[Finding]:
    _need_times(traffic)
    fetches = (
        row for row in traffic.rows if row.is_api and row.method == "GET" and "{id}" in row.template and not row.failed
    )
    for endpoint, rows in grouped(fetches, lambda row: row.endpoint).items():
        burst = max(bursts(rows, 1), key=lambda burst: len({row.path for row in burst}), default=[])
        if (ids := len({row.path for row in burst})) >= _MANY_IDS:
            summary = f"{endpoint} was called for {ids} ids in a burst; one call for a list would do."
            yield finding("n_plus_one", "medium" if ids >= 20 else "low", summary, burst, "likely", ids=ids)
