"""The SQL that follows one direction of the TCP stream `$stream`. The client is the sender if `$from_client` is true.

The sender's sequence numbers and the receiver's acknowledgements count the same bytes, and wrap around at 2^32. Both
are turned into *positions*, which count those bytes from 0 and do not wrap.
"""

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN

from .index.query_steps import with_tables
from .time_budget.pauses import RETRANSMITTED
from .wrapping_counters import signed_change

# The sender's packets with their sequence numbers, and the receiver's with their acknowledgement numbers.
# Resets are left out, since they may carry any number.
_NUMBERED = f"""
SELECT frame, time, payload_bytes, window_size, zero_window, lost_segment, keep_alive, tcp_flags,
    from_client = $from_client AS is_sender,
    if(is_sender, seq, ack)::BIGINT AS number
FROM packets
WHERE transport = 'tcp' AND stream = $stream AND tcp_flags & {RST} = 0
    AND (from_client = $from_client OR tcp_flags & {ACK} > 0)
"""

# Each packet, with how far its number lies ahead of the one before.
_STEPPED = f"""
SELECT *,
    lag(number, 1, number) OVER (ORDER BY frame) AS previous_number,
    {signed_change("number - previous_number", bits=32)} AS step
FROM numbered WHERE number NOT NULL
"""

# Each packet, with the sum of the steps so far. The numbers 2^32 - 10, 5, 0 give 0, 15, 10.
_UNWRAPPED = f"""
SELECT *,
    is_sender AND tcp_flags & {SYN} > 0 AS is_sender_syn,
    -- A SYN takes up one number but is no data, so it is moved forward to where the first byte will lie.
    (sum(step) OVER (ORDER BY frame))::BIGINT + is_sender_syn::INT AS distance
FROM stepped
"""

# Each packet, with its position. Position 0 is the lowest distance, apart from those of keep-alives, which lie one
# byte before the data.
_FROM_ZERO = """
SELECT *,
    min(distance) FILTER (NOT keep_alive) OVER () AS lowest_distance,
    greatest(distance - lowest_distance, 0) AS position
FROM unwrapped
"""

# Each packet, with the range of its bytes. In a packet of the receiver, `start` is the position that it acknowledges.
_RANGES = f"""
SELECT *,
    is_sender AND payload_bytes > 0 AND NOT keep_alive AS is_data,
    min(position + payload_bytes) FILTER (is_sender AND tcp_flags & {FIN} > 0) OVER () AS end_of_data,
    -- A FIN takes up one number too, so its acknowledgement must not count as a byte.
    least(position, end_of_data) AS start,
    start + payload_bytes AS stop
FROM from_zero
"""

# Each packet, with the state after it: how far data was `sent` and `acked`, the size of the window that the receiver
# last `offered`, and that window's `edge`, which is the position up to which the sender may send.
_STATES = """
SELECT frame, time, is_sender, is_data, zero_window, lost_segment, start, stop,
    max(stop) FILTER (is_sender AND NOT keep_alive) OVER so_far AS sent,
    max(start) FILTER (NOT is_sender) OVER so_far AS acked,
    last_value(if(is_sender, NULL, window_size) IGNORE NULLS) OVER so_far AS offered,
    last_value(if(is_sender, NULL, start + window_size) IGNORE NULLS) OVER so_far AS edge
FROM ranges WINDOW so_far AS (ORDER BY frame ROWS UNBOUNDED PRECEDING)
"""

POSITIONS = with_tables(
    numbered=_NUMBERED, stepped=_STEPPED, unwrapped=_UNWRAPPED, from_zero=_FROM_ZERO, ranges=_RANGES, select=_STATES
)

# Each packet of the table `positions`, with the slice of time that it falls into.
_SLICED = """
SELECT *,
    -- Adding 1e-9 keeps a packet that lies exactly on a boundary from being rounded into the slice before.
    floor(round(time - $started, 6) / $interval + 1e-9) AS slice_number,
    round(slice_number * $interval, 6) AS slice_start_s,
    greatest(sent - acked, 0) AS in_flight,
    is_data AND frame IN (SELECT frame FROM retransmitted WHERE stream = $stream) AS is_resent
FROM positions WHERE time NOT NULL
"""

_SLICE_TOTALS = """
SELECT slice_start_s AS time,
    min(frame) AS frame,
    min(start) FILTER (is_data) AS data_from,
    max(stop) FILTER (is_data) AS data_to,
    max(sent) AS sent_bytes,
    max(acked) AS acked_bytes,
    if($has_window, arg_max(edge, frame), NULL) AS window_edge,
    if($has_window, arg_max(offered, frame), NULL) AS window_bytes,
    max(in_flight) FILTER (acked NOT NULL) AS peak_in_flight_bytes,
    arg_max(in_flight, frame) FILTER (acked NOT NULL) AS in_flight_bytes,
    count(*) FILTER (is_resent) AS retransmissions,
    count(*) FILTER (zero_window AND NOT is_sender) AS zero_windows,
    count(*) FILTER (lost_segment AND is_sender) AS gaps
FROM sliced GROUP BY slice_start_s ORDER BY slice_start_s
"""

SLICES = with_tables(retransmitted=RETRANSMITTED, sliced=_SLICED, select=_SLICE_TOTALS)
"""A row for each `$interval` seconds from `$started` that has a packet.

It needs the result of POSITIONS as the table `positions`. The window's columns are NULL unless `$has_window` is true.
"""
