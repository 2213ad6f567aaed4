"""TCP: the connections with loss, stalls or resets, and the attempts that failed."""

from capsift.packets.tcp_flags import RST

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("tcp",),
    suggested_by=(),
    own_columns={"state"},
    facts=f"""
        WITH connection_totals AS (
            SELECT count(*) AS connections, p50(rtt) AS rtt_p50_ms, p95(rtt) AS rtt_p95_ms
            FROM connections WHERE transport = 'tcp'
        ), packet_totals AS (
            SELECT
                count(*) FILTER (retransmission OR fast_retransmission OR spurious_retransmission) AS retransmissions,
                count(*) FILTER (out_of_order) AS out_of_order, count(*) FILTER (lost_segment) AS lost_segments,
                count(*) FILTER (duplicate_ack) AS duplicate_acks, count(*) FILTER (zero_window) AS zero_windows,
                count(*) FILTER (window_full) AS window_full, count(*) FILTER (tcp_flags & {RST} = {RST}) AS resets
            FROM packets
        )
        SELECT * FROM connection_totals, packet_totals""",
    views={
        "troubled": """
            SELECT stream, endpoint(client, client_port) AS client, endpoint(server, server_port) AS server, state,
                packets, retransmissions, lost_segments, zero_windows, ms(rtt) AS rtt_ms, first_frame AS frame
            FROM connections WHERE transport = 'tcp'
                AND (retransmissions + lost_segments + zero_windows > 0 OR state = 'reset')
            ORDER BY retransmissions + lost_segments + zero_windows DESC, stream""",
        "states": """
            SELECT state, count(*) AS connections FROM connections WHERE transport = 'tcp'
            GROUP BY state ORDER BY count(*) DESC, state""",
        "failed": """
            SELECT client, server, state, count(*) AS connections, each(server_port) AS ports, min(first_frame) AS frame
            FROM connections WHERE transport = 'tcp' AND state IN ('unanswered', 'refused', 'half_open')
            GROUP BY 1, 2, 3 ORDER BY count(*) DESC, frame""",
    },
)
PROTOCOLS.add("tcp", SUMMARY, order=60)
