"""Creates the table `query_loops`: database statements that a client repeated many times, one after another.

A *run* is a series of queries of which each follows the previous answer at once. A *loop* is one statement that is
repeated often within a run. Statements are compared by their shape, without their values.
"""

from capsift.packets.index.query_steps import with_tables

from .context import NetworkContext
from .delay_thresholds import SLOW_S
from .time_split import create_time_split

SQL_PROTOCOLS = ("postgresql", "mysql", "tds")
_OTHER_PROTOCOLS = ("redis", "mongodb")
_MIN_REPEATS = 20
_LOOP_PAUSE_S = 0.05
"""A client that pauses longer between two queries is polling, and not in a loop."""
_MAX_SHAPES_IN_A_LOOP = 3
"""With more shapes that repeat, the client runs whole transactions, as a load test does."""
_MIN_QUERIES_PER_REQUEST = 5
# These repeat by design, and no join or batch would replace them: first those of SQL, then of Redis and MongoDB.
_NO_DATA_OPERATIONS = ("BEGIN", "START", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "FETCH", "PREPARE")
_NO_DATA_COMMANDS = ("PING", "SCAN", "MULTI", "EXEC", "PUBLISH", "ping", "hello")

# The answered database queries, except those that are meant to wait for an event (`may_block`). `client_leg` is the
# round trip from the place of the capture to the client, which adds to each pause that the capture shows.
_QUERIES = f"""
SELECT transactions.*,
    time + latency AS answered_at,
    {_LOOP_PAUSE_S} + coalesce(legs.client_leg, 0) AS max_pause_s
FROM transactions LEFT JOIN legs USING (stream)
WHERE latency NOT NULL AND NOT may_block AND protocol IN {SQL_PROTOCOLS + _OTHER_PROTOCOLS}
"""

# In the next four steps, `{scope}` stands for the columns that all queries of a run share.

# Each query, with whether it starts a run. The pause is NULL for the first query, and negative for one that was sent
# before the previous answer came.
_PAUSED = """
SELECT *,
    time - lag(answered_at) OVER (PARTITION BY {scope} ORDER BY request_frame) AS pause_s,
    pause_s IS NULL OR pause_s NOT BETWEEN 0 AND max_pause_s AS starts_run
FROM queries
"""

# Each query with the number of its run, which counts the starts so far:
#     starts_run  yes  no  no  yes  no
#     run         1    1   1   2    2
_NUMBERED = """
SELECT *,
    count_if(starts_run) OVER (PARTITION BY {scope} ORDER BY request_frame) AS run
FROM paused
"""

# The statements that are repeated often within a run. The macro `earliest` lists the first few frames, as evidence.
_REPEATED = f"""
SELECT {{scope}}, run, protocol, statement,
    count(*) AS count,
    max(answered_at) - min(time) AS seconds,
    list(DISTINCT stream) AS streams,
    earliest(request_frame) AS frames,
    min(time) AS time
FROM numbered WHERE statement != '' AND operation NOT IN {_NO_DATA_OPERATIONS + _NO_DATA_COMMANDS}
GROUP BY {{scope}}, run, protocol, statement HAVING count(*) >= {_MIN_REPEATS}
"""

# Those statements are loops, unless their run has too many of them.
_LOOPS = f"""
SELECT client, server, protocol, statement, count, seconds, frames, time, streams
FROM repeated QUALIFY count(*) OVER (PARTITION BY {{scope}}, run) <= {_MAX_SHAPES_IN_A_LOOP}
"""
_LOOPS_IN_SCOPE = with_tables(paused=_PAUSED, numbered=_NUMBERED, repeated=_REPEATED, select=_LOOPS)

# The longest loop of each statement between two hosts. Outside SQL, only a slow one counts.
_LONGEST = f"""
FROM loops WHERE protocol IN {SQL_PROTOCOLS} OR seconds >= {SLOW_S}
QUALIFY row_number() OVER (PARTITION BY client, server, statement ORDER BY count DESC, seconds DESC, time) = 1
"""

# The database's client is often a server itself, such as a web application. If it makes one query for each of many
# requests, it is not in a loop. So a loop must have several queries for each request that its client served meanwhile.
_NOT_ONE_PER_REQUEST = f"""
FROM longest
WHERE count >= {_MIN_QUERIES_PER_REQUEST} * (
    SELECT count(*) FROM transactions served
    WHERE served.server = longest.client AND served.protocol != longest.protocol
        AND served.time BETWEEN longest.time AND longest.time + longest.seconds
)
ORDER BY seconds DESC
"""

# A loop stays on one connection, or takes another from its pool each time.
_QUERY_LOOPS = with_tables(
    queries=_QUERIES,
    on_one_connection=_LOOPS_IN_SCOPE.format(scope="client, server, stream"),
    across_connections=_LOOPS_IN_SCOPE.format(scope="client, server"),
    loops="FROM on_one_connection UNION ALL FROM across_connections",
    longest=_LONGEST,
    select=_NOT_ONE_PER_REQUEST,
)


def create_query_loops(packets: NetworkContext) -> None:
    """Create the table `query_loops`, with the longest loop of each statement between each pair of hosts."""
    create_time_split(packets)  # for its table `legs`
    packets.create_table("query_loops", _QUERY_LOOPS)
