"""The query for the table `time_split`: each connection in `steps`, with its seconds divided by cause.

It reads these working tables:

- `steps` has each packet, with the `pause` before it and the `cause` of that pause.
- `lead_times` has each data packet. Its `transit` is the network's share of the silence before the packet.
- `waits` has each wait of a request for the server's response.
- `legs` has each connection's round trip, divided at the place of the capture into `client_leg` and `server_leg`.
"""

from capsift.packets.index.query_steps import with_tables

# Each connection's pauses that loss or a full receive buffer explains, and its number of data packets.
_BY_CAUSE = """
SELECT stream,
    coalesce(sum(pause) FILTER (cause = 'loss'), 0) AS loss_s,
    coalesce(sum(pause) FILTER (cause = 'client_full'), 0) AS client_full_s,
    coalesce(sum(pause) FILTER (cause = 'server_full'), 0) AS server_full_s,
    count(*) FILTER (is_data) AS segments
FROM steps GROUP BY stream
"""

# Each connection's time in the network, and the part of it that lay within a request or a response.
_IN_TRANSIT = """
SELECT stream,
    sum(transit) AS transit_s,
    coalesce(sum(transit) FILTER (is_transfer), 0) AS transfer_s
FROM lead_times GROUP BY stream
"""

# How long each connection waited for its server, if it did.
_WAITED = "SELECT stream, sum(seconds) AS server_s FROM waits GROUP BY stream"

# Each connection's own columns, and the sums above. Its `rtt` is taken from `legs`, which can measure a round trip
# even if the handshake was not captured.
_SPLIT = """
SELECT connections.* REPLACE (legs.rtt AS rtt), legs.server_leg, legs.client_leg,
    segments, transfer_s, loss_s, client_full_s, server_full_s,
    coalesce(waited.server_s, 0) AS server_s,
    loss_s + transit_s AS network_s,
    client_full_s + server_full_s AS receiver_s
FROM by_cause
JOIN in_transit USING (stream)
JOIN connections USING (stream)
JOIN legs USING (stream)
LEFT JOIN waited USING (stream)
WHERE connections.transport = 'tcp'
"""

TIME_SPLIT = with_tables(by_cause=_BY_CAUSE, in_transit=_IN_TRANSIT, waited=_WAITED, select=_SPLIT)
