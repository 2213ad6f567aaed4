"""The queries that choose the rows of `open_requests` that are worth a finding, and group them by service.

A request without a response proves nothing by itself. Its client must have waited long enough, and the capture must be
one that would show an answer.

The docstring of `open_requests_table.create_open_requests` describes the main columns that these queries read.
"""

from dataclasses import dataclass

from capsift.packets.index.query_steps import with_tables

from .context import MANY_HOSTS, REQUEST_TEXT, PairRow

_GAVE_UP_AFTER_S = 0.95
"""A client that closes sooner has more likely lost interest than timed out."""
SURELY_TIMED_OUT_S = 1.9
_STILL_WAITING_AFTER_S = 10
_DEADLINE_TOLERANCE = 0.95
_LONGEST_TIMEOUT_S = 61
"""Inside TLS, a client that closes later than this has more likely found the connection idle."""
_FAREWELLS = ("QUIT", "Shutdown", "shutdown", "KILL", "Logoff")
"""Requests to which closing the connection is the answer."""

# `deadline` is how many seconds the client said it would wait, or NULL if it did not say.
_RAN_INTO_DEADLINE = f"coalesce(waited_s >= deadline * {_DEADLINE_TOLERANCE}, false)"


@dataclass(frozen=True, kw_only=True)
class Unanswered(PairRow):
    """The unanswered requests of one client to one service, or to one port of many `servers`."""

    protocol: str
    servers: int
    port: int
    count: int
    waited_s: float
    """The longest wait. A client that ran into its deadline counts as having waited just that long."""
    request: str
    """What that wait was for. Empty inside TLS without keys."""
    client_closed: bool | None
    """False if the server closed the connection, and None if it was still open at the end of the capture."""


# The open requests whose client waited long enough, which depends on how the wait ended.
_LONG_AWAITED = f"""
FROM open_requests
WHERE NOT {_RAN_INTO_DEADLINE} AND CASE
    -- The request was sent over UDP again and again.
    WHEN was_repeated_unanswered THEN waited_s >= {SURELY_TIMED_OUT_S}
    -- The capture ended first.
    WHEN client_closed IS NULL THEN waited_s >= {_STILL_WAITING_AFTER_S}
    WHEN client_closed OR was_reset THEN waited_s >= {_GAVE_UP_AFTER_S}
    -- The server's FIN counts at once, unless the request asked for it.
    ELSE operation NOT IN {_FAREWELLS} END
"""

# Each long-awaited request, with the signs of whether the capture would show an answer. The table `unprompted` lists
# the streams in which one side sent again after a silence, with nothing from the other side in between.
_SIGNS = f"""
SELECT *,
    server IN (SELECT server FROM transactions WHERE response_frame NOT NULL) AS server_answered_others,
    packets_of_server > 0 AS was_acknowledged,
    -- Bytes that could not be read may have been the answer, unless they are frames of HTTP/2 or TLS.
    bytes_of_server > 0 AND NOT is_framed AS may_have_unread_answer,
    -- Inside TLS without keys, any message but the first may be one that expects no answer. It counts only if neither
    -- side ever sent unprompted, and the server then sent nothing for as long as a time-out lasts.
    was_silent AND waited_s BETWEEN {SURELY_TIMED_OUT_S} AND {_LONGEST_TIMEOUT_S} AS looks_like_timeout,
    is_first OR (looks_like_timeout AND stream NOT IN (FROM unprompted)) AS tls_expects_answer
FROM long_awaited
"""

# The long-awaited requests whose answer the capture would have shown, had there been one.
_SURELY_UNANSWERED = """
FROM signs WHERE CASE
    WHEN was_repeated_unanswered THEN true
    WHEN transport = 'udp' THEN server_answered_others
    WHEN protocol = 'tls' THEN tls_expects_answer AND was_acknowledged AND client_closed
    WHEN may_have_unread_answer THEN false
    ELSE was_acknowledged AND lost_segments = 0 END
"""

# The requests whose deadline passed without an answer, and the gRPC calls that were answered with DEADLINE_EXCEEDED.
_OVERDUE = f"""
SELECT protocol, transport, client, server, server_port, operation, statement, request_frame, time,
    server_name,
    client_closed,
    deadline AS waited_s
FROM open_requests WHERE {_RAN_INTO_DEADLINE} AND packets_of_server > 0
UNION ALL
SELECT protocol, transport, client, server, server_port, operation, statement, request_frame, time,
    NULL AS server_name,
    false AS client_closed,
    coalesce(deadline, latency) AS waited_s
FROM transactions WHERE protocol = 'grpc' AND error LIKE '%DEADLINE_EXCEEDED%'
"""

# Each `chosen` request, with its `server_group`, which is usually its server. If a client has many silent UDP servers
# on one port, as a network monitor may, they all share the group ''.
_IN_GROUPS = f"""
SELECT *,
    count(DISTINCT server) OVER (PARTITION BY protocol, client, server_port) > {MANY_HOSTS} AS has_many_servers,
    if(transport = 'udp' AND has_many_servers, '', server) AS server_group
FROM chosen
"""

# Each group of requests, as the fields of `Unanswered`.
_BY_SERVICE = f"""
SELECT protocol, client, server_port AS port,
    arg_min(server, request_frame) AS server,
    count(DISTINCT server) AS servers,
    mode(server_name) AS server_name,
    count(*) AS count,
    max(waited_s) AS waited_s,
    arg_max({REQUEST_TEXT}, waited_s) AS request,
    bool_or(client_closed) AS client_closed,
    earliest(request_frame) AS frames,
    min(time) AS time
FROM in_groups GROUP BY protocol, client, server_port, server_group
ORDER BY count DESC, time
"""

NEVER_ANSWERED = with_tables(
    long_awaited=_LONG_AWAITED, signs=_SIGNS, chosen=_SURELY_UNANSWERED, in_groups=_IN_GROUPS, select=_BY_SERVICE
)
"""The requests without an answer, other than those past a deadline. It also reads the table `unprompted`."""

PAST_DEADLINE = with_tables(chosen=_OVERDUE, in_groups=_IN_GROUPS, select=_BY_SERVICE)
"""The requests that got no answer within their deadline."""
