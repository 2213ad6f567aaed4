"""Creates the table `open_requests`: the rows of `transactions` that have no response, with what happened instead."""

from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables

from .broken_paths_table import create_broken_paths
from .context import IS_ANSWERED_UDP, NetworkContext

_MIN_SENDS_PER_REQUEST = 2
_MIN_SENDS = 3

# The requests that expect an answer and have none. A request that `may_block` is meant to wait, as a long poll is.
# DNS has checks of its own, and so have the MTU black holes and idle time-outs, whose streams are in `broken_paths`.
_UNANSWERED = """
FROM transactions
WHERE response_frame IS NULL AND NOT may_block AND protocol != 'dns'
    AND NOT (transport = 'tcp' AND stream IN (FROM broken_paths))
    -- A search of the network, as for printers, is answered from other addresses or by nobody.
    AND NOT is_multicast_or_broadcast(server)
"""

# For each of those requests, the later packets of its connection.
_LATER_PACKETS = f"""
SELECT request_frame, frame, packets.time, payload_bytes,
    tcp_flags & {FIN | RST} > 0 AS closes,
    tcp_flags & {RST} > 0 AS is_reset,
    -- On loopback, only the port tells the two ends apart.
    src = server AND src_port = server_port AS from_server
FROM unanswered JOIN packets USING (transport, stream) WHERE frame > request_frame
"""

# Those packets, summed up for each request.
_AFTERWARDS = """
SELECT request_frame,
    -- The first FIN or RST. These are NULL without one.
    min(time) FILTER (closes) AS closed_at,
    NOT arg_min(from_server, frame) FILTER (closes) AS client_closed,
    arg_min(is_reset, frame) FILTER (closes) AS was_reset,
    -- What the server still sent.
    count(*) FILTER (from_server) AS packets_of_server,
    coalesce(sum(payload_bytes) FILTER (from_server), 0) AS bytes_of_server,
    min(time) FILTER (from_server AND payload_bytes > 0) AS server_spoke_at
FROM later_packets GROUP BY request_frame
"""

# For each connection, how many requests it has and which is the first.
_REQUEST_COUNTS = """
SELECT transport, stream,
    count(*) AS requests,
    min(request_frame) AS first_request_frame
FROM transactions GROUP BY transport, stream
"""

# The connections that have requests.
_CARRIERS = """
SELECT transport, stream, server_name, lost_segments,
    if(encrypted, 'tls', protocol) AS outer_protocol,
    first_request_frame
FROM connections JOIN request_counts USING (transport, stream)
"""

# The pairs of hosts with an ICMP error, which has its own finding.
_REFUSED_BY_ICMP = """
SELECT DISTINCT (quoted_src, quoted_dst) FROM packets WHERE quoted_src NOT NULL AND quoted_dst NOT NULL
"""

# The UDP streams without an answer. Those that are `one_way` are left out, since the capture lacks their way back.
_SILENT_UDP = f"FROM connections WHERE transport = 'udp' AND NOT {IS_ANSWERED_UDP} AND NOT one_way"

# The silent streams whose client repeated its requests: over all its silent streams to one server and port, it sent
# at least `_MIN_SENDS` packets, and `_MIN_SENDS_PER_REQUEST` for each request on average. The repeats show that the
# client got no answer, and not merely that the capture missed one.
_REPEATED = f"""
SELECT (transport, stream) FROM silent_udp LEFT JOIN request_counts USING (transport, stream)
WINDOW service AS (PARTITION BY client, server, server_port)
QUALIFY sum(client_packets) OVER service
    >= greatest({_MIN_SENDS}, {_MIN_SENDS_PER_REQUEST} * sum(requests) OVER service)
"""

# Each unanswered request, with the columns that `create_open_requests` describes.
_DESCRIBED_REQUESTS = """
SELECT unanswered.*, server_name, lost_segments, client_closed, was_reset, packets_of_server, bytes_of_server,
    coalesce(closed_at, (SELECT max(time) FROM packets)) - unanswered.time AS waited_s,
    coalesce(server_spoke_at >= closed_at, true) AS was_silent,
    request_frame = first_request_frame AS is_first,
    outer_protocol != 'http' AND protocol IN ('http', 'grpc') AS is_framed,
    (transport, stream) IN (FROM repeated) AND (client, server) NOT IN (FROM refused_by_icmp) AS was_repeated_unanswered
FROM unanswered LEFT JOIN afterwards USING (request_frame) JOIN carriers USING (transport, stream)
"""

_OPEN_REQUESTS = with_tables(
    unanswered=_UNANSWERED,
    later_packets=_LATER_PACKETS,
    afterwards=_AFTERWARDS,
    request_counts=_REQUEST_COUNTS,
    carriers=_CARRIERS,
    refused_by_icmp=_REFUSED_BY_ICMP,
    silent_udp=_SILENT_UDP,
    repeated=_REPEATED,
    select=_DESCRIBED_REQUESTS,
)


def create_open_requests(packets: NetworkContext) -> None:
    """Create the table `open_requests`. Beside the columns of `transactions`, it has these among others:

    - `waited_s`: the time until the connection was closed, or else until the capture ended.
    - `client_closed`: whether the client closed first. NULL if nobody closed.
    - `was_silent`: the server sent no data before the close, or nobody closed.
    - `is_first`: it is the first request of its connection.
    - `is_framed`: it is HTTP inside HTTP/2 or TLS, where a server also sends control frames that are no answer.
    - `was_repeated_unanswered`: it was sent over UDP again and again, and no ICMP error came back.
    """
    create_broken_paths(packets)
    packets.create_table("open_requests", _OPEN_REQUESTS)
