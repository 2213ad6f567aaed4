"""Servers that took a second or more to start an answer, after the round trip is taken off."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import quoted

from . import display_filters
from .answer_waits_table import create_answer_waits
from .context import NetworkContext
from .delay_thresholds import SLOW_S, severity_of_delay
from .time_split import SPLIT_COLUMNS, SplitRow
from .waits_ended_by_other_clients import RELAYED_ANSWERS

_LONG_POLL_S = 10
_LONG_POLL_WAITS = 3
_LONG_POLL_LIKENESS = 0.95
"""Waits count as alike if the shortest is at least this fraction of the longest."""
_CITED_WAITS = 5
_LOCK_RELEASE_S = 0.05
_ENDS_OF_A_TRANSACTION = ("COMMIT", "ROLLBACK", "END", "UNLOCK")

# The slow waits. An answer is *relayed* if it followed at once on another client's message, as when a queue hands on
# a job. `prompted_by` is that other client, and is NULL for an answer that was not relayed.
_SLOW_WAITS = f"FROM answer_waits LEFT JOIN relayed_answers USING (frame) WHERE seconds >= {SLOW_S}"

# The slow answers of each service to each client, summed up.
_SLOW_ANSWERS = f"""
SELECT client, server, server_port,
    count(*) AS slow_answers,
    count(prompted_by) AS relayed_answers,
    min(seconds) AS shortest_s,
    min(time) AS time,
    -- The longest wait.
    max(seconds) AS longest_s,
    arg_max_null(request, seconds) AS request,
    arg_max(request_frame, seconds) AS request_frame,
    arg_max_null(prompted_by, seconds) AS prompted_by,
    -- The request and the response of each of the longest few.
    flatten(arg_max([request_frame, frame], seconds, {_CITED_WAITS})) AS frames
FROM slow_waits GROUP BY client, server, server_port
"""

# How the time of the connections with a slow wait divides, for each client and service.
_SPLITS = f"""
SELECT {SPLIT_COLUMNS}, server_port,
    bool_and(encrypted OR protocol = 'tcp') AS is_opaque
FROM time_split SEMI JOIN slow_waits USING (stream) GROUP BY client, server, server_port
"""

_SLOW_SERVERS = with_tables(
    relayed_answers=RELAYED_ANSWERS,
    slow_waits=_SLOW_WAITS,
    answers=_SLOW_ANSWERS,
    splits=_SPLITS,
    select="FROM answers JOIN splits USING (client, server, server_port) ORDER BY longest_s DESC, time",
)

# The requests of other connections to the service that got the `slow` request.
_OTHER_REQUESTS = """
SELECT other.*,
    lag(other.time) OVER (PARTITION BY other.stream ORDER BY other.request_frame) AS previous_request_at
FROM transactions AS other JOIN slow USING (server, server_port) WHERE other.stream != slow.stream
"""

# The end of a database transaction that was open when the slow request was sent, and ended just as the answer came.
# It counts as open if its connection's previous request came before the slow one. `time + latency` is when a request
# was answered.
_RELEASE_OF_LOCK = f"""
SELECT other.client, other.operation, other.request_frame AS frame
FROM other_requests AS other, slow
WHERE other.operation IN {_ENDS_OF_A_TRANSACTION} AND other.previous_request_at < slow.time
    AND abs(slow.time + slow.latency - other.time - other.latency) <= {_LOCK_RELEASE_S}
ORDER BY frame LIMIT 1
"""

_LOCK_HOLDER = with_tables(
    slow="FROM transactions WHERE request_frame = $request_frame",
    other_requests=_OTHER_REQUESTS,
    select=_RELEASE_OF_LOCK,
)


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
    """The other client whose message ended the longest wait. None if no such message ended it."""
    is_opaque: bool
    """The traffic is encrypted or of an unknown protocol, so requests are recognised only by direction and size."""


@dataclass(frozen=True, kw_only=True)
class _LockHolder:
    client: str
    operation: str
    frame: int


@check(NETWORK_CHECKS, "slow_server", order=30, kinds=["slow_server"])
def slow_servers(packets: NetworkContext) -> Iterator[Finding]:
    create_answer_waits(packets)
    for row in packets.select(_SlowServer, _SLOW_SERVERS):
        yield _finding(packets, row)


def _finding(packets: NetworkContext, row: _SlowServer) -> Finding:
    summary = _summary(packets, row)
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


def _summary(packets: NetworkContext, row: _SlowServer) -> str:
    client, server = packets.describe_ends(row)
    delay = f"{server} took {row.longest_s:.1f} s to start answering {client} on port {row.port}"
    if row.request:
        delay += f" for {quoted(row.request)}"
    if row.slow_answers > 1:
        delay += f", the longest of {row.slow_answers} slow answers"
    lock = _describe_lock(packets, row)
    if lock:
        return f"{delay}. {lock} {row.split_sentence()}"
    return f"{delay}. {row.split_sentence()}"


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
