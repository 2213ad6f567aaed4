"""The query for the working table `tcp_events`: what is notable about a TCP segment, such as being a retransmission.

It reads two tables that `tcp_analysis` makes. `directions` has a row for each `side` of each stream, which is true for
one direction and false for the other. `in_order` has a row for each segment, whose `place` gives the capture's order.
Its flags say what can be told from the segment's own direction alone:

- `is_late`: it starts before the end of what was already sent.
- `is_probe`: it is a keep-alive or a probe of a zero window.
- `repeats_ack`: it is a bare acknowledgement with the same number and window as the segment before it.
- `needs_ack`: it has data, a SYN or a FIN.
- `is_ordinary`: it has no SYN, FIN or RST.

Few segments are suspect by those flags. Only they are compared with what the other side, the *peer*, had sent last.
"""

from .query_steps import with_tables

TCP_EVENTS = (
    "retransmission fast_retransmission spurious_retransmission out_of_order lost_segment duplicate_ack zero_window "
    "window_full keep_alive"
).split()
"""The columns of `tcp_events` that are true or false."""

_FAST_RETRANSMISSION_S = 0.02
_REORDERING_S = 0.003
"""Without a handshake's round trip to go by, a segment may be this late and still be merely out of order."""

# Each sequence number up to which a direction was allowed to send. A segment that ends there may have filled a window.
# A segment's `window_edge` limits what its peer may send, hence `NOT side`.
_WINDOW_EDGES = "SELECT hash(stream, NOT side, window_edge) FROM in_order WHERE window_edge NOT NULL"

# The segments that may be an event.
_SUSPECTS = """
FROM in_order
WHERE zero_window OR lost_segment OR is_probe OR repeats_ack OR is_late
    OR (payload_bytes > 0 AND hash(stream, side, next_seq) IN (FROM window_edges))
"""

# All segments of the streams that have a suspect.
_CONTEXT = "FROM in_order SEMI JOIN suspects USING (stream)"

# The segments of those streams that reach further than all earlier ones of their direction.
_ADVANCES = "FROM context WHERE advances"

# Where each sequence number was first sent.
_FIRST_COPIES = """
SELECT stream, side, seq, min(place) AS first_copy_place
FROM context WHERE needs_ack GROUP BY stream, side, seq
"""

# Where each sequence number of a `side` was asked for by a second duplicate acknowledgement, after which it may be
# retransmitted at once. `min(place, 2)` lists the two smallest places.
_SECOND_DUPLICATES = """
SELECT stream,
    NOT duplicate.side AS side,
    ack AS seq,
    min(place, 2)[2] AS second_duplicate_place
FROM suspects duplicate WHERE repeats_ack GROUP BY stream, duplicate.side, ack
"""

# Each suspect, with the peer's last segment before it.
# An ASOF join picks the nearest match: of the peer's segments at places 2, 6 and 10, a suspect at 8 gets that at 6.
_WITH_PEER = """
SELECT suspect.*,
    suspect.time - peer.time AS since_peer_s,
    peer.ack AS peer_ack,
    peer.is_probe AS peer_probed,
    peer.window_value AS peer_window,
    peer.window_edge AS peer_edge
FROM suspects suspect ASOF LEFT JOIN context peer
    ON peer.stream = suspect.stream AND peer.side = (NOT suspect.side) AND suspect.place > peer.place
"""

# Each suspect, with the time since its own side last advanced.
_WITH_ADVANCE = """
SELECT suspect.*, suspect.time - advance.time AS since_advance_s
FROM with_peer suspect ASOF LEFT JOIN advances advance
    ON advance.stream = suspect.stream AND advance.side = suspect.side AND suspect.place > advance.place
"""

# Each suspect, with the reasons for which it could be late. A reason may be NULL for false.
_WITH_REASONS = f"""
SELECT with_advance.*,
    -- The peer had already acknowledged all of it. `ahead(a, b)` is a - b, for numbers that wrap at 32 bits.
    payload_bytes > 0 AND ahead(peer_ack, seq + payload_bytes) >= 0 AS was_acknowledged,
    -- It promptly follows duplicate acknowledgements that ask for it.
    peer_ack = seq AND second_duplicate_place < place AND since_peer_s < {_FAST_RETRANSMISSION_S} AS was_asked_for,
    -- It was never seen before, and comes soon after a segment that lies beyond it.
    first_copy_place = place AND since_advance_s < coalesce(handshake_s, {_REORDERING_S}) AS was_overtaken
FROM with_advance
JOIN directions USING (stream, side)
LEFT JOIN first_copies USING (stream, side, seq)
LEFT JOIN second_duplicates USING (stream, side, seq)
"""

# Each suspect's events. For a late segment, the first reason that holds counts.
_VERDICTS = """
SELECT place, lost_segment, zero_window,
    coalesce(is_late AND was_acknowledged, false) AS spurious_retransmission,
    coalesce(is_late AND was_asked_for, false) AND NOT spurious_retransmission AS fast_retransmission,
    coalesce(is_late AND was_overtaken, false) AND NOT (spurious_retransmission OR fast_retransmission) AS out_of_order,
    is_late AND NOT out_of_order AS retransmission,
    repeats_ack AND NOT coalesce(peer_probed, false) AS duplicate_ack,
    is_ordinary AND payload_bytes > 0 AND next_seq = peer_edge AS window_full,
    -- One byte into a zero window probes that window, and is no keep-alive.
    is_probe AND NOT (payload_bytes = 1 AND peer_window IS NOT DISTINCT FROM 0) AS keep_alive
FROM with_reasons
"""

EVENTS_BY_PLACE = with_tables(
    window_edges=_WINDOW_EDGES,
    suspects=_SUSPECTS,
    context=_CONTEXT,
    advances=_ADVANCES,
    first_copies=_FIRST_COPIES,
    second_duplicates=_SECOND_DUPLICATES,
    with_peer=_WITH_PEER,
    with_advance=_WITH_ADVANCE,
    with_reasons=_WITH_REASONS,
    select=_VERDICTS,
    materialized=("suspects", "context"),
)
