"""Servers whose answers each take less than a second, but add up because the client waits for one after another."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import quoted

from . import display_filters
from .answer_waits_table import create_answer_waits
from .context import REQUEST_TEXT, NetworkContext, PairRow
from .database_query_loops import create_query_loops
from .delay_thresholds import SLOW_S, VERY_SLOW_S, severity_of_delay

_SLUGGISH_S = 0.1
_PAUSE_S = 0.15
_ROUND_TRIPS_TO_CONNECT = 3  # for the handshakes of TCP and TLS
_MIN_ANSWERS = 3
_MIN_SHARE_OF_TIME = 0.7

# A run is a client's requests to one service, of which each follows the previous answer at once.
_RUNS = f"""
-- A service's quickest answer stands in for the round trip where that was not measured.
WITH quickest AS (
    SELECT server, server_port, min(latency) AS base_s FROM transactions GROUP BY ALL
),
-- Each answered request, with the server's own time and the client's pause since the previous answer.
-- The server's time is the latency less the round trip from the point of capture to the server (`server_leg`).
requests AS (
    SELECT t.*, t.time + latency AS ended,
        latency - coalesce(server_leg, c.rtt, base_s) AS server_s,
        coalesce({_ROUND_TRIPS_TO_CONNECT} * c.rtt, 0) AS opening_s,
        t.time - lag(t.time + latency) OVER (PARTITION BY t.client, t.server, t.server_port ORDER BY t.time) AS pause
    FROM transactions t JOIN connections c USING (transport, stream) LEFT JOIN legs USING (stream)
    JOIN quickest q ON (q.server, q.server_port) = (t.server, t.server_port)
    WHERE transport = 'tcp' AND latency NOT NULL AND NOT may_block AND stream NOT IN (FROM delayed_by_tcp)
),
-- A new run begins after a pause that is longer than opening a connection explains, or at an overlap (pause < 0).
numbered AS (
    SELECT *, count_if(coalesce(pause, 0) NOT BETWEEN 0 AND {_PAUSE_S} + opening_s)
        OVER (PARTITION BY client, server, server_port ORDER BY time) AS run
    FROM requests
),
-- The sluggish answers of each run. `seconds` is the server's time in all of them.
runs AS (
    SELECT client, server, server_port AS port, run, count(*) AS count, sum(server_s) AS seconds,
        max(server_s) AS longest_s, arg_max({REQUEST_TEXT}, server_s) AS request,
        earliest(request_frame) AS frames, min(time) AS time, max(ended) AS ended
    FROM numbered WHERE server_s >= {_SLUGGISH_S} GROUP BY ALL HAVING count(*) >= {_MIN_ANSWERS}
)
-- For each client and service, the costliest of the runs whose time went mostly to the server.
FROM runs r
WHERE seconds >= (ended - time) * {_MIN_SHARE_OF_TIME} AND seconds >= {SLOW_S}
    -- The total is very slow, or the client is itself a server that kept somebody waiting throughout the run.
    AND (seconds >= {VERY_SLOW_S} OR EXISTS (
        FROM answer_waits w WHERE w.server = r.client AND w.time <= r.time AND w.answered_at >= r.ended))
    -- Leave out a pair of hosts that has another finding: a slow answer on this port, or a loop of queries.
    AND NOT EXISTS (FROM answer_waits w WHERE (w.client, w.server, w.server_port) = (r.client, r.server, r.port)
        AND w.seconds >= {SLOW_S})
    AND NOT EXISTS (FROM query_loops l WHERE (l.client, l.server) = (r.client, r.server))
QUALIFY row_number() OVER (PARTITION BY client, server, port ORDER BY seconds DESC) = 1 ORDER BY seconds DESC
"""
# The streams in which a wait may be TCP's doing, and not the server's.
_DELAYED_BY_TCP = "SELECT stream FROM retransmitted UNION SELECT stream FROM delayed_acks"


@dataclass(frozen=True, kw_only=True)
class _Run(PairRow):
    port: int
    count: int
    seconds: float
    longest_s: float
    request: str
    """What the longest wait was for. Empty inside TLS without keys."""


@check(NETWORK_CHECKS, "sluggish_server", order=31, kinds=["slow_server"])
def sluggish_servers(packets: NetworkContext) -> Iterator[Finding]:
    create_answer_waits(packets)
    create_query_loops(packets)
    packets.create_table("delayed_by_tcp", _DELAYED_BY_TCP)
    for row in packets.select(_Run, _RUNS):
        client, server = packets.describe_ends(row)
        summary = (
            f"{server} took {row.seconds:.1f} s in all over {row.count} requests that {client} sent to port {row.port} "
            f"one after another. The longest took {row.longest_s * 1000:.0f} ms"
        )
        summary += f": {quoted(row.request)}." if row.request else "."
        display_filter = display_filters.between(row.client, row.server, "tcp.len > 0")
        numbers = {"count": row.count, "cost_s": row.seconds, "longest_s": row.longest_s, "port": row.port}
        evidence = frames_as_evidence(row.frames, display_filter, **numbers)
        severity = severity_of_delay(row.seconds)
        yield Finding("slow_server", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
