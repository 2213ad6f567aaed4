"""Time that goes to many round trips in a row: within one connection, or for opening a new one each time."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check

from . import display_filters
from .context import NetworkContext, PairRow
from .database_query_loops import create_query_loops
from .delay_thresholds import SLOW_S, severity_of_delay
from .time_split import create_time_split

_MIN_ROUND_TRIPS = 15
_MIN_CONNECTIONS = 8
_MIN_SHARE_OF_TIME = 0.5
_RTT_TOLERANCE = 0.8
"""A round trip may take as little as this fraction of the measured round-trip time."""
_PAUSE_S = 0.25
"""If a side takes longer than this to react, the run of round trips ends there."""

# The longest run of round trips between each pair of hosts. A loop of queries has a finding of its own.
_WITHIN_A_CONNECTION = f"""
-- A turn is a request or a response; this is the first packet of each. A long pause begins a new run. The pause is the
-- `silence` before the packet, less its `transit` through the network.
WITH turns AS (
    SELECT stream, frame, time,
        count_if(silence - transit > {_PAUSE_S}) OVER (PARTITION BY stream ORDER BY frame) AS run
    FROM steps JOIN lead_times USING (stream, data_before)
    WHERE is_data AND NOT coalesce(continues_turn, false) AND stream NOT IN (SELECT unnest(streams) FROM query_loops)
),
-- Two turns are one round trip.
runs AS (
    SELECT stream, run, count(*) // 2 AS count, earliest(frame) AS frames, min(time) AS time,
        max(time) - min(time) AS span_s
    FROM turns GROUP BY ALL
)
SELECT client, server, server_name, count, frames, time, rtt, least(count * rtt, span_s) AS seconds, span_s
FROM runs JOIN time_split USING (stream)
-- The round trips must be many and slow, and take much of the run's time.
WHERE count >= {_MIN_ROUND_TRIPS} AND seconds >= greatest({SLOW_S}, span_s * {_MIN_SHARE_OF_TIME})
    -- More round trips than fit in the time show that the two sides did not wait for each other.
    AND (count - 1) * rtt * {_RTT_TOLERANCE} <= span_s
QUALIFY row_number() OVER (PARTITION BY client, server ORDER BY seconds DESC) = 1 ORDER BY seconds DESC
"""

# For each pair of hosts, the costliest run of connections that each open when the one before has done its work.
_ACROSS_CONNECTIONS = f"""
-- A connection's handshakes take a round trip for TCP, one more for TLS 1.3, and two more for older versions.
-- Its `pause` is the time since the one before ended, which is negative if they overlap.
WITH opened AS (
    SELECT c.*, rtt * CASE WHEN version IS NULL THEN 1 WHEN version = 'TLS 1.3' THEN 2 ELSE 3 END AS handshakes_s,
        started - lag(started + duration) OVER in_order AS pause
    FROM connections c LEFT JOIN (SELECT transport, stream, version FROM tls) USING (transport, stream)
    WHERE transport = 'tcp' AND rtt NOT NULL AND client_payload > 0 AND server_payload > 0
    WINDOW in_order AS (PARTITION BY client, server, server_port ORDER BY started)
),
-- A new run begins after a long pause, or with a connection that overlaps the one before by over two round trips.
numbered AS (
    SELECT *, count_if(coalesce(pause, 0) NOT BETWEEN -2 * rtt AND {_PAUSE_S})
        OVER (PARTITION BY client, server, server_port ORDER BY started) AS run
    FROM opened
)
SELECT client, server, mode(server_name) AS server_name, count(*) AS count, earliest(first_frame) AS frames,
    min(started) AS time, median(rtt) AS rtt, sum(handshakes_s) AS seconds,
    max(started + duration) - min(started) AS span_s
FROM numbered GROUP BY client, server, server_port, run
-- The handshakes must be slow, and take at least a third of the run's time.
HAVING count(*) >= {_MIN_CONNECTIONS} AND seconds BETWEEN greatest({SLOW_S}, span_s / 3) AND span_s
QUALIFY row_number() OVER (PARTITION BY client, server ORDER BY seconds DESC) = 1 ORDER BY seconds DESC
"""


@dataclass(frozen=True, kw_only=True)
class _Run(PairRow):
    count: int
    rtt: float
    seconds: float
    """The time that the round trips took."""
    span_s: float
    """The time of the whole run."""


@check(NETWORK_CHECKS, "round_trips", order=36, kinds=["round_trips"])
def round_trips(packets: NetworkContext) -> Iterator[Finding]:
    create_time_split(packets)
    create_query_loops(packets)
    for row in packets.select(_Run, _WITHIN_A_CONNECTION):
        client, server = packets.describe_ends(row)
        summary = (
            f"{client} waited for {server} {row.count} times in a row. At {row.rtt * 1000:.0f} ms each, those round "
            f"trips took {row.seconds:.1f} s of {row.span_s:.1f} s. Send requests together."
        )
        yield _finding(packets, row, summary, "tcp.len > 0")
    for row in packets.select(_Run, _ACROSS_CONNECTIONS):
        client, server = packets.describe_ends(row)
        summary = (
            f"{client} opened {row.count} connections to {server} one after another. At {row.rtt * 1000:.0f} ms for "
            f"each round trip, their handshakes took {row.seconds:.1f} s of {row.span_s:.1f} s. Keep one open."
        )
        yield _finding(packets, row, summary, "tcp.flags.syn == 1")


def _finding(packets: NetworkContext, row: _Run, summary: str, condition: str) -> Finding:
    display_filter = display_filters.between(row.client, row.server, condition)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, total_s=row.seconds, rtt_s=row.rtt)
    severity = severity_of_delay(row.seconds)
    return Finding("round_trips", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
