"""Finds why TCP connections were slow: packet loss, a slow server, or a receiver that did not read.

The tables `retransmitted`, `steps`, `waits` and `time_split` are described in `time_budget.pauses`, and
`black_holes` in `mtu`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, quoted, times

from . import filters
from .context import NetworkContext
from .idle import create_idle_timeouts
from .mtu import create_black_holes
from .time_split import SPLIT_COLUMNS, SplitRow, create_time_split

SLOW_S = 1
VERY_SLOW_S = 3
STALL_S = 0.2
MIN_RETRANSMISSIONS = 3
MIN_LOSS = 0.01
HEAVY_RETRANSMISSIONS = 10
HEAVY_LOSS = 0.05
_LONG_POLL_S = 10
_LONG_POLL_WAITS = 3
_LONG_POLL_LIKENESS = 0.95
"""Waits count as alike if the shortest is at least this fraction of the longest."""
_RTO_TOLERANCE_S = 0.1
"""One retransmission time-out lasts about a second, and should count as slow even if measured as a little less."""
_CITED_WAITS = 5
_COMMAND_PROTOCOLS = ("http", "ftp", "smtp", "pop", "tls")
"""In these the server only answers, also where the `transactions` table has no row for the request."""

_RETRANSMISSION_FILTER = filters.any_of(
    "tcp.analysis.retransmission",
    "tcp.analysis.fast_retransmission",
    "tcp.analysis.out_of_order",
    "tcp.analysis.spurious_retransmission",
)

# Loss between each pair of hosts. An MTU black hole and an idle time-out have checks of their own.
_LOSS = f"""
WITH explained AS (
    SELECT stream FROM black_holes UNION SELECT stream FROM idle_timeouts
), lost AS (
    SELECT client, server, count(*) AS resent, count(*) FILTER (spurious) AS spurious,
        count(*) FILTER (from_client) AS by_client, earliest(frame) AS frames, min(time) AS time
    FROM retransmitted JOIN time_split USING (stream) ANTI JOIN explained USING (stream) GROUP BY ALL
), pairs AS (
    SELECT {SPLIT_COLUMNS}, sum(loss_s) AS loss_s, sum(segments)::BIGINT AS segments
    FROM time_split SEMI JOIN retransmitted USING (stream) ANTI JOIN explained USING (stream) GROUP BY ALL
)
SELECT *, resent / (segments + resent) AS share FROM lost JOIN pairs USING (client, server)
WHERE loss_s >= {SLOW_S} - {_RTO_TOLERANCE_S} OR (resent >= {MIN_RETRANSMISSIONS} AND share >= {MIN_LOSS})
ORDER BY loss_s DESC, time
"""

# Slow answers of each service to each client. `frames` has the request and the response of each of the longest waits.
_SLOW_SERVERS = f"""
WITH asked AS (
    SELECT request_frame, last(if(statement = '', operation, statement)) AS request, bool_or(may_block) AS may_block
    FROM transactions GROUP BY ALL
),
-- The connections in which a side speaks again after a silence, without having been answered or asked.
unprompted AS (
    SELECT stream FROM steps JOIN lead_times USING (stream, data_before) WHERE continues_turn AND silence >= {SLOW_S}
), slow AS (
    SELECT client, server, server_port, stream, request_frame, frame, time, seconds, request
    FROM waits JOIN time_split USING (stream) LEFT JOIN asked USING (request_frame)
    WHERE seconds >= {SLOW_S} AND CASE
        WHEN request NOT NULL THEN NOT may_block
        WHEN waits.protocol IN {_COMMAND_PROTOCOLS} THEN true
        ELSE saw_syn AND stream NOT IN (FROM unprompted) END
), answers AS (
    SELECT client, server, server_port, count(*) AS slow_answers,
        max(seconds) AS longest_s, min(seconds) AS shortest_s,
        arg_max(request, seconds) AS request, arg_max(request_frame, seconds) AS request_frame,
        min(time) AS time, flatten(arg_max([request_frame, frame], seconds, {_CITED_WAITS})) AS frames
    FROM slow GROUP BY ALL
), pairs AS (
    SELECT {SPLIT_COLUMNS}, server_port, bool_and(encrypted OR protocol = 'tcp') AS is_opaque
    FROM time_split SEMI JOIN slow USING (stream) GROUP BY ALL
)
FROM answers JOIN pairs USING (client, server, server_port) ORDER BY longest_s DESC, time
"""

# A stall begins with a zero window from a side whose window was not zero already.
_STALLS = f"""
WITH announcements AS (
    SELECT stream, from_client, frame, time,
        cause IS DISTINCT FROM if(from_client, 'client_full', 'server_full') AS is_new
    FROM steps WHERE is_full
), stalls AS (
    SELECT client, server, from_client, count(*) FILTER (is_new) AS stalls, earliest(frame) AS frames, min(time) AS time
    FROM announcements JOIN time_split USING (stream) GROUP BY ALL
), pairs AS (
    SELECT {SPLIT_COLUMNS}, from_client, sum(if(from_client, client_full_s, server_full_s)) AS stalled_s
    FROM time_split JOIN (SELECT DISTINCT stream, from_client FROM announcements) USING (stream) GROUP BY ALL
)
FROM stalls JOIN pairs USING (client, server, from_client) WHERE stalled_s >= {STALL_S} ORDER BY stalled_s DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Loss(SplitRow):
    resent: int
    spurious: int
    """How many of the resent segments had arrived already."""
    by_client: int
    """How many of the resent segments came from the client."""
    share: float
    """The resent segments as a fraction of all data segments."""
    loss_s: float


@dataclass(frozen=True, kw_only=True)
class _SlowServer(SplitRow):
    slow_answers: int
    longest_s: float
    shortest_s: float
    request: str | None
    """What the longest wait was for, if its protocol is known."""
    request_frame: int
    is_opaque: bool
    """The traffic is encrypted or of an unknown protocol, so requests are recognised only by direction and size."""


@dataclass(frozen=True, kw_only=True)
class _Stall(SplitRow):
    from_client: bool
    """Whether it was the client that announced the zero window."""
    stalls: int
    stalled_s: float


@check(NETWORK_CHECKS, "packet_loss", order=20, kinds=["packet_loss"])
def packet_loss(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    create_black_holes(packets)
    create_idle_timeouts(packets)
    for row in packets.select(_Loss, _LOSS):
        yield _loss_finding(packets, row)


def _loss_finding(packets: NetworkContext, row: _Loss) -> Finding:
    sender, receiver = packets.describe_direction(row, from_client=row.by_client > row.resent / 2)
    if row.spurious > row.resent / 2:
        confidence: Confidence = "possible"
        summary = (
            f"{sender} sent {row.resent} segments to {receiver} again ({row.share:.1%}), most of which had "
            "arrived: their acknowledgements were lost or late."
        )
    else:
        confidence = "confirmed"
        summary = (
            f"Packets from {sender} to {receiver} were lost: {counted(row.resent, '[segment was|segments were]')} "
            f"sent again ({row.share:.1%}), which cost {row.loss_s:.1f} s."
        )
    summary += f" {row.split_sentence()}"
    evidence = frames_as_evidence(
        row.frames,
        filters.between(row.client, row.server, _RETRANSMISSION_FILTER),
        retransmissions=row.resent,
        share=row.share,
        loss_s=row.loss_s,
        **row.split_numbers(),
    )
    severity = _loss_severity(row)
    return Finding("packet_loss", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _loss_severity(row: _Loss) -> Severity:
    is_heavy = row.share >= HEAVY_LOSS and row.resent >= HEAVY_RETRANSMISSIONS
    if is_heavy and row.loss_s >= VERY_SLOW_S:
        return "high"
    if is_heavy or row.loss_s >= SLOW_S:
        return "medium"
    return "low"


@check(NETWORK_CHECKS, "slow_server", order=30, kinds=["slow_server"])
def slow_servers(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_SlowServer, _SLOW_SERVERS):
        yield _slow_server_finding(packets, row)


def _slow_server_finding(packets: NetworkContext, row: _SlowServer) -> Finding:
    client, server = packets.describe_ends(row)
    summary = f"{server} took {row.longest_s:.1f} s to start answering {client} on port {row.port}"
    if row.request:
        summary += f" for {quoted(row.request)}"
    if row.slow_answers > 1:
        summary += f", the longest of {row.slow_answers} slow answers"
    summary += f". {row.split_sentence()}"
    severity: Severity = "medium" if row.longest_s >= VERY_SLOW_S else "low"
    confidence: Confidence = "likely" if row.is_opaque else "confirmed"
    if _looks_like_long_polling(row):
        severity = "info"
        confidence = "possible"
        summary += " The waits are all alike, as with long polling or a time-out."
    evidence = frames_as_evidence(
        row.frames,
        filters.between(row.client, row.server, "tcp.len > 0"),
        wait_s=row.longest_s,
        slow_answers=row.slow_answers,
        request_frame=row.request_frame,
        **row.split_numbers(),
    )
    return Finding("slow_server", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _looks_like_long_polling(row: _SlowServer) -> bool:
    are_alike = row.shortest_s >= _LONG_POLL_LIKENESS * row.longest_s
    return are_alike and row.slow_answers >= _LONG_POLL_WAITS and row.shortest_s >= _LONG_POLL_S


@check(NETWORK_CHECKS, "zero_window", order=40, kinds=["zero_window"])
def zero_windows(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_Stall, _STALLS):
        yield _stall_finding(packets, row)


def _stall_finding(packets: NetworkContext, row: _Stall) -> Finding:
    # The data flows against the direction of the zero window.
    sender, receiver = packets.describe_direction(row, from_client=not row.from_client)
    summary = (
        f"{receiver} did not read fast enough: its receive window was zero {times(row.stalls)} "
        f"and held {sender} up for {row.stalled_s:.1f} s. {row.split_sentence()}"
    )
    evidence = frames_as_evidence(
        row.frames,
        filters.between(row.client, row.server, "tcp.analysis.zero_window"),
        stalls=row.stalls,
        stalled_s=row.stalled_s,
        **row.split_numbers(),
    )
    severity: Severity = "medium" if row.stalled_s >= SLOW_S else "low"
    receiver_address = row.client if row.from_client else row.server
    hosts = distinct_texts([receiver_address, *packets.hosts(row)])
    return Finding("zero_window", severity, "confirmed", summary, evidence, hosts=hosts, time=row.time)
