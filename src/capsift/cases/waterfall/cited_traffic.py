"""Queries for the requests, connections and DNS look-ups that a finding cites, and when each began and ended.

`$frames` is the list of the cited frames.
"""

from typing import NamedTuple

from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables

_LONGEST_LOOK_UP_S = 60


class CitedRequest(NamedTuple):
    """A row of `transactions`, with facts of its connection."""

    protocol: str
    transport: str
    stream: int
    client: str
    server: str
    server_name: str | None
    operation: str
    statement: str
    error: str | None
    time: float
    request_frame: int
    response_frame: int | None
    end_frame: int
    """The answer's first frame, or else the one at which the wait for it ended."""
    waited_s: float
    rtt: float | None
    first_frame: int
    """The first frame of the connection."""
    opens_connection: bool
    """Whether this is the first request on a connection whose handshake was captured."""


# The transactions whose request or response is cited.
_REQUESTS = """
FROM transactions
WHERE protocol != 'dns' AND (list_contains($frames, request_frame) OR list_contains($frames, response_frame))
"""

# Each cited request that has no answer, with the first FIN or RST after the request.
_CLOSINGS = f"""
SELECT transport, stream, cited.request_frame,
    min(packets.frame) AS closing_frame,
    min(packets.time) AS closed_at
FROM cited JOIN packets USING (transport, stream)
WHERE cited.response_frame IS NULL AND packets.frame > cited.request_frame AND packets.tcp_flags & {FIN | RST} > 0
GROUP BY ALL
"""

# The first request on each connection that carries a cited request.
_FIRST_REQUESTS = """
SELECT transport, stream, min(request_frame) AS first_request_frame
FROM transactions SEMI JOIN cited USING (transport, stream) GROUP BY ALL
"""

# Each cited request, with its wait. The wait ends with the answer, or else at the close, or else with the
# connection's last frame.
_WAITS = """
SELECT cited.*, connections.server_name, connections.rtt, connections.first_frame,
    connections.saw_syn AND cited.request_frame = first_request_frame AS opens_connection,
    connections.started + connections.duration AS last_seen_at,
    coalesce(cited.response_frame, closing_frame, connections.last_frame) AS end_frame,
    coalesce(cited.latency, closed_at - cited.time, last_seen_at - cited.time, 0) AS waited_s
FROM cited
JOIN connections USING (transport, stream)
JOIN first_requests USING (transport, stream)
LEFT JOIN closings USING (transport, stream, request_frame)
ORDER BY request_frame
"""

CITED_REQUESTS = with_tables(cited=_REQUESTS, closings=_CLOSINGS, first_requests=_FIRST_REQUESTS, select=_WAITS)


class CitedConnection(NamedTuple):
    """A TCP connection. It counts as ended at its last activity, which leaves out idle time before the close."""

    stream: int
    protocol: str
    client: str
    server: str
    server_name: str | None
    first_frame: int
    end_frame: int
    started: float
    ended: float


# Each TCP connection that has a cited frame.
_CITATIONS = """
SELECT transport, stream, count(*) AS citations
FROM packets WHERE transport = 'tcp' AND list_contains($frames, frame) GROUP BY ALL
"""

# The packets of those connections. After a host has announced a zero window, its next packet is taken for the update
# that opens the window again.
_SEGMENTS = """
SELECT *, lag(zero_window) OVER (PARTITION BY stream, from_client ORDER BY frame) AS follows_zero_window
FROM packets SEMI JOIN cited USING (transport, stream)
"""

# The last activity on each connection: data, a sign of lost data, or the update after a zero window.
_LAST_ACTIVITY = """
SELECT transport, stream,
    max(frame) AS end_frame,
    max(time) AS ended
FROM segments WHERE (payload_bytes > 0 AND NOT keep_alive) OR lost_segment OR follows_zero_window
GROUP BY ALL
"""

_MOST_CITED_FIRST = """
FROM connections JOIN cited USING (transport, stream) JOIN last_activity USING (transport, stream)
ORDER BY citations DESC, ended - started DESC, stream
"""

CITED_CONNECTIONS = with_tables(
    cited=_CITATIONS, segments=_SEGMENTS, last_activity=_LAST_ACTIVITY, select=_MOST_CITED_FIRST
)


class CitedLookUp(NamedTuple):
    """A look-up, from a cited query until an answer with an address.

    After a failed query, a client tries other resolvers and other search domains. So the answer that ends the look-up
    may belong to a later query than the cited one.
    """

    started: float | None
    client: str
    server: str
    query_frame: int | None
    name: str | None
    seconds: float


_QUERIES = "FROM dns WHERE list_contains($frames, query_frame) OR list_contains($frames, response_frame)"

# Each cited query, paired with each answered query that may have ended its look-up. If there is no such query, the
# three added columns are NULL.
_OUTCOMES = f"""
SELECT cited.*,
    answered.name AS answered_name,
    answered.response_frame AS answer_frame,
    answered.time + answered.rtt AS answered_at
FROM cited LEFT JOIN answered ON answered.client = cited.client
    -- The same name, perhaps without its search domain: api.test for api.test.corp.example.
    AND starts_with(cited.name || '.', answered.name || '.')
    AND answered.time - cited.time BETWEEN 0 AND {_LONGEST_LOOK_UP_S}
    -- A query that succeeded is paired only with itself.
    AND (cited.rcode IS DISTINCT FROM 'NOERROR' OR answered.query_frame = cited.query_frame)
"""

# Each cited query, timed until the first of those answers, or else until its own response.
_LOOK_UPS = """
SELECT time AS started, client, server, query_frame,
    coalesce(arg_min(answered_name, answer_frame), outcomes.name) AS name,
    coalesce(min(answered_at) - time, rtt) AS seconds
FROM outcomes GROUP BY time, client, server, query_frame, outcomes.name, rtt
"""

LONGEST_CITED_LOOK_UP = with_tables(
    cited=_QUERIES,
    answered="FROM dns WHERE len(answers) > 0",
    outcomes=_OUTCOMES,
    look_ups=_LOOK_UPS,
    select="FROM look_ups WHERE seconds NOT NULL ORDER BY seconds DESC, query_frame LIMIT 1",
)
