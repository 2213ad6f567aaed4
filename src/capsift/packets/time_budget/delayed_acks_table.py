"""The query for the table `delayed_acks`: each wait of a TCP sender for an acknowledgement that was held back.

A bare acknowledgement comes a timer's length after the data, and the sender then goes on at once.

The query reads `steps`, which has a row for each packet. Among its columns are:

    pause             the time since the connection's previous packet
    own_leg           the least time in which the packet's sender can react to what was captured before
    cause             a loss or a full receive buffer that explains the pause, or NULL
    client_sent_last  whether the last data before the packet was the client's
    continues_turn    whether the packet is data in the same direction as that last data
    data_before       how many packets of data the connection had before this packet
"""

from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_flag_conditions import OPENS_OR_CLOSES

# The range of a delayed acknowledgement's timer. Linux has the shortest, with 40 ms.
_MIN_DELAYED_ACK_S = 0.03
_MAX_DELAYED_ACK_S = 0.5
_RELEASE_S = 0.005
"""A sender that was waiting for an acknowledgement goes on within this time, apart from the round trip."""

# Each packet, with whether the next one is more data in the same direction as the last, and how soon it comes.
_WITH_NEXT = """
SELECT *,
    lead(continues_turn) OVER in_order AS releases_data,
    lead(pause) OVER in_order AS release_s
FROM steps WINDOW in_order AS (PARTITION BY stream ORDER BY frame)
"""

# The acknowledgements that were held back, and for how many `seconds`.
_HELD_BACK = f"""
SELECT stream, frame, time, data_before,
    NOT from_client AS sender_is_client,
    pause - own_leg AS seconds
FROM with_next
-- The packet is a bare acknowledgement from the receiver.
WHERE payload_bytes = 0 AND NOT ({OPENS_OR_CLOSES}) AND from_client != client_sent_last
    -- Nothing else explains why it came a timer's length late.
    AND cause IS NULL AND seconds BETWEEN {_MIN_DELAYED_ACK_S} AND {_MAX_DELAYED_ACK_S}
    -- The sender was waiting for it.
    AND releases_data AND release_s <= {_RELEASE_S} + coalesce(rtt, 0)
"""

DELAYED_ACKS = with_tables(with_next=_WITH_NEXT, select=_HELD_BACK)
