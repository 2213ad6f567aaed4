"""The query for the runs of requests in which a server's sluggish answers add up.

A *run* is a client's requests to one service, of which each follows the previous answer at once. The query needs the
tables that `create_answer_waits` and `create_query_loops` make.
"""

from capsift.packets.index.query_steps import with_tables

from .context import REQUEST_TEXT
from .delay_thresholds import SLOW_S, VERY_SLOW_S

_SLUGGISH_S = 0.1
_PAUSE_S = 0.15
_ROUND_TRIPS_TO_CONNECT = 3  # for the handshakes of TCP and TLS
_MIN_ANSWERS = 3
_MIN_SHARE_OF_TIME = 0.7

# The streams in which a wait may be TCP's doing, and not the server's.
_DELAYED_BY_TCP = "SELECT stream FROM retransmitted UNION SELECT stream FROM delayed_acks"

# Each service's quickest answer. It stands in for the round trip where that was not measured.
_QUICKEST = "SELECT server, server_port, min(latency) AS quickest_s FROM transactions GROUP BY server, server_port"

# The answered requests in the other streams. One that `may_block`, such as a long poll, is meant to wait.
_ANSWERED = """
FROM transactions JOIN quickest USING (server, server_port) ANTI JOIN delayed_by_tcp USING (stream)
WHERE transport = 'tcp' AND latency NOT NULL AND NOT may_block
"""

# Each of them with the server's own time: the latency, less the round trip from the place of the capture to the server,
# which is `server_leg`. `opening_s` is the time that the client would need to open a new connection.
_REQUESTS = f"""
SELECT answered.*,
    time + latency AS answered_at,
    latency - coalesce(legs.server_leg, connections.rtt, quickest_s) AS server_s,
    coalesce({_ROUND_TRIPS_TO_CONNECT} * connections.rtt, 0) AS opening_s
FROM answered JOIN connections USING (transport, stream) LEFT JOIN legs USING (stream)
"""

# Each request, with whether it starts a new run: its pause is longer than opening a connection explains, or is negative
# because the previous answer had not yet come.
_PAUSED = f"""
SELECT *,
    time - lag(answered_at) OVER (PARTITION BY client, server, server_port ORDER BY time) AS pause_s,
    coalesce(pause_s, 0) NOT BETWEEN 0 AND {_PAUSE_S} + opening_s AS starts_new_run
FROM requests
"""

# Each request with the number of its run, which counts the starts so far:
#     starts_new_run  no  no  yes  no
#     run             0   0   1    1
_NUMBERED = """
SELECT *,
    count_if(starts_new_run) OVER (PARTITION BY client, server, server_port ORDER BY time) AS run
FROM paused
"""

# The sluggish answers of each run, summed up. `seconds` is the server's time in all of them.
_RUNS = f"""
SELECT client, server,
    server_port AS port,
    count(*) AS count,
    sum(server_s) AS seconds,
    max(server_s) AS longest_s,
    arg_max({REQUEST_TEXT}, server_s) AS request,
    earliest(request_frame) AS frames,
    min(time) AS time,
    max(answered_at) AS ended
FROM numbered WHERE server_s >= {_SLUGGISH_S}
GROUP BY client, server, server_port, run HAVING count(*) >= {_MIN_ANSWERS}
"""

# The slow runs whose time went mostly to the server, with whether the client is itself a server that kept somebody
# waiting throughout.
_SLOW_RUNS = f"""
SELECT *,
    EXISTS (
        FROM answer_waits wait
        WHERE wait.server = runs.client AND wait.time <= runs.time AND wait.answered_at >= runs.ended
    ) AS kept_another_waiting
FROM runs WHERE seconds >= {SLOW_S} AND seconds >= (ended - time) * {_MIN_SHARE_OF_TIME}
"""

# The clients and services for which at least one answer was slow by itself.
_SLOW_ANSWERS = f"SELECT client, server, server_port AS port FROM answer_waits WHERE seconds >= {SLOW_S}"

# For each client and service, the costliest run. Those with a slow answer or a loop of queries are left out, since
# other checks report them.
_COSTLIEST = f"""
FROM slow_runs
ANTI JOIN slow_answers USING (client, server, port)
ANTI JOIN query_loops USING (client, server)
WHERE seconds >= {VERY_SLOW_S} OR kept_another_waiting
QUALIFY row_number() OVER (PARTITION BY client, server, port ORDER BY seconds DESC) = 1
ORDER BY seconds DESC
"""

SLUGGISH_RUNS = with_tables(
    delayed_by_tcp=_DELAYED_BY_TCP,
    quickest=_QUICKEST,
    answered=_ANSWERED,
    requests=_REQUESTS,
    paused=_PAUSED,
    numbered=_NUMBERED,
    runs=_RUNS,
    slow_runs=_SLOW_RUNS,
    slow_answers=_SLOW_ANSWERS,
    select=_COSTLIEST,
)
