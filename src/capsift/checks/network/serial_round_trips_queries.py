"""The queries that find *runs*: round trips within one connection, or whole connections, that follow one another.

Both number their runs by counting the events that begin a new one:

    begins_run   no  no  yes  no  yes
    run           0   0   1    1   2
"""

from dataclasses import dataclass

from capsift.packets.index.query_steps import with_tables

from .context import PairRow
from .delay_thresholds import SLOW_S

_MIN_ROUND_TRIPS = 15
_MIN_CONNECTIONS = 8
_MIN_SHARE_OF_TIME = 0.5
_RTT_TOLERANCE = 0.8
"""A round trip may take as little as this fraction of the measured round-trip time."""
_PAUSE_S = 0.25
"""If a side takes longer than this to react, the run of round trips ends there."""


@dataclass(frozen=True, kw_only=True)
class Run(PairRow):
    """Round trips, or connections, that followed one another without a break."""

    count: int
    rtt: float
    seconds: float
    """The time that the round trips took. In a run of connections, these are the round trips of the handshakes."""
    span_s: float
    """The time of the whole run."""


# The first packet of each turn. A turn is consecutive data packets in one direction: a request or a response.
# `steps` has the packets, and `lead_times` has the `silence` before each data packet; see `time_budget/pauses.py`.
# Connections with a loop of database queries are left out, since such a loop has a finding of its own.
_TURNS = f"""
SELECT stream, frame, time,
    -- The silence before the packet, less what the network explains, is the time that its sender took.
    silence - transit > {_PAUSE_S} AS begins_run
FROM steps JOIN lead_times USING (stream, data_before)
WHERE is_data AND NOT coalesce(continues_turn, false)
    AND stream NOT IN (SELECT unnest(streams) FROM query_loops)
"""

_NUMBERED_TURNS = "SELECT *, count_if(begins_run) OVER (PARTITION BY stream ORDER BY frame) AS run FROM turns"

# Each run of turns.
_RUNS_OF_TURNS = """
SELECT stream,
    count(*) // 2 AS count,  -- two turns are one round trip
    max(time) - min(time) AS span_s,
    earliest(frame) AS frames,  -- a list of the lowest few
    min(time) AS time
FROM numbered_turns GROUP BY stream, run
"""

# The runs whose round trips are many and slow, and take much of the run's time.
# `time_split` gives each connection's hosts and `rtt`.
_SLOW_RUNS_OF_TURNS = f"""
SELECT client, server, server_name, count, frames, time, rtt, span_s,
    least(count * rtt, span_s) AS seconds
FROM runs JOIN time_split USING (stream)
WHERE count >= {_MIN_ROUND_TRIPS} AND seconds >= {SLOW_S} AND seconds >= span_s * {_MIN_SHARE_OF_TIME}
    -- More round trips than fit in the time show that the two sides did not wait for each other.
    AND (count - 1) * rtt * {_RTT_TOLERANCE} <= span_s
"""

_SLOWEST_OF_EACH_PAIR = """
FROM slow_runs QUALIFY row_number() OVER (PARTITION BY client, server ORDER BY seconds DESC) = 1
ORDER BY seconds DESC
"""

WITHIN_A_CONNECTION = with_tables(
    turns=_TURNS,
    numbered_turns=_NUMBERED_TURNS,
    runs=_RUNS_OF_TURNS,
    slow_runs=_SLOW_RUNS_OF_TURNS,
    select=_SLOWEST_OF_EACH_PAIR,
)
"""For each pair of hosts, the costliest `Run` of round trips within one connection."""

# The TCP connections that carried data both ways.
_USED_CONNECTIONS = """
SELECT connections.*,
    started + duration AS ended,
    -- The handshakes take a round trip for TCP, one more for TLS 1.3, and two more for older versions.
    rtt * CASE WHEN tls.version IS NULL THEN 1 WHEN tls.version = 'TLS 1.3' THEN 2 ELSE 3 END AS handshakes_s
FROM connections LEFT JOIN tls USING (transport, stream)
WHERE transport = 'tcp' AND rtt NOT NULL AND client_payload > 0 AND server_payload > 0
"""

# Each connection, with the `pause` since its client's previous connection to that service ended.
# The pause is negative if the two overlap.
_WITH_PAUSES = f"""
SELECT *,
    started - lag(ended) OVER (PARTITION BY client, server, server_port ORDER BY started) AS pause,
    -- A long pause ends a run, and so does an overlap of more than two round trips.
    coalesce(pause, 0) NOT BETWEEN -2 * rtt AND {_PAUSE_S} AS begins_run
FROM used_connections
"""

_NUMBERED_CONNECTIONS = """
SELECT *, count_if(begins_run) OVER (PARTITION BY client, server, server_port ORDER BY started) AS run FROM with_pauses
"""

# Each run of connections.
_RUNS_OF_CONNECTIONS = """
SELECT client, server,
    mode(server_name) AS server_name,
    count(*) AS count,
    median(rtt) AS rtt,
    sum(handshakes_s) AS seconds,
    max(ended) - min(started) AS span_s,
    earliest(first_frame) AS frames,
    min(started) AS time
FROM numbered_connections GROUP BY client, server, server_port, run
"""

# The runs whose handshakes are many and slow, and take at least a third of the run's time.
_SLOW_RUNS_OF_CONNECTIONS = f"""
FROM runs WHERE count >= {_MIN_CONNECTIONS} AND seconds >= {SLOW_S} AND seconds BETWEEN span_s / 3 AND span_s
"""

ACROSS_CONNECTIONS = with_tables(
    used_connections=_USED_CONNECTIONS,
    with_pauses=_WITH_PAUSES,
    numbered_connections=_NUMBERED_CONNECTIONS,
    runs=_RUNS_OF_CONNECTIONS,
    slow_runs=_SLOW_RUNS_OF_CONNECTIONS,
    select=_SLOWEST_OF_EACH_PAIR,
)
"""For each pair of hosts, the costliest `Run` of connections that each open when the one before has done its work."""
