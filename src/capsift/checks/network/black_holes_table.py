"""Creates the table `black_holes`: the TCP connections whose path silently drops packets that exceed its MTU.

    sender  ---  [a link with a small MTU]  ---  receiver

The handshake's small packets get through, and large segments do not. What a capture shows depends on where it was made:

- At the sender, a large segment is *stuck*: it is retransmitted again and again. Either it is never acknowledged, or
  the sender resends its data in smaller segments.
- At the receiver, a small packet's sequence number shows a *hole*: much was sent before it. Those bytes never arrive,
  nor does any full segment. Had only the recorder missed them, they would have been acknowledged.
"""

from capsift.framing.tcp_flags import ACK, RST, SYN
from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_flag_conditions import IS_ACK

from .context import NetworkContext
from .time_split import create_retransmitted

LARGE_SEGMENT_BYTES = 1200
_MIN_TRIES = 2
_MIN_TRIES_IF_NEVER_SMALLER = 3
_KEEP_ALIVE_BYTES = 1
_MAX_TCP_OPTIONS_BYTES = 40
_DEFAULT_MSS = 1460
_STALL_S = 1
_SEQ_MASK = 2**32 - 1
"""`(a - b) & _SEQ_MASK` is how far sequence number `a` lies ahead of `b`, even if the numbers wrapped between them."""


def _is_after(later: str, earlier: str) -> str:
    """Return an SQL condition that one TCP sequence number comes after another.

    The numbers wrap around at 32 bits, so 5 comes after 4,294,967,290. To be after is to be less than half the range
    ahead.
    """
    return f"({later} - {earlier}) & {_SEQ_MASK} BETWEEN 1 AND {_SEQ_MASK // 2}"


# The large segments that were sent again several times. `tries` leaves out the original transmission. The macro
# `earliest` lists the first few frames, as evidence.
_REPEATED = f"""
SELECT stream, from_client, seq,
    max(payload_bytes) AS bytes,
    count(*) AS tries,
    min(frame) AS first_try_frame,
    max(frame) AS last_try_frame,
    earliest(frame) AS frames,
    min(time) AS time
FROM retransmitted WHERE payload_bytes >= {LARGE_SEGMENT_BYTES} AND NOT spurious
GROUP BY stream, from_client, seq HAVING tries >= {_MIN_TRIES}
"""

# The first such segment of each connection.
_STUCK = "FROM repeated QUALIFY row_number() OVER (PARTITION BY stream ORDER BY first_try_frame) = 1"

# Each packet of those connections, with what it shows about the stuck segment.
_AROUND_STUCK = f"""
SELECT stream,
    packets.from_client = stuck.from_client AS is_from_sender,
    tcp_flags & {ACK} > 0 AND {_is_after("ack", "stuck.seq")} AS acknowledges_stuck,
    packets.seq = stuck.seq AND frame > last_try_frame AS is_later_copy,
    payload_bytes > {_KEEP_ALIVE_BYTES} AND payload_bytes < stuck.bytes AS is_smaller,
    payload_bytes >= stuck.bytes AND {_is_after("stuck.seq", "packets.seq")} AS is_earlier_and_as_large
FROM stuck JOIN packets USING (stream) WHERE transport = 'tcp'
"""

# What became of each stuck segment.
_OUTCOMES = """
SELECT stream,
    bool_or(NOT is_from_sender AND acknowledges_stuck) AS arrived,
    bool_or(is_from_sender AND is_later_copy AND is_smaller) AS shrank,
    bool_or(is_from_sender AND is_earlier_and_as_large) AS large_passed_earlier
FROM around_stuck GROUP BY stream
"""

# The stuck segments that point to a black hole.
_STUCK_IN_BLACK_HOLE = f"""
SELECT stream, client, server, server_name, from_client, stuck.bytes, tries, shrank, frames, time
FROM stuck JOIN outcomes USING (stream) JOIN connections USING (stream)
WHERE transport = 'tcp' AND saw_syn AND NOT large_passed_earlier
    AND (shrank OR (NOT arrived AND tries >= {_MIN_TRIES_IF_NEVER_SMALLER}))
"""

_SEEN_AT_SENDER = with_tables(
    repeated=_REPEATED,
    stuck=_STUCK,
    around_stuck=_AROUND_STUCK,
    outcomes=_OUTCOMES,
    select=_STUCK_IN_BLACK_HOLE,
)

# The connections with a gap in their sequence numbers, and their packets.
_GAPPED = "FROM connections WHERE transport = 'tcp' AND saw_syn AND lost_segments > 0"
_SEGMENTS = "FROM packets SEMI JOIN gapped USING (transport, stream)"

# For each direction of data, the sequence number that its receiver awaited last.
_LAST_ACKS = f"""
SELECT stream,
    NOT segments.from_client AS from_client,
    arg_max(ack, frame) AS awaited_seq,
    max(time) AS last_ack_at
FROM segments WHERE {IS_ACK} GROUP BY stream, segments.from_client
"""

# Each packet, with where it lies relative to the byte that its receiver awaited last.
_PLACED = f"""
SELECT stream, from_client, frame, time, seq, payload_bytes, tcp_flags, awaited_seq, last_ack_at,
    {_is_after("seq", "awaited_seq")} AS starts_past_awaited,
    {_is_after("seq + payload_bytes", "awaited_seq")} AS ends_past_awaited
FROM segments JOIN last_acks USING (stream, from_client)
"""

# What arrived in each direction.
_ARRIVALS = """
SELECT stream, from_client,
    max(payload_bytes) AS largest_payload,
    bool_or(payload_bytes > 0 AND ends_past_awaited AND NOT starts_past_awaited) AS awaited_byte_arrived
FROM placed GROUP BY stream, from_client
"""

# For each direction, the first packet past the awaited byte. The hole lies between the two.
_AFTER_HOLE = f"""
SELECT stream, from_client, frame, time, last_ack_at,
    payload_bytes > 0 AS has_data,
    (seq - awaited_seq) & {_SEQ_MASK} AS hole_bytes
FROM placed WHERE starts_past_awaited AND tcp_flags & {RST} = 0
QUALIFY row_number() OVER (PARTITION BY stream, from_client ORDER BY hole_bytes, frame) = 1
"""

# Each connection's segment size, and when it last carried any packet and any data.
_PROGRESS = f"""
SELECT stream,
    coalesce(min(mss), {_DEFAULT_MSS}) AS mss,
    max(time) AS last_packet_at,
    max(time) FILTER (payload_bytes > 0 OR tcp_flags & {SYN} > 0) AS last_data_at
FROM segments GROUP BY stream
"""

# The large holes that were never filled.
_OPEN_HOLES = f"""
SELECT *,
    largest_payload >= mss - {_MAX_TCP_OPTIONS_BYTES} AS full_segment_arrived,
    -- The receiver still asked for the hole's first byte after the packet that showed the hole. A packet without
    -- data may draw no ACK, so then an ACK from shortly before that packet will do.
    last_ack_at > after_hole.time - if(has_data, 0, {_STALL_S}) AS was_still_awaited,
    -- How long the sender had to fill the hole before the connection's last packet. This counts from the packet that
    -- showed the hole. If that packet has no data, it counts from the connection's last data or SYN.
    last_packet_at - if(has_data, after_hole.time, last_data_at) AS time_to_retransmit_s
FROM after_hole JOIN arrivals USING (stream, from_client) JOIN progress USING (stream)
WHERE hole_bytes >= {LARGE_SEGMENT_BYTES} AND NOT awaited_byte_arrived
"""

# The holes that point to a black hole.
_LOST_IN_BLACK_HOLE = f"""
SELECT stream, client, server, server_name, from_client, time,
    hole_bytes AS bytes,
    0 AS tries,
    false AS shrank,
    [frame] AS frames
FROM open_holes JOIN gapped USING (stream)
WHERE NOT full_segment_arrived AND was_still_awaited AND time_to_retransmit_s >= {_STALL_S}
"""

_SEEN_AT_RECEIVER = with_tables(
    gapped=_GAPPED,
    segments=_SEGMENTS,
    last_acks=_LAST_ACKS,
    placed=_PLACED,
    arrivals=_ARRIVALS,
    after_hole=_AFTER_HOLE,
    progress=_PROGRESS,
    open_holes=_OPEN_HOLES,
    select=_LOST_IN_BLACK_HOLE,
)

# One row for each connection. A row seen at the sender is preferred: only such a row has `tries` above 0.
_BLACK_HOLES = with_tables(
    seen_at_sender=_SEEN_AT_SENDER,
    seen_at_receiver=_SEEN_AT_RECEIVER,
    seen="FROM seen_at_sender UNION ALL BY NAME FROM seen_at_receiver",
    select="FROM seen QUALIFY row_number() OVER (PARTITION BY stream ORDER BY tries DESC, time) = 1",
)


def create_black_holes(packets: NetworkContext) -> None:
    """Create the table `black_holes`, with a row for each TCP `stream` that shows the signs of one.

    Seen at the sender, `bytes` is the size of the stuck segment, and `tries` says how often it was sent again. Seen at
    the receiver, `bytes` is the size of the hole, and `tries` is 0.
    """
    create_retransmitted(packets)
    packets.create_table("black_holes", _BLACK_HOLES)
