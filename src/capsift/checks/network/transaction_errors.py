"""Errors with which databases, file servers, directories and the like answered requests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted, quoted, times

from . import display_filters
from .context import REQUEST_TEXT, NetworkContext, PairRow

_NAMED_ERRORS = 4
_MANY_FAILURES = 5
_RARE_ONE_IN = 100

# Each error that a server gave a client. HTTP, gRPC and DNS have checks of their own.
_BY_ERROR = f"""
SELECT protocol, client, server, error,
    count(*) AS count,
    mode(server_port) AS port,
    mode({REQUEST_TEXT}) AS request,
    min(response_frame) AS frame,
    min(time) AS time
FROM transactions WHERE error NOT NULL AND protocol NOT IN ('http', 'grpc', 'dns')
GROUP BY protocol, client, server, error
"""

_REQUEST_COUNTS = "SELECT protocol, client, server, count(*) AS requests FROM transactions GROUP BY ALL"

# All the errors that a server gave a client in one protocol. The macro `earliest` lists the first few frames.
_BY_PAIR = f"""
SELECT protocol, client, server, requests,
    mode(port) AS port,
    sum(count)::BIGINT AS failures,
    count(*) AS distinct_errors,
    list(struct_pack(error, count, request) ORDER BY count DESC, frame)[:{_NAMED_ERRORS}] AS commonest,
    earliest(frame) AS frames,
    min(time) AS time
FROM by_error JOIN request_counts USING (protocol, client, server)
GROUP BY protocol, client, server, requests
ORDER BY failures DESC, time
"""

_ERRORS = with_tables(by_error=_BY_ERROR, request_counts=_REQUEST_COUNTS, select=_BY_PAIR)


class _CountedError(TypedDict):
    error: str
    count: int
    request: str
    """What was most often asked when the error came."""


@dataclass(frozen=True, kw_only=True)
class _Errors(PairRow):
    protocol: str
    port: int
    requests: int
    failures: int
    distinct_errors: int
    commonest: list[_CountedError]


@check(NETWORK_CHECKS, "transaction_errors", order=85, kinds=["protocol_error"])
def transaction_errors(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Errors, _ERRORS):
        client, server = packets.describe_ends(row)
        summary = (
            f"{server} answered {row.failures} of {counted(row.requests, '[request|requests]')} of {client} in "
            f"{row.protocol} with an error: {_describe_errors(row)}."
        )
        display_filter = display_filters.between(row.client, row.server)
        evidence = frames_as_evidence(row.frames, display_filter, count=row.failures, port=row.port)
        hosts = packets.hosts(row)
        yield Finding("protocol_error", _severity(row), "confirmed", summary, evidence, hosts=hosts, time=row.time)


def _describe_errors(row: _Errors) -> str:
    """Return a phrase such as `"no such table" 3 times, to "SELECT 1"; 2 others`."""
    phrases = [
        f"{quoted(each['error'])} {times(each['count'])}, to {quoted(each['request'])}" for each in row.commonest
    ]
    unnamed = row.distinct_errors - len(row.commonest)
    if unnamed > 0:
        phrases.append(counted(unnamed, "[other|others]"))
    return "; ".join(phrases)


def _severity(row: _Errors) -> Severity:
    if row.failures >= _MANY_FAILURES and row.failures >= row.requests / 2:
        return "high"
    return "low" if row.failures < row.requests / _RARE_ONE_IN else "medium"
