"""TCP: the connections with loss, stalls or resets, and the attempts that failed."""

from capsift.framing.tcp_flags import RST
from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

_CONNECTION_TOTALS = """
SELECT count(*) AS connections,
    p50(rtt) AS rtt_p50_ms,
    p95(rtt) AS rtt_p95_ms
FROM connections WHERE transport = 'tcp'
"""

_PACKET_TOTALS = f"""
SELECT count(*) FILTER (retransmission OR fast_retransmission OR spurious_retransmission) AS retransmissions,
    count(*) FILTER (out_of_order) AS out_of_order,
    count(*) FILTER (lost_segment) AS lost_segments,
    count(*) FILTER (duplicate_ack) AS duplicate_acks,
    count(*) FILTER (zero_window) AS zero_windows,
    count(*) FILTER (window_full) AS window_full,
    count(*) FILTER (tcp_flags & {RST} > 0) AS resets
FROM packets
"""

_TOTALS = with_tables(
    connection_totals=_CONNECTION_TOTALS, packet_totals=_PACKET_TOTALS, select="FROM connection_totals, packet_totals"
)

_TROUBLE_COUNT = "retransmissions + lost_segments + zero_windows"

# Each connection with loss, a stall or a reset, the worst first.
_TROUBLED = f"""
SELECT stream,
    endpoint(client, client_port) AS client,
    endpoint(server, server_port) AS server,
    state, packets, retransmissions, lost_segments, zero_windows,
    ms(rtt) AS rtt_ms,
    first_frame AS frame
FROM connections WHERE transport = 'tcp' AND ({_TROUBLE_COUNT} > 0 OR state = 'reset')
ORDER BY {_TROUBLE_COUNT} DESC, stream
"""

_STATES = """
SELECT state, count(*) AS connections FROM connections WHERE transport = 'tcp'
GROUP BY state ORDER BY count(*) DESC, state
"""

# Each way in which a client failed to connect to a server.
_FAILED = """
SELECT client, server, state,
    count(*) AS connections,
    each(server_port) AS ports,
    min(first_frame) AS frame
FROM connections WHERE transport = 'tcp' AND state IN ('unanswered', 'refused', 'half_open')
GROUP BY client, server, state ORDER BY count(*) DESC, frame
"""

SUMMARY = Protocol(
    layers=("tcp",),
    suggested_by=(),  # open_capture never suggests this summary
    own_columns={"state"},
    facts=_TOTALS,
    views={"troubled": _TROUBLED, "states": _STATES, "failed": _FAILED},
)
PROTOCOLS.add("tcp", SUMMARY, order=60)
