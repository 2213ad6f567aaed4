"""Servers that took a second or more to start an answer, after the round trip is taken off."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import quoted

from . import display_filters
from .context import REQUEST_TEXT, NetworkContext
from .delay_thresholds import SLOW_S, severity_of_delay
from .time_split import SPLIT_COLUMNS, SplitRow, create_time_split
from .waits_ended_by_other_clients import relayed_answers_query

_LONG_POLL_S = 10
_LONG_POLL_WAITS = 3
_LONG_POLL_LIKENESS = 0.95
"""Waits count as alike if the shortest is at least this fraction of the longest."""
_CITED_WAITS = 5
_LOCK_RELEASE_S = 0.05
_COMMAND_PROTOCOLS = ("http", "ftp", "smtp", "pop", "tls", "mysql")
"""In these the server only answers, also where the `transactions` table has no row for the request."""

# The streams in which one side sent again after a long silence, with nothing from the other side between.
_UNPROMPTED = f"""
SELECT DISTINCT stream FROM steps JOIN lead_times USING (stream, data_before)
WHERE continues_turn AND silence >= {SLOW_S}
"""

# The rows of `waits` in which a client really was waiting for an answer, with what it had asked.
_ANSWER_WAITS = f"""
WITH asked AS (
    SELECT request_frame, last({REQUEST_TEXT}) AS request, bool_or(may_block) AS may_block
    FROM transactions GROUP BY ALL
)
SELECT client, server, server_port, stream, request_frame, frame, time, answered_at, seconds, request,
    request IS NULL AND waits.protocol NOT IN {_COMMAND_PROTOCOLS} AS is_unknown_protocol
FROM waits JOIN time_split USING (stream) LEFT JOIN asked USING (request_frame)
-- A request that `may_block`, such as a long poll, is meant to wait.
WHERE CASE WHEN request NOT NULL THEN NOT may_block
    WHEN waits.protocol IN {_COMMAND_PROTOCOLS} THEN true
    -- In an unknown protocol, the server's data is an answer only if neither side ever sends unprompted.
    ELSE saw_syn AND stream NOT IN (FROM unprompted) END
"""

_RELAYED = relayed_answers_query(f"FROM answer_waits WHERE seconds >= {SLOW_S} AND is_unknown_protocol")

# Slow answers of each service to each client. `frames` has the request and the response of each of the longest waits.
_SLOW_SERVERS = f"""
WITH slow AS (
    FROM answer_waits LEFT JOIN ({_RELAYED}) USING (frame) WHERE seconds >= {SLOW_S}
), answers AS (
    SELECT client, server, server_port, count(*) AS slow_answers,
        max(seconds) AS longest_s, min(seconds) AS shortest_s,
        arg_max(request, seconds) AS request, arg_max(request_frame, seconds) AS request_frame,
        count(prompted_by) AS relayed_answers, arg_max_null(prompted_by, seconds) AS prompted_by,
        min(time) AS time, flatten(arg_max([request_frame, frame], seconds, {_CITED_WAITS})) AS frames
    FROM slow GROUP BY ALL
), pairs AS (
    SELECT {SPLIT_COLUMNS}, server_port, bool_and(encrypted OR protocol = 'tcp') AS is_opaque
    FROM time_split SEMI JOIN slow USING (stream) GROUP BY ALL
)
FROM answers JOIN pairs USING (client, server, server_port) ORDER BY longest_s DESC, time
"""

# Finds who may have held a lock: another connection whose database transaction was open when the slow request was
# sent, and ended just as the answer came.
_LOCK_HOLDER = f"""
WITH waited AS (
    FROM transactions WHERE request_frame = $request_frame
), others AS (
    SELECT t.*, lag(t.time) OVER (PARTITION BY t.stream ORDER BY t.request_frame) AS previous_at
    FROM transactions t JOIN waited w USING (server, server_port) WHERE t.stream != w.stream
)
SELECT o.client, o.operation, o.request_frame AS frame FROM others o, waited w
WHERE o.operation IN ('COMMIT', 'ROLLBACK', 'END', 'UNLOCK') AND o.previous_at < w.time
    AND abs(w.time + w.latency - o.time - o.latency) <= {_LOCK_RELEASE_S}
ORDER BY frame LIMIT 1
"""


@dataclass(frozen=True, kw_only=True)
class _SlowServer(SplitRow):
    slow_answers: int
    longest_s: float
    shortest_s: float
    request: str | None
    """What the longest wait was for, if its protocol is known."""
    request_frame: int
    relayed_answers: int
    """How many of the slow answers followed at once on another client's message."""
    prompted_by: str | None
    """That other client, if the longest wait ended so."""
    is_opaque: bool
    """The traffic is encrypted or of an unknown protocol, so requests are recognised only by direction and size."""


@dataclass(frozen=True, kw_only=True)
class _LockHolder:
    client: str
    operation: str
    frame: int


def create_answer_waits(packets: NetworkContext) -> None:
    """Create two tables.

    - `answer_waits`: each wait for a server's answer, with its `request` if known. Long polls are left out.
    - `unprompted`: each `stream` in which one side sends again after a silence, with nothing from the other between.
    """
    create_time_split(packets)
    packets.create_table("unprompted", _UNPROMPTED)
    packets.create_table("answer_waits", _ANSWER_WAITS)


@check(NETWORK_CHECKS, "slow_server", order=30, kinds=["slow_server"])
def slow_servers(packets: NetworkContext) -> Iterator[Finding]:
    create_answer_waits(packets)
    for row in packets.select(_SlowServer, _SLOW_SERVERS):
        yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _SlowServer) -> Finding:
    client, server = packets.describe_ends(row)
    summary = f"{server} took {row.longest_s:.1f} s to start answering {client} on port {row.port}"
    if row.request:
        summary += f" for {quoted(row.request)}"
    if row.slow_answers > 1:
        summary += f", the longest of {row.slow_answers} slow answers"
    summary += "."
    lock = _describe_lock(packets, row)
    if lock:
        summary += f" {lock}"
    summary += f" {row.split_sentence()}"
    severity = severity_of_delay(row.longest_s)
    confidence: Confidence = "likely" if row.is_opaque else "confirmed"
    harmless_explanation = _harmless_explanation(packets, row)
    if harmless_explanation:
        severity = "info"
        confidence = "possible"
        summary += f" {harmless_explanation}"
    evidence = frames_as_evidence(
        row.frames,
        display_filters.between(row.client, row.server, "(tcp.len > 0 || tcp.flags.syn == 1)"),
        wait_s=row.longest_s,
        slow_answers=row.slow_answers,
        request_frame=row.request_frame,
        **row.split_numbers(),
    )
    return Finding("slow_server", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _describe_lock(packets: NetworkContext, row: _SlowServer) -> str:
    """Return a sentence if the longest wait ended with another connection's transaction, or else an empty string."""
    if row.is_opaque or row.request is None:
        return ""
    if row.request.startswith("/"):  # an HTTP path, and no database statement
        return ""
    holders = packets.select(_LockHolder, _LOCK_HOLDER, request_frame=row.request_frame)
    if not holders:
        return ""
    holder = holders[0]
    return (
        f"The answer came with the {holder.operation} of another connection, from {packets.describe(holder.client)} "
        f"in frame {holder.frame}, which points to a lock that this transaction held."
    )


def _harmless_explanation(packets: NetworkContext, row: _SlowServer) -> str:
    """Return a sentence if the client seems to have waited for an event, or else an empty string."""
    if row.prompted_by and row.relayed_answers > row.slow_answers / 2:
        return (
            f"The answer followed at once on a message from {packets.describe(row.prompted_by)}, so the client waited "
            "for that, as a worker waits at a queue."
        )
    are_alike = row.shortest_s >= _LONG_POLL_LIKENESS * row.longest_s
    if are_alike and row.slow_answers >= _LONG_POLL_WAITS and row.shortest_s >= _LONG_POLL_S:
        return "The waits are all alike, as with long polling or a time-out."
    return ""
