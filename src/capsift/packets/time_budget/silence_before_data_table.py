"""The query for the table `lead_times`: the silence before each TCP data packet, and the network's share of it.

The table `steps` has a row for each packet, with the `pause` before it and, in `data_before`, the number of earlier
data packets in its connection. A data packet's *lead-up* is the rows since the previous data packet, and the packet
itself, so they all have the same `data_before`. What follows a connection's last data makes one more lead-up.

A *turn* is a run of data packets in one direction. A host's *leg* is the round trip between that host and the place of
the capture, and a packet's `own_leg` is the leg of its sender.
"""

from capsift.packets.index.query_steps import with_tables

_TRANSFER_PAUSE_S = 0.25
"""Within a turn, a pause up to this long, or up to two round trips, is part of the transfer."""

# Each lead-up, summed up. Its `silence` is the pauses that neither loss nor a zero window explains.
_LEAD_UPS = """
SELECT stream, data_before,
    any_value(rtt) AS rtt,
    coalesce(sum(pause) FILTER (cause IS NULL), 0) AS silence,
    coalesce(bool_or(continues_turn), false) AS is_within_turn,
    -- A lead-up has at most one data packet, so each `max` only picks that packet's leg, or else NULL.
    max(own_leg) FILTER (is_data AND NOT from_client) AS leg_if_from_server,
    max(own_leg) FILTER (is_data AND NOT continues_turn) AS leg_if_new_turn
FROM steps GROUP BY stream, data_before
"""

# Each lead-up, with the least time that the network `needed`, and in `transit` the network's share of the silence.
_WITH_TRANSIT = f"""
SELECT stream, data_before, silence,
    CASE
        -- The first data needs the handshake, and the server's leg too if the server speaks first.
        WHEN data_before = 0 THEN rtt + coalesce(leg_if_from_server, 0)
        -- A new turn needs its sender's leg.
        WHEN leg_if_new_turn NOT NULL THEN leg_if_new_turn
        ELSE rtt END AS needed,
    is_within_turn AND silence <= greatest({_TRANSFER_PAUSE_S}, 2 * rtt) AS is_transfer,
    if(is_transfer, silence, least(silence, coalesce(needed, 0))) AS transit
FROM lead_ups
"""

LEAD_TIMES = with_tables(lead_ups=_LEAD_UPS, select=_WITH_TRANSIT)
