"""Judges each TCP segment by the ones before it: retransmissions, gaps, windows and round trips.

The rules are Wireshark's, with the differences that docs/packet-index.md lists. The queries read the table `segments`,
in which `side` tells a stream's two directions apart. `place` gives the order, and `place // 2` is the frame.
"""

from capsift.packets.tcp_flags import ACK, FIN, IS_ACK, IS_SYN, RST, SYN

TCP_EVENTS = (
    "retransmission fast_retransmission spurious_retransmission out_of_order lost_segment duplicate_ack zero_window "
    "window_full keep_alive"
).split()
"""The columns of `tcp_events` that are true or false."""

_MAX_WINDOW_SHIFT = 14
_FAST_RETRANSMISSION_S = 0.02
_REORDERING_S = 0.003
"""Without a handshake's round trip to go by, a segment may be this late and still be merely out of order."""
_LONGEST_ACK_DELAY_S = 120
"""A sequence number that was sent longer ago has come round again."""

_MACROS = f"""
-- How far one sequence number lies ahead of another. They wrap at 32 bits.
CREATE MACRO ahead(later, earlier) AS ((later - earlier + {2**31}) & {2**32 - 1}) - {2**31};
CREATE MACRO wrapped(seq) AS seq & {2**32 - 1};
-- A SYN and a FIN each take one sequence number.
CREATE MACRO length_in_sequence(payload_bytes, tcp_flags) AS payload_bytes + (tcp_flags & {SYN | FIN} > 0)::INTEGER;
-- The segments to judge: all but those of duplicate frames.
CREATE VIEW originals AS FROM segments WHERE seq NOT NULL AND place // 2 NOT IN (SELECT frame FROM duplicates);
"""

# A row for each direction of each stream, with its window's `shift` and the round trip of its handshake.
# A window is scaled by the shift in its side's SYN. The shift is 0 if either side's SYN is seen to have none, and
# otherwise NULL if its own SYN was not captured.
_DIRECTIONS = f"""
CREATE TABLE directions AS
WITH sides AS (
    SELECT stream, side, arg_min(seq, place) AS first_seq, sum(payload_bytes) AS bytes,
        -- A bit for each quarter of the sequence space that was used. `ahead` reaches across half of that space,
        -- so with at most two quarters it can measure every segment from the first. With more, it `may_wrap`.
        bit_or(1 << (seq >> 30)) AS quarters,
        bool_or(tcp_flags & {SYN} > 0) AS has_syn,
        least(max(window_shift) FILTER (tcp_flags & {SYN} > 0), {_MAX_WINDOW_SHIFT}) AS capped_shift,
        count(window_shift) > 0 AS offers_scaling,
        min(time) FILTER ({IS_SYN}) AS syn_at, min(time) FILTER ({IS_ACK}) AS ack_at
    FROM originals GROUP BY ALL
)
SELECT own.stream, own.side, own.first_seq, bit_count(own.quarters) > 2 AS may_wrap,
    CASE WHEN other.has_syn AND NOT other.offers_scaling THEN 0
        WHEN own.has_syn THEN if(own.offers_scaling, own.capped_shift, 0) END AS shift,
    coalesce(own.ack_at - own.syn_at, other.ack_at - other.syn_at) AS handshake_s
FROM sides own LEFT JOIN sides other ON other.stream = own.stream AND other.side != own.side
"""

# Each segment, with what can be said of it from its own direction alone.
_IN_ORDER = f"""
CREATE TABLE in_order AS
WITH stepped AS (
    -- A direction with gigabytes may wrap, so each segment is measured from the one before, and the steps are summed.
    SELECT *, coalesce(ahead(seq, lag(seq) OVER (PARTITION BY stream, side ORDER BY place)), 0) AS step
    FROM originals JOIN (FROM directions WHERE may_wrap) USING (stream, side)
), placed AS (
    -- `position` is the sequence number, counted from the first and without wrapping.
    SELECT *, ahead(seq, first_seq) AS position
    FROM originals JOIN (FROM directions WHERE NOT may_wrap) USING (stream, side)
    UNION ALL
    SELECT * EXCLUDE (step), (sum(step) OVER (PARTITION BY stream, side ORDER BY place))::BIGINT FROM stepped
), compared AS (
    -- `next` is the position after this segment, and `expected` that after all the earlier ones.
    SELECT stream, side, place, time, tcp_flags, seq, ack, payload_bytes, window_value, shift, position,
        position + length_in_sequence(payload_bytes, tcp_flags) AS next, max(next) OVER earlier AS expected,
        lag(ack) OVER earlier AS last_ack, lag(window_value) OVER earlier AS last_window
    FROM placed
    WINDOW earlier AS (PARTITION BY stream, side ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT stream, side, place, time, seq, ack, payload_bytes, window_value,
    wrapped(seq + next - position) AS next_seq, next > position AS needs_ack,
    -- It reaches further than all earlier segments.
    next > coalesce(expected, -1) AS advances,
    tcp_flags & {ACK} > 0 AND ack IS DISTINCT FROM last_ack AS has_new_ack,
    tcp_flags & {SYN | FIN | RST} = 0 AS is_ordinary,
    -- The sequence number up to which the other side may send.
    wrapped(ack + (window_value << shift)) AS window_edge,
    is_ordinary AND window_value = 0 AS zero_window,
    position > expected AND tcp_flags & {RST} = 0 AS lost_segment,
    -- A keep-alive, or a probe of a zero window.
    is_ordinary AND payload_bytes <= 1 AND position = expected - 1 AS is_probe,
    -- A bare acknowledgement that says the same as the last.
    is_ordinary AND payload_bytes = 0 AND position = expected AND ack = last_ack
        AND window_value = last_window AND window_value > 0 AS repeats_ack,
    -- It starts before the expected position. Longer data that overlaps by just one byte is not late: it follows
    -- a zero window's probe, and repeats that byte.
    needs_ack AND position < expected AND NOT is_probe
        AND NOT (payload_bytes > 1 AND position = expected - 1) AS is_late
FROM compared
"""

# The time from the first copy of a segment to the acknowledgement that ends exactly with it.
_ACK_RTTS = f"""
CREATE TABLE ack_rtts AS
SELECT reply.place, round(reply.time - min(sent.time), 6) AS ack_rtt
FROM (FROM in_order WHERE has_new_ack) reply JOIN (FROM in_order WHERE needs_ack) sent
    ON sent.stream = reply.stream AND sent.side = (NOT reply.side) AND sent.next_seq = reply.ack
WHERE sent.place < reply.place AND reply.time - sent.time < {_LONGEST_ACK_DELAY_S}
GROUP BY reply.place, reply.time
"""

# Few segments are suspect, and only those are compared with what the other side had sent last.
_EVENTS = f"""
CREATE TABLE tcp_events AS
WITH window_edges AS (
    -- A segment that ends at one of these may have filled the other side's window.
    SELECT hash(stream, NOT side, window_edge) FROM in_order WHERE window_edge NOT NULL
), suspects AS MATERIALIZED (
    FROM in_order WHERE zero_window OR lost_segment OR is_probe OR repeats_ack OR is_late
        OR (payload_bytes > 0 AND hash(stream, side, next_seq) IN (FROM window_edges))
), context AS MATERIALIZED (
    -- All segments of the streams that have a suspect.
    FROM in_order SEMI JOIN suspects USING (stream)
), second_duplicates AS (
    -- The second duplicate of each acknowledgement, after which a sender may retransmit at once.
    -- `min(place, 2)` lists the two smallest places.
    SELECT stream, side, ack, min(place, 2)[2] AS place FROM suspects WHERE repeats_ack GROUP BY ALL
), first_copies AS (
    -- Where each sequence number was first sent.
    SELECT stream, side, seq, min(place) AS place FROM context WHERE needs_ack GROUP BY ALL
), judged AS (
    -- Each suspect `s` is joined to `peer`, the other side's last segment before it; `newest`, its own side's furthest
    -- so far; `first_copy`, the first segment with its sequence number; and `second_duplicate`, which asks for it.
    SELECT s.*, peer.is_probe AS peer_probed, peer.window_value AS peer_window, peer.window_edge AS peer_edge,
        -- The other side had already acknowledged all of it.
        s.is_late AND s.payload_bytes > 0 AND ahead(peer.ack, s.seq + s.payload_bytes) >= 0 AS was_acknowledged,
        -- It promptly follows duplicate acknowledgements that ask for it.
        s.is_late AND peer.ack = s.seq AND second_duplicate.place < s.place
            AND s.time - peer.time < {_FAST_RETRANSMISSION_S} AS was_asked_for,
        -- It was never seen before, and comes soon after a segment that lies beyond it.
        s.is_late AND first_copy.place = s.place
            AND s.time - newest.time < coalesce(handshake_s, {_REORDERING_S}) AS was_overtaken
    FROM suspects s JOIN directions USING (stream, side) LEFT JOIN first_copies first_copy USING (stream, side, seq)
    ASOF LEFT JOIN context peer ON peer.stream = s.stream AND peer.side = (NOT s.side) AND s.place > peer.place
    ASOF LEFT JOIN (FROM context WHERE advances) newest
        ON newest.stream = s.stream AND newest.side = s.side AND s.place > newest.place
    LEFT JOIN second_duplicates second_duplicate
        ON (second_duplicate.stream, second_duplicate.side, second_duplicate.ack) = (s.stream, NOT s.side, s.seq)
)
SELECT place, coalesce(was_acknowledged, false) AS spurious_retransmission,
    coalesce(was_asked_for, false) AND NOT spurious_retransmission AS fast_retransmission,
    coalesce(was_overtaken, false) AND NOT (spurious_retransmission OR fast_retransmission) AS out_of_order,
    is_late AND NOT out_of_order AS retransmission, lost_segment, zero_window,
    repeats_ack AND NOT coalesce(peer_probed, false) AS duplicate_ack,
    is_ordinary AND payload_bytes > 0 AND next_seq = peer_edge AS window_full,
    -- One byte into a zero window probes that window, and is no keep-alive.
    is_probe AND NOT (payload_bytes = 1 AND peer_window IS NOT DISTINCT FROM 0) AS keep_alive
FROM judged;
DROP TABLE in_order
"""

TCP_ANALYSIS = [_MACROS, _DIRECTIONS, _IN_ORDER, _ACK_RTTS, _EVENTS]
"""The statements that make `directions`, with each one's window `shift`, and `ack_rtts` and `tcp_events`, by `place`.

An event may be NULL for false. Duplicate frames are not judged, and do not affect the verdict on others.
"""
