"""The query for the table `retransmitted`: the TCP segments that were sent again.

Wireshark's flags also mark a mirror port's duplicates and reordered packets. Neither was lost, so both are left out.
A SYN counts only if its connection was established in the end.
"""

from capsift.framing.tcp_flags import SYN
from capsift.packets.index.query_steps import with_tables

_MIRROR_DUPLICATE_S = 0.001
"""A mirror port can show one packet twice within this time."""
_REORDERING_S = 0.003
"""A packet that is late by no more than this, or than half a round trip, was reordered and not lost."""

# The established connections with signs of loss.
_LOSSY = """
SELECT transport, stream, rtt FROM connections
WHERE transport = 'tcp' AND retransmissions + lost_segments > 0
    AND state NOT IN ('unanswered', 'refused', 'half_open')
"""

# Their data, their SYNs, and the segments that follow a hole in the sequence numbers, which have `lost_segment`.
_SENT = f"""
SELECT stream, frame, time, from_client, seq, payload_bytes, lossy.rtt,
    keep_alive, lost_segment, out_of_order, spurious_retransmission,
    tcp_flags & {SYN} > 0 AS is_syn,
    retransmission OR fast_retransmission OR spurious_retransmission AS is_flagged
FROM packets JOIN lossy USING (transport, stream)
WHERE payload_bytes > 0 OR is_syn OR lost_segment
"""

# Each of those, with the time since an equal segment, and since the last hole in its direction. Either may be NULL.
_TIMED = """
SELECT *,
    time - lag(time) OVER equal_segments AS since_copy_s,
    time - max(if(lost_segment, time, NULL)) OVER same_direction AS since_hole_s
FROM sent
WINDOW equal_segments AS (PARTITION BY stream, from_client, seq, payload_bytes ORDER BY frame),
    same_direction AS (PARTITION BY stream, from_client ORDER BY frame)
"""

# The data and SYNs that look like repeats, and whether each came too late to have a harmless cause. Where the round
# trip is unknown, `coalesce` makes the fixed limit apply. A single byte is left out, since it may be a probe.
_SUSPECTS = f"""
SELECT *,
    since_copy_s NOT NULL AS has_earlier_copy,
    since_copy_s > least({_MIRROR_DUPLICATE_S}, coalesce(rtt, 1) / 2) AS is_too_late_for_mirror,
    since_hole_s > greatest({_REORDERING_S}, coalesce(rtt, 0) / 2) AS is_too_late_for_reordering
FROM timed
WHERE (payload_bytes > 1 OR is_syn) AND NOT keep_alive AND (is_flagged OR out_of_order)
"""

# The suspects that were really sent again. One without an earlier copy in the capture fills a hole.
_SENT_AGAIN = """
SELECT stream, frame, time, from_client, seq, payload_bytes,
    spurious_retransmission AS spurious
FROM suspects
WHERE if(has_earlier_copy, is_too_late_for_mirror, is_flagged OR is_too_late_for_reordering)
"""

RETRANSMITTED = with_tables(lossy=_LOSSY, sent=_SENT, timed=_TIMED, suspects=_SUSPECTS, select=_SENT_AGAIN)
