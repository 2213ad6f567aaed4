"""SCTP associations that were refused, aborted or never answered, and the errors that their ends reported."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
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
"""INITs that span less time than this are not taken for retries."""

_FIELDS = ("sctp.chunk_type", "sctp.cause_code", "sctp.verification_tag", "sctp.init_initiate_tag")

# The SCTP packets, each with the types of all its chunks. `extra_fields` is a table of `_FIELDS`.
# A packet with a `quoted_src` is an ICMP error that only quotes an SCTP packet, so it is left out.
_SCTP_PACKETS = """
SELECT frame, time, src, dst, src_port, dst_port,
    TRY_CAST("sctp.chunk_type" AS INTEGER[]) AS chunk_types,
    TRY_CAST("sctp.cause_code"[1] AS INTEGER) AS cause,
    "sctp.init_initiate_tag"[1] AS initiate_tag,
    "sctp.verification_tag"[1] AS verification_tag
FROM extra_fields JOIN packets USING (frame)
WHERE quoted_src IS NULL AND "sctp.chunk_type" NOT NULL
"""

# Each packet with the `attempt` to associate that it belongs to. An INIT and its answers share the attempt, since the
# answers go back to the initiator's address and port, and repeat its tag. The peer's address is left out, since a
# multihomed host may answer from another one.
_IN_ATTEMPTS = f"""
SELECT *,
    chunk_types = [{_INIT}] AS is_init,
    if(is_init, src, dst) AS initiator,
    if(is_init, src_port, dst_port) AS initiator_port,
    if(is_init, dst_port, src_port) AS peer_port,
    if(is_init, initiate_tag, verification_tag) AS initiator_tag,
    (initiator, initiator_port, peer_port, initiator_tag) AS attempt
FROM sctp_packets
"""

# The attempts that never became an association: they have an INIT, and nothing else but perhaps ABORTs.
_FAILED_ATTEMPTS = f"""
SELECT attempt, bool_and(is_init) AS is_unanswered
FROM in_attempts GROUP BY attempt
HAVING bool_or(is_init) AND bool_and(chunk_types[1] IN ({_INIT}, {_ABORT}))
"""

# The packets with an ABORT. In a failed attempt it refuses the association, and elsewhere it ends one.
_ABORTS = f"""
SELECT frame, time, src, dst, cause,
    if(failed_attempts.attempt NOT NULL, 'refused', 'aborted') AS outcome
FROM in_attempts LEFT JOIN failed_attempts USING (attempt)
WHERE list_contains(chunk_types, {_ABORT})
"""

# The other packets with an ERROR, unless that only declines an extension.
_ERRORS = f"""
SELECT frame, time, src, dst, cause, 'error' AS outcome
FROM sctp_packets
WHERE list_contains(chunk_types, {_ERROR}) AND NOT list_contains(chunk_types, {_ABORT})
    AND coalesce(cause, 0) NOT IN {_NEGOTIATION_CAUSES}
"""

# The last COOKIE ECHO between two ports. Its sender's earlier INITs got an answer, even if the capture lacks that.
_LAST_COOKIE_ECHOES = f"""
SELECT src, dst, src_port, dst_port, max(frame) AS last_cookie_echo_frame
FROM sctp_packets WHERE chunk_types[1] = {_COOKIE_ECHO} GROUP BY src, dst, src_port, dst_port
"""

# The INITs that got no answer, and that no COOKIE ECHO followed.
_UNANSWERED_INITS = """
SELECT frame, time, src, dst, cause, 'unanswered' AS outcome
FROM in_attempts
JOIN failed_attempts USING (attempt)
LEFT JOIN last_cookie_echoes USING (src, dst, src_port, dst_port)
WHERE is_unanswered AND frame > coalesce(last_cookie_echo_frame, 0)
"""

# Each kind of failure that one host's packets to another show. Unanswered INITs count only if the host tried again.
_FAILURES = f"""
SELECT src AS client, dst AS server, cause, outcome,
    count(*) AS count,
    earliest(frame) AS frames,
    min(time) AS time
FROM failed_packets GROUP BY src, dst, cause, outcome
HAVING outcome != 'unanswered' OR max(failed_packets.time) - min(failed_packets.time) >= {_MIN_RETRY_S}
ORDER BY time
"""


def _failures_query(extra_fields: str) -> str:
    return with_tables(
        extra_fields=f"FROM {extra_fields}",
        sctp_packets=_SCTP_PACKETS,
        in_attempts=_IN_ATTEMPTS,
        failed_attempts=_FAILED_ATTEMPTS,
        aborts=_ABORTS,
        errors=_ERRORS,
        last_cookie_echoes=_LAST_COOKIE_ECHOES,
        unanswered_inits=_UNANSWERED_INITS,
        failed_packets="FROM aborts UNION ALL FROM errors UNION ALL FROM unanswered_inits",
        select=_FAILURES,
    )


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
    sql = _failures_query(extra_fields_table(packets.index, _FIELDS))
    for row in packets.select(_Failures, sql):
        yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _Failures) -> Finding:
    summary = _describe(packets, row)
    if row.cause is not None:
        cause = _CAUSES.get(row.cause, f"cause {row.cause}")
        summary += f": {cause}"
    severity: Severity = "low" if row.cause == _USER_ABORT else "medium"
    confidence: Confidence = "likely" if row.outcome == "unanswered" else "confirmed"
    telling_chunks = display_filters.among("sctp.chunk_type", [_INIT, _ABORT, _ERROR])
    display_filter = display_filters.between(row.client, row.server, telling_chunks)
    evidence = frames_as_evidence(row.frames, display_filter, outcome=row.outcome, cause=row.cause, count=row.count)
    hosts = packets.hosts(row)
    return Finding("protocol_error", severity, confidence, f"{summary}.", evidence, hosts=hosts, time=row.time)


def _describe(packets: NetworkContext, row: _Failures) -> str:
    sender, receiver = packets.describe_ends(row)
    if row.outcome == "unanswered":
        return f"{receiver} answered none of {row.count} SCTP INITs from {sender}"
    if row.outcome == "refused":
        return f"{sender} refused {counted(row.count, 'SCTP [INIT|INITs]')} from {receiver} with an ABORT"
    if row.outcome == "aborted":
        return f"{sender} aborted an SCTP association with {receiver} {times(row.count)}"
    return f"{sender} sent {receiver} an SCTP ERROR {times(row.count)}"
