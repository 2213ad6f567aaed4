"""Errors with which databases, file servers, directories and the like answered requests."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, quoted, times

from . import display_filters
from .context import REQUEST_TEXT, NetworkContext, PairRow

_NAMED_ERRORS = 4
_MANY_FAILURES = 5
_RARE_ONE_IN = 100

# HTTP, gRPC and DNS have checks of their own.
_ERRORS = f"""
WITH by_error AS (
    SELECT protocol, client, server, error, count(*) AS count, min(response_frame) AS frame, min(time) AS time,
        mode(server_port) AS port, mode({REQUEST_TEXT}) AS request
    FROM transactions WHERE error NOT NULL AND protocol NOT IN ('http', 'grpc', 'dns') GROUP BY ALL
), totals AS (
    SELECT protocol, client, server, count(*) AS requests FROM transactions GROUP BY ALL
)
SELECT protocol, client, server, requests, mode(port) AS port, sum(count)::BIGINT AS failures,
    count(*) AS distinct_errors,
    list(error ORDER BY count DESC, frame)[:{_NAMED_ERRORS}] AS errors,
    list(request ORDER BY count DESC, frame)[:{_NAMED_ERRORS}] AS failed_requests,
    list(count ORDER BY count DESC, frame)[:{_NAMED_ERRORS}] AS counts, earliest(frame) AS frames, min(time) AS time
FROM by_error JOIN totals USING (protocol, client, server) GROUP BY ALL ORDER BY failures DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Errors(PairRow):
    protocol: str
    port: int
    requests: int
    failures: int
    distinct_errors: int
    errors: list[str]
    """The most frequent errors. `counts` and `failed_requests` have an item for each."""
    counts: list[int]
    failed_requests: list[str]
    """What was most often asked when each error came."""


@check(NETWORK_CHECKS, "transaction_errors", order=85, kinds=["protocol_error"])
def transaction_errors(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_Errors, _ERRORS):
        client, server = packets.describe_ends(row)
        errors = []
        for error, count, request in zip(row.errors, row.counts, row.failed_requests, strict=True):
            errors.append(f"{quoted(error)} {times(count)}, to {quoted(request)}")
        unnamed = row.distinct_errors - len(errors)
        if unnamed > 0:
            errors.append(counted(unnamed, "[other|others]"))
        summary = (
            f"{server} answered {row.failures} of {counted(row.requests, '[request|requests]')} of {client} in "
            f"{row.protocol} with an error: {'; '.join(errors)}."
        )
        display_filter = display_filters.between(row.client, row.server)
        evidence = frames_as_evidence(row.frames, display_filter, count=row.failures, port=row.port)
        hosts = packets.hosts(row)
        yield Finding("protocol_error", _severity(row), "confirmed", summary, evidence, hosts=hosts, time=row.time)


def _severity(row: _Errors) -> Severity:
    if row.failures >= _MANY_FAILURES and row.failures >= row.requests / 2:
        return "high"
    return "low" if row.failures < row.requests / _RARE_ONE_IN else "medium"
