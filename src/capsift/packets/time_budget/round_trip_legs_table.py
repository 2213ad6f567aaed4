"""The query for the table `legs`: the two parts of a TCP connection's round trip, as seen from the capture.

    client  <-- client_leg -->  place of the capture  <-- server_leg -->  server

Each leg is the time there and back. The handshake gives both. Without one, as for a pooled connection, the quickest
acknowledgements do.
"""

from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_flag_conditions import IS_SYN_ACK

_MIN_ACKS_FOR_A_LEG = 3

# The connections that carried data, and were long or had trouble.
_EXAMINED = """
SELECT transport, stream, started, rtt FROM connections
WHERE transport = 'tcp' AND client_payload + server_payload > 0
    AND (duration >= {shortest_s} OR zero_windows > 0 OR stream IN (SELECT stream FROM retransmitted))
"""

# For each of them, the times of its handshake and of the acknowledgements that each end sent.
_MEASURED = f"""
SELECT stream,
    examined.rtt AS handshake_s,
    min(time) FILTER ({IS_SYN_ACK}) - examined.started AS syn_ack_s,
    min(ack_rtt) FILTER (NOT from_client) AS quickest_server_ack_s,
    min(ack_rtt) FILTER (from_client) AS quickest_client_ack_s,
    count(ack_rtt) FILTER (NOT from_client) AS server_acks,
    count(ack_rtt) FILTER (from_client) AS client_acks
FROM packets JOIN examined USING (transport, stream)
GROUP BY stream, examined.rtt, examined.started
"""

# The legs and their sum. They are NULL with neither a handshake nor enough acknowledgements.
_LEGS = f"""
SELECT stream,
    CASE WHEN handshake_s NOT NULL THEN syn_ack_s
        WHEN least(client_acks, server_acks) >= {_MIN_ACKS_FOR_A_LEG} THEN quickest_server_ack_s END AS server_leg,
    coalesce(handshake_s, server_leg + quickest_client_ack_s) AS rtt,
    rtt - server_leg AS client_leg
FROM measured
"""


def legs_query(shortest_s: float) -> str:
    """Return the query, which needs the table `retransmitted`.

    A connection that lasts less than `shortest_s` gets a row only if it had loss or a zero window.
    """
    return with_tables(examined=_EXAMINED.format(shortest_s=shortest_s), measured=_MEASURED, select=_LEGS)
