"""The `connections` table as query_sql shows it: with the parts of each connection's time, and how it was closed.

A *turn* is a run of data packets in one direction: a request or a response. The queries read these tables of `pauses`:

- `steps` has a row for each packet. Its `data_before` counts the connection's earlier data packets, so `stream` and
  `data_before` together identify a data packet with the acknowledgements that lead up to it.
- `lead_times` has the `silence` before each data packet, without the time lost to retransmissions or a zero window.
  `transit` is the part of that silence which is charged to the network.
- `waits` has each wait for the server's response, and `delayed_acks` each wait for an acknowledgement that was held.
- `time_split` has each connection's totals, such as `server_s`, `loss_s` and `receiver_s` (the zero windows).
"""

from pathlib import Path

from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.query_steps import with_tables

from .pauses import pause_tables

_VERSION = 3
_TABLE = "connections.parquet"
_LOOKUP_LEAD_S = 1
"""A look-up belongs to a connection that begins this soon after its answer."""

# The time lost to delayed acknowledgements before each data packet.
_HELD = "SELECT stream, data_before, sum(seconds) AS held_s FROM delayed_acks GROUP BY stream, data_before"

# The silence before each data packet, divided into the `transit` that the network needed, and the rest.
_SILENCES = """
SELECT stream, steps.from_client, lead_times.transit,
    coalesce(steps.continues_turn, false) AS is_within_turn,
    coalesce(held.held_s, 0) AS held_s,
    -- A wait for the server is already in server_s. It must not count as a stall too, though it can lie within
    -- the server's turn, after TLS 1.3's session tickets.
    if(steps.frame IN (SELECT frame FROM waits), 0, lead_times.silence - transit) AS rest_s
FROM lead_times JOIN steps USING (stream, data_before) LEFT JOIN held USING (stream, data_before)
WHERE steps.is_data
"""

# Each silence without its delayed acknowledgement, which is taken out of the transit first, and then out of the rest.
# With 10 ms of transit, a rest of 50 ms and 40 ms held, no transit and a rest of 20 ms are left.
_NET_SILENCES = """
SELECT *,
    greatest(transit - held_s, 0) AS net_transit_s,
    greatest(held_s - transit, 0) AS held_beyond_transit_s,
    greatest(rest_s - held_beyond_transit_s, 0) AS net_rest_s
FROM silences
"""

# Each connection's silences, summed up by what they went to.
_PARTS = """
SELECT stream,
    -- Before a new turn.
    sum(if(is_within_turn, 0, transit)) AS round_trips_s,
    sum(if(from_client AND NOT is_within_turn, rest_s, 0)) AS client_s,
    -- Within a turn.
    sum(held_s) AS delayed_ack_s,
    sum(if(is_within_turn, net_transit_s, 0)) AS transfer_s,
    sum(if(is_within_turn, net_rest_s, 0)) AS stall_s
FROM net_silences GROUP BY stream
"""

# Each TCP connection's duration by cause.
_DURATIONS = """
SELECT time_split.transport, stream, time_split.server_s, time_split.loss_s, time_split.receiver_s,
    parts.* EXCLUDE (stream),
    time_split.duration - server_s - round_trips_s - parts.transfer_s - loss_s - receiver_s - delayed_ack_s - stall_s
        - client_s AS unexplained_s
FROM time_split JOIN parts USING (stream)
"""

# The same, to the microsecond. What no cause explains is idle time.
_BUDGET = """
SELECT transport, stream,
    round(server_s, 6) AS server_s,
    round(round_trips_s, 6) AS round_trips_s,
    round(transfer_s, 6) AS transfer_s,
    round(loss_s, 6) AS loss_s,
    round(receiver_s, 6) AS zero_window_s,
    round(delayed_ack_s, 6) AS delayed_ack_s,
    round(stall_s, 6) AS stall_s,
    round(client_s, 6) AS client_s,
    round(greatest(unexplained_s, 0), 6) AS idle_s
FROM durations
"""

# The first FIN or RST of each connection.
_CLOSINGS = f"""
SELECT transport, stream,
    min(frame) AS closing_frame,
    min(time) AS closed_at,
    arg_min(from_client, frame) AS closed_by_client
FROM packets WHERE transport = 'tcp' AND tcp_flags & {FIN | RST} > 0 GROUP BY transport, stream
"""

# The time from each connection's last data to its close.
_LAST_SILENCES = """
SELECT transport, stream,
    round(any_value(closed_at) - max(time), 6) AS silence_before_close_s
FROM packets JOIN closings USING (transport, stream)
WHERE payload_bytes > 0 AND NOT keep_alive AND frame <= closing_frame
GROUP BY transport, stream
"""

# Each address in a DNS answer, with when the client got it.
_ADDRESSES = """
SELECT client,
    unnest(answers) AS address,
    time + rtt AS answered_at,
    rtt AS lookup_s
FROM dns WHERE rtt NOT NULL
"""

# The DNS look-up that gave each connection its server's address.
# The ASOF join picks the last answer before the start: of answers at 1 s and 5 s, a start at 5.2 s gets the second.
_LOOKUPS = f"""
SELECT transport, stream, lookup_s AS dns_s
FROM connections ASOF JOIN addresses
    ON connections.client = addresses.client AND connections.server = addresses.address
    AND connections.started >= addresses.answered_at
WHERE started - answered_at <= {_LOOKUP_LEAD_S}
"""

# Each connection, with all of that.
_EXTENDED_CONNECTIONS = """
SELECT connections.*, budget.* EXCLUDE (transport, stream), dns_s, closed_by_client, silence_before_close_s
FROM connections
LEFT JOIN budget USING (transport, stream)
LEFT JOIN lookups USING (transport, stream)
LEFT JOIN closings USING (transport, stream)
LEFT JOIN last_silences USING (transport, stream)
ORDER BY first_frame
"""

_WITH_BUDGET = with_tables(
    held=_HELD,
    silences=_SILENCES,
    net_silences=_NET_SILENCES,
    parts=_PARTS,
    durations=_DURATIONS,
    budget=_BUDGET,
    closings=_CLOSINGS,
    last_silences=_LAST_SILENCES,
    addresses=_ADDRESSES,
    lookups=_LOOKUPS,
    select=_EXTENDED_CONNECTIONS,
)


def connections_file(index: PacketIndex) -> Path:
    """Return the table's Parquet file. It is built at first need, and kept with the index."""

    def build(draft: Path) -> None:
        originals = index.without_duplicates()
        for name, query in pause_tables(shortest_s=0).items():
            originals.execute(f"CREATE TABLE {name} AS {query}")
        originals.execute(f"CREATE TABLE with_budget AS {_WITH_BUDGET}")
        originals.db.save("FROM with_budget", draft / _TABLE)

    return index.part("time-budget", build, _VERSION) / _TABLE
