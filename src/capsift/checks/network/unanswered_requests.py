"""Requests that got no answer, or none within their deadline."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Grade, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, quoted

from . import display_filters
from .answer_waits_table import create_answer_waits
from .context import NetworkContext
from .open_requests_table import create_open_requests
from .unanswered_requests_queries import NEVER_ANSWERED, PAST_DEADLINE, SURELY_TIMED_OUT_S, Unanswered

_MANY_REQUESTS = 3


@check(NETWORK_CHECKS, "no_response", order=25, kinds=["no_response", "deadline_exceeded"])
def unanswered_requests(packets: NetworkContext) -> Iterator[Finding]:
    create_open_requests(packets)
    create_answer_waits(packets)  # for its table `unprompted`
    for row in packets.select(Unanswered, NEVER_ANSWERED):
        yield _no_response_finding(packets, row)
    for row in packets.select(Unanswered, PAST_DEADLINE):
        yield _deadline_finding(packets, row)


def _no_response_finding(packets: NetworkContext, row: Unanswered) -> Finding:
    client, server = packets.describe_ends(row)
    if row.servers > 1:
        server = f"{row.servers} servers, such as {server},"
    summary = f"{server} never answered {counted(row.count, '[request|requests]')} of {client} on port {row.port}"
    if row.request:
        summary += f", such as {quoted(row.request)}" if row.count > 1 else f": {quoted(row.request)}"
    summary += f". {_describe_end_of_wait(row)}"
    severity, confidence = _no_response_grade(row)
    return _finding(packets, row, "no_response", severity, confidence, summary)


def _describe_end_of_wait(row: Unanswered) -> str:
    if row.client_closed is None:  # neither side closed the connection
        return f"The capture ends {row.waited_s:.1f} s later."
    if row.client_closed:
        return f"The client gave up after {row.waited_s:.1f} s."
    return f"The server closed the connection after {row.waited_s:.1f} s."


def _no_response_grade(row: Unanswered) -> Grade:
    may_have_lost_interest = row.client_closed and row.waited_s < SURELY_TIMED_OUT_S and row.count == 1
    if may_have_lost_interest:
        return Grade("low", "possible")
    if row.protocol == "tls":  # without keys, the requests are only inferred from the encrypted traffic
        return Grade("medium", "likely")
    severity: Severity = "high" if row.count >= _MANY_REQUESTS else "medium"
    confidence: Confidence = "confirmed" if row.client_closed else "likely"
    return Grade(severity, confidence)


def _deadline_finding(packets: NetworkContext, row: Unanswered) -> Finding:
    client, server = packets.describe_ends(row)
    summary = (
        f"{server} did not answer {counted(row.count, '[call|calls]')} of {client} within the deadline: "
        f"{quoted(row.request)} had {row.waited_s:.1f} s."
    )
    severity: Severity = "high" if row.count >= _MANY_REQUESTS else "medium"
    return _finding(packets, row, "deadline_exceeded", severity, "confirmed", summary)


def _finding(
    packets: NetworkContext, row: Unanswered, kind: str, severity: Severity, confidence: Confidence, summary: str
) -> Finding:
    display_filter = display_filters.between(row.client, row.server if row.servers == 1 else None)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, wait_s=row.waited_s, port=row.port)
    return Finding(kind, severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)
