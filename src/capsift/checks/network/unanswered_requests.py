"""Requests that got no answer, or none within their deadline."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Grade, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_flags import FIN, RST
from capsift.wording import counted, quoted

from . import display_filters
from .context import IS_ANSWERED_UDP, MANY_HOSTS, REQUEST_TEXT, NetworkContext, PairRow
from .idle_timeouts_table import create_broken_paths
from .slow_servers import create_answer_waits

_GAVE_UP_AFTER_S = 0.95
"""A client that closes sooner has more likely lost interest than timed out."""
_SURELY_TIMED_OUT_S = 1.9
_STILL_WAITING_AFTER_S = 10
_DEADLINE_TOLERANCE = 0.95
_MANY_REQUESTS = 3
_MIN_SENDS_OF_EACH = 2
_MIN_SENDS = 3
_LONGEST_TIMEOUT_S = 61
"""Inside TLS, a client that closes later than this has more likely found the connection idle."""
_FAREWELLS = ("QUIT", "Shutdown", "shutdown", "KILL", "Logoff")
"""Requests to which closing the connection is the answer."""

# The requests without an answer, each with how long its client waited. DNS, an MTU black hole and an idle time-out
# have checks of their own.
_OPEN_REQUESTS = f"""
WITH open AS (
    SELECT * FROM transactions WHERE response_frame IS NULL AND NOT may_block AND protocol != 'dns'
        AND NOT (transport = 'tcp' AND stream IN (FROM broken_paths))
        -- A search of the network, as for printers, is answered from other addresses or by nobody.
        AND NOT is_multicast_or_broadcast(server)
), later_packets AS (
    -- On loopback, only the port tells the two ends apart.
    SELECT request_frame, frame, p.time, tcp_flags, payload_bytes,
        src = open.server AND src_port = server_port AS from_server
    FROM open JOIN packets p USING (transport, stream) WHERE frame > request_frame
),
-- What followed each request: who closed the connection and how, and what the server still sent.
-- `closed_at`, `client_closed` and `was_reset` describe the first FIN or RST, and are NULL if there was none.
afterwards AS (
    SELECT request_frame, min(time) FILTER (tcp_flags & {FIN | RST} > 0) AS closed_at,
        NOT arg_min(from_server, frame) FILTER (tcp_flags & {FIN | RST} > 0) AS client_closed,
        arg_min(tcp_flags & {RST} > 0, frame) FILTER (tcp_flags & {FIN | RST} > 0) AS was_reset,
        count(*) FILTER (from_server) AS packets_of_server,
        coalesce(sum(payload_bytes) FILTER (from_server), 0) AS bytes_of_server,
        min(time) FILTER (from_server AND payload_bytes > 0) AS server_spoke_at
    FROM later_packets GROUP BY request_frame
),
-- The pairs of hosts with an ICMP error, which has its own finding.
refused_by_icmp AS (
    SELECT DISTINCT (quoted_src, quoted_dst) FROM packets WHERE quoted_src NOT NULL AND quoted_dst NOT NULL
),
-- The outermost protocol of each connection.
carriers AS (
    SELECT transport, stream, server_name, lost_segments, if(encrypted, 'tls', protocol) AS carrier
    FROM connections
),
-- The first request of each connection, and how many it has.
first_requests AS (
    SELECT transport, stream, min(request_frame) AS first_request, count(*) AS requests FROM transactions GROUP BY ALL
),
-- The unanswered UDP streams whose client sent the service its requests several times over, on average.
-- That shows that it got no answer, and not merely that the capture missed one.
repeated AS (
    SELECT transport, stream FROM connections LEFT JOIN first_requests USING (transport, stream)
    WHERE transport = 'udp' AND NOT {IS_ANSWERED_UDP} AND NOT one_way
    WINDOW service AS (PARTITION BY client, server, server_port)
    QUALIFY sum(client_packets) OVER service
        >= greatest({_MIN_SENDS}, {_MIN_SENDS_OF_EACH} * sum(requests) OVER service)
)
SELECT open.*, server_name, lost_segments, client_closed, was_reset, packets_of_server, bytes_of_server,
    coalesce(server_spoke_at >= closed_at, true) AS was_silent,  -- the server sent no data before the close
    open.request_frame = first_request AS is_first,
    -- HTTP inside HTTP/2 or TLS, where a server also sends control frames that are no answer.
    carrier != 'http' AND protocol IN ('http', 'grpc') AS is_framed,
    (transport, stream) IN (SELECT (transport, stream) FROM repeated)
        AND (open.client, open.server) NOT IN (FROM refused_by_icmp) AS was_repeated_unanswered,
    coalesce(closed_at, (SELECT max(time) FROM packets)) - open.time AS waited_s
FROM open LEFT JOIN afterwards USING (request_frame)
JOIN carriers USING (transport, stream) JOIN first_requests USING (transport, stream)
"""

# Groups the requests in `chosen` by client and service, into the fields of `_Unanswered`.
# A client with many silent UDP servers, such as a network monitor, has one group, whose `server` is the first of them.
_BY_SERVICE = f""", spread AS (
    SELECT *, transport = 'udp' AND count(DISTINCT server) OVER (PARTITION BY protocol, client, server_port)
        > {MANY_HOSTS} AS has_many_servers
    FROM chosen
)
SELECT protocol, client, arg_min(server, request_frame) AS server, count(DISTINCT server) AS servers,
    mode(server_name) AS server_name, server_port AS port, count(*) AS count,
    max(waited_s) AS waited_s, arg_max({REQUEST_TEXT}, waited_s) AS request,
    bool_or(client_closed) AS client_closed, earliest(request_frame) AS frames, min(time) AS time
FROM spread GROUP BY protocol, client, server_port, if(has_many_servers, '', spread.server)
ORDER BY count DESC, time
"""

# Whether the client of an open request waited long enough, which depends on how the wait ended.
_WAITED_LONG_ENOUGH = f"""CASE
    WHEN was_repeated_unanswered THEN waited_s >= {_SURELY_TIMED_OUT_S}
    -- The capture ended first.
    WHEN client_closed IS NULL THEN waited_s >= {_STILL_WAITING_AFTER_S}
    WHEN client_closed OR was_reset THEN waited_s >= {_GAVE_UP_AFTER_S}
    -- The server's FIN counts at once, unless the request asked for it.
    ELSE operation NOT IN {_FAREWELLS}
END"""

# Whether the capture would show an answer to an open request, had there been one.
# `create_answer_waits` makes the table `unprompted`.
_WOULD_SHOW_ANSWER = f"""CASE
    WHEN was_repeated_unanswered THEN true
    WHEN transport = 'udp' THEN server IN (SELECT server FROM transactions WHERE response_frame NOT NULL)
    -- Inside TLS without keys, any message but the first may be one that expects no answer. It counts only if
    -- neither side ever sent unprompted, and the server then sent nothing until the client gave up.
    WHEN protocol = 'tls' THEN client_closed AND packets_of_server > 0 AND (is_first OR (was_silent AND
        waited_s BETWEEN {_SURELY_TIMED_OUT_S} AND {_LONGEST_TIMEOUT_S} AND stream NOT IN (FROM unprompted)))
    -- Bytes that could not be read may have been the answer, unless they are frames of HTTP/2 or TLS.
    WHEN bytes_of_server > 0 AND NOT is_framed THEN false
    -- Otherwise the server must have acknowledged the request, and the capture must lack no segment.
    ELSE packets_of_server > 0 AND lost_segments = 0
END"""

# The open requests that are worth a finding. One that ran into its deadline is left to `_PAST_DEADLINE`.
_UNANSWERED = f"""
WITH chosen AS (
    FROM open_requests
    WHERE NOT coalesce(waited_s >= deadline * {_DEADLINE_TOLERANCE}, false)
        AND {_WAITED_LONG_ENOUGH}
        AND {_WOULD_SHOW_ANSWER}
) {_BY_SERVICE}
"""

# The requests whose deadline passed without an answer, and the gRPC calls that were answered with DEADLINE_EXCEEDED.
_PAST_DEADLINE = f"""
WITH chosen AS (
    SELECT protocol, client, server, server_name, server_port, deadline AS waited_s, operation, statement,
        client_closed, request_frame, time, transport
    FROM open_requests WHERE waited_s >= deadline * {_DEADLINE_TOLERANCE} AND packets_of_server > 0
    UNION ALL
    SELECT protocol, client, server, NULL, server_port, coalesce(deadline, latency), operation, statement,
        false, request_frame, time, transport
    FROM transactions WHERE protocol = 'grpc' AND error LIKE '%DEADLINE_EXCEEDED%'
) {_BY_SERVICE}
"""


@dataclass(frozen=True, kw_only=True)
class _Unanswered(PairRow):
    protocol: str
    servers: int
    port: int
    count: int
    waited_s: float
    """The longest wait."""
    request: str
    """What that wait was for. Empty inside TLS without keys."""
    client_closed: bool | None
    """False if the server closed the connection, and None if it was still open at the end of the capture."""


@check(NETWORK_CHECKS, "no_response", order=25, kinds=["no_response", "deadline_exceeded"])
def unanswered_requests(packets: NetworkContext) -> Iterator[Finding]:
    create_broken_paths(packets)
    create_answer_waits(packets)
    packets.create_table("open_requests", _OPEN_REQUESTS)
    for row in packets.select(_Unanswered, _UNANSWERED):
        yield _no_response_finding(packets, row)
    for row in packets.select(_Unanswered, _PAST_DEADLINE):
        yield _deadline_finding(packets, row)


def _no_response_finding(packets: NetworkContext, row: _Unanswered) -> Finding:
    client, server = packets.describe_ends(row)
    if row.servers > 1:
        server = f"{row.servers} servers, such as {server},"
    summary = f"{server} never answered {counted(row.count, '[request|requests]')} of {client} on port {row.port}"
    if row.request:
        summary += f", such as {quoted(row.request)}" if row.count > 1 else f": {quoted(row.request)}"
    if row.client_closed:
        summary += f". The client gave up after {row.waited_s:.1f} s."
    elif row.client_closed is None:
        summary += f". The capture ends {row.waited_s:.1f} s later."
    else:
        summary += f". The server closed the connection after {row.waited_s:.1f} s."
    severity, confidence = _no_response_grade(row)
    return _finding(packets, row, "no_response", severity, confidence, summary)


def _no_response_grade(row: _Unanswered) -> Grade:
    may_have_lost_interest = row.client_closed and row.waited_s < _SURELY_TIMED_OUT_S and row.count == 1
    if may_have_lost_interest:
        return Grade("low", "possible")
    if row.protocol == "tls":  # without keys, the requests are only inferred from the encrypted traffic
        return Grade("medium", "likely")
    severity: Severity = "high" if row.count >= _MANY_REQUESTS else "medium"
    confidence: Confidence = "confirmed" if row.client_closed else "likely"
    return Grade(severity, confidence)


def _deadline_finding(packets: NetworkContext, row: _Unanswered) -> Finding:
    client, server = packets.describe_ends(row)
    summary = (
        f"{server} did not answer {counted(row.count, '[call|calls]')} of {client} within the deadline: "
        f"{quoted(row.request)} had {row.waited_s:.1f} s."
    )
    severity: Severity = "high" if row.count >= _MANY_REQUESTS else "medium"
    return _finding(packets, row, "deadline_exceeded", severity, "confirmed", summary)


def _finding(
    packets: NetworkContext, row: _Unanswered, kind: str, severity: Severity, confidence: Confidence, summary: str
) -> Finding:
    display_filter = display_filters.between(row.client, row.server if row.servers == 1 else None)
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count, wait_s=row.waited_s, port=row.port)
    return Finding(kind, severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)
