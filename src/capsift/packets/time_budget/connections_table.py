"""The `connections` table as query_sql shows it: with the parts of each connection's time, and how it was closed."""

from pathlib import Path

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.tcp_flags import FIN, RST

from .pauses import pause_tables

_VERSION = 3
_TABLE = "connections.parquet"
_LOOKUP_LEAD_S = 1
"""A look-up belongs to a connection that begins this soon after its answer."""

# It builds on the tables of `pauses`. A turn is a run of data packets in one direction: a request or a response.
_BUDGET = f"""
-- The time lost to delayed acknowledgements before each data packet.
WITH held AS (
    SELECT stream, data_before, sum(seconds) AS held_s FROM delayed_acks GROUP BY ALL
),
-- The silence before each data packet, divided into `transit`, which the network needed, and the `rest`.
leads AS (
    SELECT stream, from_client, coalesce(continues_turn, false) AS continues, transit, coalesce(held_s, 0) AS held_s,
        -- A wait for the server is already in server_s. It must not count as a stall too, though it can lie within
        -- the server's turn, after TLS 1.3's session tickets.
        if(frame IN (SELECT frame FROM waits), 0, silence - transit) AS rest
    FROM lead_times JOIN (FROM steps WHERE is_data) USING (stream, data_before)
    LEFT JOIN held USING (stream, data_before)
),
-- The sums for each connection.
-- Before a new turn, `transit` is a round trip, and `rest` is the client's time if the client sends that turn.
-- Within a turn, `transit` is transfer and `rest` is a stall. So that `held_s` is not counted twice, it is taken out of
-- `transit` first, and any excess out of `rest`.
parts AS (
    SELECT stream, sum(if(continues, 0, transit)) AS round_trips_s, sum(held_s) AS delayed_ack_s,
        sum(if(continues, greatest(transit - held_s, 0), 0)) AS transfer_s,
        sum(if(continues, greatest(rest - greatest(held_s - transit, 0), 0), 0)) AS stall_s,
        sum(if(from_client AND NOT continues, rest, 0)) AS client_s
    FROM leads GROUP BY ALL
),
-- The connection's duration by cause. What no cause explains is idle time.
budget AS (
    SELECT 'tcp' AS transport, stream, round(server_s, 6) AS server_s, round(round_trips_s, 6) AS round_trips_s,
        round(transfer_s, 6) AS transfer_s, round(loss_s, 6) AS loss_s, round(receiver_s, 6) AS zero_window_s,
        round(delayed_ack_s, 6) AS delayed_ack_s, round(stall_s, 6) AS stall_s, round(client_s, 6) AS client_s,
        round(greatest(duration - server_s - round_trips_s - transfer_s - loss_s - receiver_s - delayed_ack_s
            - stall_s - client_s, 0), 6) AS idle_s
    FROM (SELECT * EXCLUDE (transfer_s) FROM time_split) JOIN parts USING (stream)
),
-- The first FIN or RST of each connection.
closings AS (
    SELECT transport, stream, min(frame) AS closing_frame, min(time) AS closed_at,
        arg_min(from_client, frame) AS closed_by_client
    FROM packets WHERE transport = 'tcp' AND tcp_flags & {FIN | RST} > 0 GROUP BY ALL
),
-- The time from each connection's last data to its close.
silences AS (
    SELECT transport, stream, round(any_value(closed_at) - max(time), 6) AS silence_before_close_s
    FROM packets JOIN closings USING (transport, stream)
    WHERE payload_bytes > 0 AND NOT keep_alive AND frame <= closing_frame GROUP BY ALL
),
-- Each address in a DNS answer, with when the client got it.
addresses AS (
    SELECT client, unnest(answers) AS server, time + rtt AS answered_at, rtt AS lookup_s FROM dns WHERE rtt NOT NULL
),
-- The DNS look-up that gave each connection its server's address.
lookups AS (
    SELECT transport, stream, lookup_s AS dns_s
    FROM connections c ASOF JOIN addresses a ON c.client = a.client AND c.server = a.server AND started >= answered_at
    WHERE started - answered_at <= {_LOOKUP_LEAD_S}
)
SELECT connections.*, budget.* EXCLUDE (transport, stream), dns_s, closed_by_client, silence_before_close_s
FROM connections LEFT JOIN budget USING (transport, stream) LEFT JOIN lookups USING (transport, stream)
LEFT JOIN closings USING (transport, stream) LEFT JOIN silences USING (transport, stream)
ORDER BY first_frame
"""


def connections_file(index: PacketIndex) -> Path:
    """Return the table's Parquet file. It is built at first need, and kept with the index."""

    def build(draft: Path) -> None:
        originals = index.without_duplicates()
        for name, query in pause_tables(shortest_s=0).items():
            originals.execute(f"CREATE TABLE {name} AS {query}")
        originals.execute(f"CREATE TABLE with_budget AS {_BUDGET}")
        originals.db.save("FROM with_budget", draft / _TABLE)

    return index.part("time-budget", build, _VERSION) / _TABLE
