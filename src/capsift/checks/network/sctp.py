"""SCTP associations that were refused, aborted or never answered, and the errors that their ends reported."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.protocols.framework.extra_fields import extra_fields_table
from capsift.wording import counted, times

from . import display_filters
from .context import NetworkContext, PairRow

# Chunk types.
_INIT, _ABORT, _ERROR, _COOKIE_ECHO = 1, 6, 9, 10
# Cause codes.
_USER_ABORT = 12
_CAUSES = {
    1: "invalid stream identifier",
    2: "missing mandatory parameter",
    3: "stale cookie",
    4: "out of resources",
    5: "unresolvable address",
    6: "unrecognised chunk type",
    7: "invalid mandatory parameter",
    8: "unrecognised parameters",
    9: "no user data",
    10: "cookie received while shutting down",
    11: "restart with new addresses",
    _USER_ABORT: "the application asked for it",
    13: "protocol violation",
}
_NEGOTIATION_CAUSES = (6, 8)
"""An ERROR with one of these only declines an extension."""
_MIN_RETRY_S = 0.1

_FIELDS = ("sctp.chunk_type", "sctp.cause_code", "sctp.verification_tag", "sctp.init_initiate_tag")
# `{fields}` becomes a table of `_FIELDS`. The `types` of a packet are those of all its chunks.
_FAILURES = f"""
-- A `dialogue` joins an INIT to the packets that come back: it is the initiator's address, both ports and its tag.
-- The peer's address is left out, since a multihomed host may answer from another one.
WITH tagged AS (
    SELECT frame, time, src, dst, src_port, dst_port, TRY_CAST("sctp.chunk_type" AS INTEGER[]) AS types,
        TRY_CAST("sctp.cause_code"[1] AS INTEGER) AS cause,
        if(types = [{_INIT}], (src, src_port, dst_port, "sctp.init_initiate_tag"[1]),
            (dst, dst_port, src_port, "sctp.verification_tag"[1])) AS dialogue
    FROM {{fields}} JOIN packets USING (frame) WHERE quoted_src IS NULL AND "sctp.chunk_type" NOT NULL
), with_dialogue_facts AS (
    SELECT *, lag(types) OVER (PARTITION BY dialogue ORDER BY frame) = [{_INIT}] AS follows_init,
        bool_and(types = [{_INIT}]) OVER (PARTITION BY dialogue) AS has_only_inits,
        -- A COOKIE ECHO shows that its sender's earlier INITs got an answer, even if the capture lacks it.
        max(frame) FILTER (types[1] = {_COOKIE_ECHO}) OVER (PARTITION BY src, dst, src_port, dst_port)
            AS last_cookie_echo_frame
    FROM tagged
)
SELECT src AS client, dst AS server, cause,
    CASE WHEN list_contains(types, {_ABORT}) THEN if(follows_init, 'refused', 'aborted')
        WHEN list_contains(types, {_ERROR}) AND coalesce(cause, 0) NOT IN {_NEGOTIATION_CAUSES} THEN 'error'
        WHEN has_only_inits AND frame > coalesce(last_cookie_echo_frame, 0) THEN 'unanswered' END AS outcome,
    count(*) AS count,
    earliest(frame) AS frames, min(time) AS time
FROM with_dialogue_facts WHERE outcome NOT NULL GROUP BY ALL
-- INITs count as unanswered only if they were repeated.
HAVING outcome != 'unanswered' OR max(time) - min(time) >= {_MIN_RETRY_S} ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _Failures(PairRow):
    """Packets that show the same failure.

    `client` is their sender and `server` their receiver, whichever began the association. So for a refused INIT,
    `client` is the host that refused it.
    """

    outcome: str
    cause: int | None
    count: int


@check(NETWORK_CHECKS, "sctp_errors", order=135, kinds=["protocol_error"])
def sctp_errors(packets: NetworkContext) -> Iterator[Finding]:
    packets.require_ip()
    if "sctp" not in packets.index.summary.protocols:
        return
    sql = _FAILURES.format(fields=extra_fields_table(packets.index, _FIELDS))
    for row in packets.select(_Failures, sql):
        summary = _describe(packets, row)
        if row.cause is not None:
            cause = _CAUSES.get(row.cause, f"cause {row.cause}")
            summary += f": {cause}"
        severity: Severity = "low" if row.cause == _USER_ABORT else "medium"
        confidence: Confidence = "likely" if row.outcome == "unanswered" else "confirmed"
        display_filter = display_filters.between(
            row.client, row.server, display_filters.among("sctp.chunk_type", [_INIT, _ABORT, _ERROR])
        )
        evidence = frames_as_evidence(row.frames, display_filter, outcome=row.outcome, cause=row.cause, count=row.count)
        hosts = packets.hosts(row)
        yield Finding("protocol_error", severity, confidence, f"{summary}.", evidence, hosts=hosts, time=row.time)


def _describe(packets: NetworkContext, row: _Failures) -> str:
    sender, receiver = packets.describe_ends(row)
    if row.outcome == "unanswered":
        return f"{receiver} answered none of {row.count} SCTP INITs from {sender}"
    if row.outcome == "refused":
        return f"{sender} refused {counted(row.count, 'SCTP [INIT|INITs]')} from {receiver} with an ABORT"
    if row.outcome == "aborted":
        return f"{sender} aborted an SCTP association with {receiver} {times(row.count)}"
    return f"{sender} sent {receiver} an SCTP ERROR {times(row.count)}"
