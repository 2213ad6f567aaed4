"""Requests that failed, in the server's own words."""

import re
from collections.abc import Iterator
from itertools import groupby, islice

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content import rpc
from capsift.content.field import Content, Field
from capsift.content.walk import body_field, descend
from capsift.model import Exchange
from capsift.store.summaries import RequestSummary
from capsift.wording import counted, quoted, times

from .context import REJECTED, HttpContext, bursts, finding

_MESSAGE_NAME = re.compile(
    r"(?i)(?:error_?)?(?:description|message|msg|details?|reason|code)|errors?|title|faultstring"
)
_CALLED_OFF = re.compile(r"(?i)abort|cancel|blocked_by_client")
_LONGEST_MESSAGE = 300
_MOST_FIELDS = 2000
_CASCADE_GAP_S = 5
_DECORATION = ("static_asset", "font", "media")


def server_message(exchange: Exchange) -> str:
    if exchange.error:
        return exchange.error
    said = rpc.errors(exchange) if rpc.operation(exchange) else []
    said = said or _messages_in(Content.of(exchange.response)) or [exchange.response.header("www-authenticate")]
    telling = dict.fromkeys(text for text in said if 0 < len(text) <= _LONGEST_MESSAGE and not text.isdecimal())
    return "; ".join(islice(telling, 2))


def _messages_in(content: Content) -> list[str]:
    if not content.is_text:
        return []
    leaves = (node.field for node in islice(descend([body_field(content)]), _MOST_FIELDS) if node.is_leaf)
    if messages := [field.value for field in leaves if _is_message(field)]:
        return messages
    return [] if "<" in content.text or "{" in content.text else [content.text.strip()]


def _is_message(field: Field) -> bool:
    if field.kind in ("json", "xml"):
        return bool(_MESSAGE_NAME.fullmatch(field.name)) or field.where.startswith("json:errors.")
    return field.where == "html:title"


def _real_failures(traffic: HttpContext) -> list[RequestSummary]:
    """Not what the client called off, and not the icon that a browser asks for unbidden."""
    failed = (row for row in traffic.rows if row.failed and row.status != 429 and not row.path.endswith("/favicon.ico"))
    return [
        row for row, head in traffic.heads(failed) if (row.status or 0) >= 400 or not _CALLED_OFF.search(head.error)
    ]


@check(HTTP_CHECKS, "failed_requests", order=110, kinds=["failed_requests"])
def failed_requests(traffic: HttpContext) -> Iterator[Finding]:
    last_success = {
        row.endpoint: position for position, row in enumerate(traffic.rows) if row.status and not row.failed
    }
    positions = {row.idx: position for position, row in enumerate(traffic.rows)}
    for rows in grouped(_real_failures(traffic), _failure_group).values():
        first = rows[0]
        recovered = last_success.get(first.endpoint, -1) > positions[rows[-1].idx]
        subject = first.endpoint if len({row.endpoint for row in rows}) == 1 else f"Assets of {quoted(first.host)}"
        outcomes = list(dict.fromkeys(row.outcome for row in rows))
        summary = f"{subject} failed {times(len(rows))} with {', '.join(outcomes[:6])}"
        if message := server_message(traffic.store.get(first.idx)):
            summary += f": {quoted(message)}"
        summary += "; a later call succeeded." if recovered else "."
        yield finding(
            "failed_requests", _severity(first, recovered), summary, rows, count=len(rows), status=first.status
        )


def _failure_group(row: RequestSummary) -> tuple[str, int]:
    """A host's broken pictures are one finding, however many they are."""
    return row.host if row.resource_class in _DECORATION else row.endpoint, (row.status or 0) // 100


def _severity(first: RequestSummary, recovered: bool) -> Severity:
    if first.resource_class in _DECORATION or (recovered and first.status in (*REJECTED, 407)):
        return "low"
    is_servers = not first.status or first.status >= 500
    return "high" if is_servers and not recovered and first.resource_class != "script" else "medium"


@check(HTTP_CHECKS, "failure_cascade", order=100, kinds=["failure_cascade"])
def cascades(traffic: HttpContext) -> Iterator[Finding]:
    """A run of failures at several endpoints, with no success between them."""
    real = {row.idx for row in _real_failures(traffic)}
    calls = (row for row in traffic.rows if row.matters and row.method != "OPTIONS")
    for failing, run in groupby(calls, lambda row: row.idx in real):
        for first, *rest in bursts(list(run), _CASCADE_GAP_S) if failing else ():
            later = [row for row in rest if (row.started or 0) >= first.ended and row.endpoint != first.endpoint]
            if len(later) >= 2:
                message = server_message(traffic.store.get(first.idx))
                said = f" ({quoted(message)})" if message else ""
                summary = (
                    f"{first.endpoint} failed first, with {first.outcome}{said}; "
                    f"the {len(rest)} calls after it all failed."
                )
                yield finding("failure_cascade", "high", summary, [first, *rest], "likely")


@check(HTTP_CHECKS, "rate_limit", order=120, kinds=["rate_limit"])
def rate_limits(traffic: HttpContext) -> Iterator[Finding]:
    for host, rows in grouped((row for row in traffic.rows if row.status == 429), lambda row: row.host).items():
        first, wait = rows[0], traffic.store.head(rows[0].idx).response.header("retry-after")
        summary = (
            f"{quoted(host)} answered 429 to {counted(len(rows), '[request|requests]')}, first at {first.endpoint}."
        )
        if wait.isdecimal() and len(wait) < 9 and first.started is not None:
            early = sum(
                row.endpoint == first.endpoint and first.ended < (row.started or 0) < first.ended + int(wait)
                for row in traffic.rows
            )
            summary += f" It asked for a pause of {int(wait)} s" + (
                f", in which the client sent {early} more." if early else "."
            )
        yield finding("rate_limit", "medium", summary, rows, count=len(rows))
