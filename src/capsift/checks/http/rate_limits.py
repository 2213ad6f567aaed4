"""Requests that were answered with 429, and whether the client kept to Retry-After."""

from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.store.request_summaries import RequestSummary
from capsift.wording import counted, quoted

from .context import HttpContext
from .request_findings import request_finding
from .request_timeline import start_of

# A longer number is a time stamp, not a count of seconds.
_MAX_PAUSE_DIGITS = 8


@check(HTTP_CHECKS, "rate_limit", order=120, kinds=["rate_limit"])
def rate_limits(traffic: HttpContext) -> Iterator[Finding]:
    limited = [row for row in traffic.rows if row.status == 429 and not traffic.is_proxys_outcome(row)]
    for host, rows in grouped(limited, lambda row: row.host).items():
        requests = counted(len(rows), "[request|requests]")
        summary = f"{quoted(host)} answered 429 to {requests}, first at {rows[0].endpoint}."
        pause = _describe_pause(traffic, rows[0])
        if pause:
            summary += f" {pause}"
        yield request_finding("rate_limit", "medium", summary, rows, count=len(rows))


def _describe_pause(traffic: HttpContext, limited: RequestSummary) -> str:
    """Return a sentence on the response's Retry-After and whether the client obeyed it.

    It is empty unless Retry-After is a number of seconds and the request has a time.
    """
    retry_after = traffic.store.head(limited.idx).response.header("retry-after")
    if not retry_after.isdecimal() or len(retry_after) > _MAX_PAUSE_DIGITS or limited.started is None:
        return ""
    pause_s = int(retry_after)
    during_pause = [row for row in traffic.rows if limited.ended < start_of(row) < limited.ended + pause_s]
    client = traffic.client_of(limited)
    too_early = [row for row in during_pause if row.endpoint == limited.endpoint and traffic.client_of(row) == client]
    if too_early:
        return f"It asked for a pause of {pause_s} s, in which the client sent {len(too_early)} more."
    return f"It asked for a pause of {pause_s} s."
