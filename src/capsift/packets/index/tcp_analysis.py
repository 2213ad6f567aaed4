"""Judges each TCP segment by the ones before it: retransmissions, gaps, windows and round trips.

The rules are Wireshark's, with the differences that docs/packet-index.md lists. The queries read the table `segments`,
in which `side` tells a stream's two directions apart. `place` orders the segments: it is twice the frame's number, plus
one for a segment inside a tunnel. So `place // 2` is the frame.
"""

from capsift.framing.tcp_flags import ACK, FIN, RST, SYN
from capsift.packets.tcp_flag_conditions import IS_ACK, IS_SYN

from .query_steps import with_tables
from .tcp_events import EVENTS_BY_PLACE

_MAX_WINDOW_SHIFT = 14
_LONGEST_ACK_DELAY_S = 120
"""An ACK is not paired with a segment older than this: the numbers would match only because they have wrapped."""

_MACROS = f"""
-- How far one sequence number lies ahead of another. They wrap at 32 bits.
CREATE MACRO ahead(later, earlier) AS ((later - earlier + {2**31}) & {2**32 - 1}) - {2**31};
CREATE MACRO wrapped(seq) AS seq & {2**32 - 1};
-- A SYN and a FIN each take one sequence number.
CREATE MACRO length_in_sequence(payload_bytes, tcp_flags) AS payload_bytes + (tcp_flags & {SYN | FIN} > 0)::INTEGER;
-- The segments to judge: all but those of duplicate frames.
CREATE VIEW originals AS FROM segments WHERE seq NOT NULL AND place // 2 NOT IN (SELECT frame FROM duplicates);
"""

# Each direction of each stream, summed up.
_SIDES = f"""
SELECT stream, side,
    arg_min(seq, place) AS first_seq,
    -- A number's top two bits say in which quarter of the sequence space it lies. Each quarter in use sets one bit.
    bit_count(bit_or(1 << (seq >> 30))) AS quarters_used,
    -- Numbers in three quarters may lie over 2^31 apart, which is further than `ahead` can measure.
    quarters_used >= 3 AS may_wrap,
    bool_or(tcp_flags & {SYN} > 0) AS has_syn,
    count(window_shift) > 0 AS offers_scaling,
    least(max(window_shift) FILTER (tcp_flags & {SYN} > 0), {_MAX_WINDOW_SHIFT}) AS offered_shift,
    min(time) FILTER ({IS_SYN}) AS syn_at,
    min(time) FILTER ({IS_ACK}) AS ack_at
FROM originals GROUP BY stream, side
"""

# Each direction, with the `shift` that scales its windows, and the round trip of its stream's handshake.
_WITH_OTHER_SIDE = """
SELECT own.stream, own.side, own.first_seq, own.may_wrap,
    -- One SYN that offers no scaling turns it off for both directions.
    (own.has_syn AND NOT own.offers_scaling) OR (other.has_syn AND NOT other.offers_scaling) AS is_unscaled,
    -- If this direction's SYN was not captured, its shift is unknown and NULL.
    CASE WHEN is_unscaled THEN 0 WHEN own.has_syn THEN own.offered_shift END AS shift,
    coalesce(own.ack_at - own.syn_at, other.ack_at - other.syn_at) AS handshake_s
FROM sides own LEFT JOIN sides other ON other.stream = own.stream AND other.side != own.side
"""

_DIRECTIONS = with_tables(sides=_SIDES, select=_WITH_OTHER_SIDE)

# The segments of the directions that cannot wrap. A segment's `position` is its sequence number, counted from that of
# its direction's first segment.
_PLACED_DIRECTLY = """
SELECT *, ahead(seq, first_seq) AS position
FROM originals JOIN directions USING (stream, side) WHERE NOT may_wrap
"""

# The segments of the directions that may wrap, which carry gigabytes. Each has the previous segment's sequence number.
_WRAPPING = """
SELECT *, lag(seq) OVER (PARTITION BY stream, side ORDER BY place) AS previous_seq
FROM originals JOIN directions USING (stream, side) WHERE may_wrap
"""

# Those segments with their `position`, which is the sum of the steps from each to the next, and so never wraps.
# The sequence numbers 4294967290, 4 and 14 have the steps 0, 10 and 10, and so the positions 0, 10 and 20.
_PLACED_BY_STEPS = """
SELECT * EXCLUDE (previous_seq),
    (sum(coalesce(ahead(seq, previous_seq), 0)) OVER (PARTITION BY stream, side ORDER BY place))::BIGINT AS position
FROM wrapping
"""

# Each segment, with the position after it.
_SPANS = """
SELECT stream, side, place, time, tcp_flags, seq, ack, payload_bytes, window_value, shift, position,
    position + length_in_sequence(payload_bytes, tcp_flags) AS next_position
FROM placed
"""

# Each segment, with what came before it in its direction. `expected` is the position after all the earlier segments.
_COMPARED = """
SELECT *,
    max(next_position) OVER earlier AS expected,
    lag(ack) OVER earlier AS last_ack,
    lag(window_value) OVER earlier AS last_window
FROM spans
WINDOW earlier AS (PARTITION BY stream, side ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
"""

# Each segment, with what can be said of it from its own direction alone.
_WITH_SIGNS = f"""
SELECT stream, side, place, time, seq, ack, payload_bytes, window_value,
    wrapped(seq + next_position - position) AS next_seq,
    next_position > position AS needs_ack,
    -- It reaches further than all earlier segments.
    next_position > coalesce(expected, -1) AS advances,
    tcp_flags & {ACK} > 0 AND ack IS DISTINCT FROM last_ack AS has_new_ack,
    tcp_flags & {SYN | FIN | RST} = 0 AS is_ordinary,
    -- The sequence number up to which the other side may send. A SYN's window is never scaled.
    wrapped(ack + (window_value << if(tcp_flags & {SYN} > 0, 0, shift))) AS window_edge,
    is_ordinary AND window_value = 0 AS zero_window,
    position > expected AND tcp_flags & {RST} = 0 AS lost_segment,
    -- A keep-alive, or a probe of a zero window.
    is_ordinary AND payload_bytes <= 1 AND position = expected - 1 AS is_probe,
    -- A bare acknowledgement that says the same as the last.
    is_ordinary AND payload_bytes = 0 AND position = expected AND ack = last_ack
        AND window_value = last_window AND window_value > 0 AS repeats_ack,
    -- The data after a zero window's probe begins with the probe's byte again.
    payload_bytes > 1 AND position = expected - 1 AS follows_probe,
    -- It starts before the expected position, for no such reason.
    needs_ack AND position < expected AND NOT is_probe AND NOT follows_probe AS is_late
FROM compared
"""

_IN_ORDER = with_tables(
    placed_directly=_PLACED_DIRECTLY,
    wrapping=_WRAPPING,
    placed_by_steps=_PLACED_BY_STEPS,
    placed="FROM placed_directly UNION ALL FROM placed_by_steps",
    spans=_SPANS,
    compared=_COMPARED,
    select=_WITH_SIGNS,
)

# Each new acknowledgement whose number is exactly the end of a segment, with the time since that segment's first copy.
_ACK_RTTS = f"""
SELECT reply.place, round(reply.time - min(sent.time), 6) AS ack_rtt
FROM in_order reply JOIN in_order sent
    ON sent.stream = reply.stream AND sent.side = (NOT reply.side) AND sent.next_seq = reply.ack
WHERE reply.has_new_ack AND sent.needs_ack
    AND sent.place < reply.place AND reply.time - sent.time < {_LONGEST_ACK_DELAY_S}
GROUP BY reply.place, reply.time
"""

TCP_ANALYSIS = [
    _MACROS,
    f"CREATE TABLE directions AS {_DIRECTIONS}",
    f"CREATE TABLE in_order AS {_IN_ORDER}",
    f"CREATE TABLE ack_rtts AS {_ACK_RTTS}",
    f"CREATE TABLE tcp_events AS {EVENTS_BY_PLACE}",
    "DROP TABLE in_order",
]
"""The statements that make the tables `directions`, `ack_rtts` and `tcp_events`.

`directions` gives the window `shift` of each direction. The other two identify a segment by its `place`.
In `tcp_events`, an event that did not happen may be NULL instead of false.
Duplicate frames are not judged, and do not affect the verdict on others.
"""
