"""The N+1 pattern in databases: many statements of one shape, each sent when the one before has been answered."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import quoted

from . import display_filters
from .context import NetworkContext, PairRow
from .delay_thresholds import SLOW_S, severity_of_delay
from .time_split import create_time_split

_MIN_REPEATS = 20
_LOOP_PAUSE_S = 0.05
"""A client that pauses longer between two queries is polling, and not in a loop."""
_MAX_SHAPES_IN_A_LOOP = 3
"""With more shapes that repeat, the client runs whole transactions, as a load test does."""
_MIN_QUERIES_PER_REQUEST = 5
_SQL_PROTOCOLS = ("postgresql", "mysql", "tds")
_OTHER_PROTOCOLS = ("redis", "mongodb")
# These repeat by design, and no join or batch would replace them: first those of SQL, then of Redis and MongoDB.
_NO_DATA_OPERATIONS = ("BEGIN", "START", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "RELEASE", "FETCH", "PREPARE")
_NO_DATA_COMMANDS = ("PING", "SCAN", "MULTI", "EXEC", "PUBLISH", "ping", "hello")


def _loops_within(partition: str) -> str:
    """Return SQL that finds loops in the table `queries`, within each group of the columns in `partition`.

    A loop is one statement that is repeated often within a run of back-to-back queries. A run in which more than
    `_MAX_SHAPES_IN_A_LOOP` statements repeat so often has no loops.
    """
    return f"""
    WITH paused AS (
        SELECT *, time - lag(time + latency) OVER (PARTITION BY {partition} ORDER BY request_frame) AS pause
        FROM queries
    ),
    -- A new run begins at the first query (no pause), after a long pause, and at a query that was sent before the
    -- previous answer came (a negative pause).
    -- `client_leg` is the round trip from the place of the capture to the client.
    numbered AS (
        SELECT *, count_if(coalesce(pause, -1) NOT BETWEEN 0 AND {_LOOP_PAUSE_S} + client_leg)
            OVER (PARTITION BY {partition} ORDER BY request_frame) AS run
        FROM paused
    )
    SELECT client, server, protocol, statement, count(*) AS count, max(time + latency) - min(time) AS seconds,
        earliest(request_frame) AS frames, min(time) AS time, list(DISTINCT stream) AS streams
    FROM numbered WHERE statement != '' AND operation NOT IN {_NO_DATA_OPERATIONS + _NO_DATA_COMMANDS}
    GROUP BY {partition}, run, protocol, statement HAVING count(*) >= {_MIN_REPEATS}
    QUALIFY count(*) OVER (PARTITION BY {partition}, run) <= {_MAX_SHAPES_IN_A_LOOP}
    """


# A loop stays on one connection, or takes another from its pool each time. A server that makes one query for each of
# many requests that it gets is not in a loop.
_LOOPS = f"""
WITH queries AS (
    SELECT transactions.*, coalesce(client_leg, 0) AS client_leg FROM transactions LEFT JOIN legs USING (stream)
    WHERE latency NOT NULL AND NOT may_block AND protocol IN {_SQL_PROTOCOLS + _OTHER_PROTOCOLS}
),
on_one_connection AS ({_loops_within("client, server, stream")}),
across_connections AS ({_loops_within("client, server")}),
-- The longest loop of each statement. Outside SQL, only a slow one counts.
longest AS (
    FROM (FROM on_one_connection UNION ALL FROM across_connections)
    WHERE protocol IN {_SQL_PROTOCOLS} OR seconds >= {SLOW_S}
    QUALIFY row_number() OVER (PARTITION BY client, server, statement ORDER BY count DESC, seconds DESC, time) = 1
)
-- Keep the loops that have several queries for each request that their client itself got meanwhile.
FROM longest l WHERE count >= {_MIN_QUERIES_PER_REQUEST} * (
    SELECT count(*) FROM transactions served
    WHERE served.server = l.client AND served.protocol != l.protocol AND served.time BETWEEN l.time AND l.time + seconds
)
ORDER BY seconds DESC
"""


@dataclass(frozen=True, kw_only=True)
class _Loop(PairRow):
    protocol: str
    statement: str
    count: int
    seconds: float


def create_query_loops(packets: NetworkContext) -> None:
    """Create the table `query_loops`, with the longest loop of each statement between each pair of hosts."""
    create_time_split(packets)
    packets.create_table("query_loops", _LOOPS)


@check(NETWORK_CHECKS, "query_loops", order=32, kinds=["n_plus_one"])
def query_loops(packets: NetworkContext) -> Iterator[Finding]:
    create_query_loops(packets)
    for row in packets.select(_Loop, "FROM query_loops"):
        client, server = packets.describe_ends(row)
        remedy = "A join or a batch" if row.protocol in _SQL_PROTOCOLS else "A pipeline or a batch"
        summary = (
            f"{client} sent {server} {row.count} statements of one shape, one after another, which took "
            f"{row.seconds:.1f} s: {quoted(row.statement)}. {remedy} would need one round trip."
        )
        display_filter = display_filters.between(row.client, row.server, "tcp.len > 0")
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count, total_s=row.seconds)
        severity = severity_of_delay(row.seconds)
        yield Finding("n_plus_one", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
