"""Delays that are made of many small waits: a query in a loop, round trips, and Nagle's algorithm."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import quoted

from . import filters
from .context import NetworkContext, PairRow
from .tcp_performance import SLOW_S, VERY_SLOW_S
from .time_split import create_time_split

_MIN_REPEATS = 20
_NOTICEABLE_S = 0.1
_LOOP_PAUSE_S = 0.05
"""A client that pauses longer between two queries is polling, and not in a loop."""
_MIN_DELAYED_ACKS = 10
_MIN_SHARE_OF_TIME = 0.5

# A run is a connection's queries that follow each other without a pause.
_LOOPS = f"""
WITH queries AS (
    SELECT *, time - lag(time + latency) OVER (PARTITION BY transport, stream ORDER BY request_frame) AS pause
    FROM transactions WHERE latency NOT NULL AND NOT may_block AND protocol IN ('postgresql', 'mysql', 'tds')
), numbered AS (
    SELECT *, count(*) FILTER (pause > {_LOOP_PAUSE_S})
        OVER (PARTITION BY transport, stream ORDER BY request_frame) AS run FROM queries
), loops AS (
    SELECT client, server, stream, run, statement, count(*) AS count, max(time + latency) - min(time) AS seconds,
        earliest(request_frame) AS frames, min(time) AS time
    FROM numbered WHERE statement != '' AND operation NOT IN ('BEGIN', 'COMMIT', 'FETCH')
    GROUP BY ALL HAVING count(*) >= {_MIN_REPEATS}
)
FROM loops QUALIFY row_number() OVER (PARTITION BY client, server, statement ORDER BY seconds DESC) = 1
ORDER BY seconds DESC
"""

_DELAYED_ACKS = f"""
SELECT client, server, mode(server_name) AS server_name, sender_is_client AS from_client, count(*) AS count,
    sum(seconds) AS seconds, median(seconds) AS each_s, bool_and(rtt NOT NULL) AS knows_rtt,
    lowest_distinct(stream) AS streams, earliest(frame) AS frames, min(time) AS time
FROM delayed_acks JOIN time_split USING (stream) GROUP BY ALL
HAVING count(*) >= {_MIN_DELAYED_ACKS} ORDER BY seconds DESC
"""

# The connections that spend most of their time on round trips. A loop of queries has a finding of its own.
_ROUND_TRIPS = f"""
WITH counted AS (
    SELECT stream, max(turn) // 2 AS count, [min(frame) FILTER (is_data)] AS frames
    FROM steps WHERE stream NOT IN (SELECT stream FROM query_loops) GROUP BY ALL
)
SELECT client, server, server_name, count, frames, started AS time, rtt AS each_s, count * rtt AS seconds, duration
FROM counted JOIN time_split USING (stream)
WHERE count >= {_MIN_REPEATS} AND seconds >= {SLOW_S} AND seconds BETWEEN duration * {_MIN_SHARE_OF_TIME} AND duration
QUALIFY row_number() OVER (PARTITION BY client, server ORDER BY seconds DESC) = 1 ORDER BY seconds DESC
"""


@dataclass(frozen=True, kw_only=True)
class _Waits(PairRow):
    count: int
    seconds: float

    @property
    def severity(self) -> Severity:
        if self.seconds < _NOTICEABLE_S:
            return "info"
        return "medium" if self.seconds >= VERY_SLOW_S else "low"


@dataclass(frozen=True, kw_only=True)
class _Loop(_Waits):
    statement: str


@dataclass(frozen=True, kw_only=True)
class _DelayedAcks(_Waits):
    from_client: bool
    each_s: float
    knows_rtt: bool
    streams: list[int]


@dataclass(frozen=True, kw_only=True)
class _RoundTrips(_Waits):
    each_s: float
    duration: float


@check(NETWORK_CHECKS, "query_loops", order=32, kinds=["n_plus_one"])
def query_loops(packets: NetworkContext) -> Iterator[Finding]:
    packets.create_table("query_loops", _LOOPS)
    for row in packets.select(_Loop, "FROM query_loops"):
        client, server = packets.describe_ends(row)
        summary = (
            f"{client} sent {server} {row.count} statements of one shape, one after another, which took "
            f"{row.seconds:.1f} s: {quoted(row.statement)}. A join or a batch would need one."
        )
        display_filter = filters.between(row.client, row.server, "tcp.len > 0")
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count, total_s=row.seconds)
        yield Finding("n_plus_one", row.severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)


@check(NETWORK_CHECKS, "delayed_ack", order=34, kinds=["delayed_ack"])
def delayed_acks(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    for row in packets.select(_DelayedAcks, _DELAYED_ACKS):
        sender, receiver = packets.describe_direction(row, row.from_client)
        summary = (
            f"{sender} held back data {row.count} times until {receiver} sent a delayed acknowledgement, about "
            f"{row.each_s * 1000:.0f} ms each and {row.seconds:.1f} s in all. That is typical of Nagle's algorithm: "
            "write each message at once, or set TCP_NODELAY on the sender."
        )
        display_filter = filters.between(row.client, row.server, "tcp")
        numbers = {"count": row.count, "total_s": row.seconds, "streams": row.streams}
        evidence = frames_as_evidence(row.frames, display_filter, **numbers)
        yield Finding(
            "delayed_ack",
            row.severity,
            "likely" if row.knows_rtt else "possible",  # without a handshake, the waits may be round trips
            summary,
            evidence,
            hosts=packets.hosts(row),
            time=row.time,
        )


@check(NETWORK_CHECKS, "round_trips", order=36, kinds=["round_trips"])
def round_trips(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    packets.create_table("query_loops", _LOOPS)
    for row in packets.select(_RoundTrips, _ROUND_TRIPS):
        client, server = packets.describe_ends(row)
        summary = (
            f"{client} waited for {server} {row.count} times in a row. At {row.each_s * 1000:.0f} ms each, those round "
            f"trips took {row.seconds:.1f} s of the connection's {row.duration:.1f} s. Send requests together."
        )
        display_filter = filters.between(row.client, row.server, "tcp.len > 0")
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count, total_s=row.seconds)
        yield Finding("round_trips", row.severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
