"""The query that makes the `packets` table: each frame's headers, with what the whole capture tells about the frame.

It joins working tables of `stream_numbering`, `clients_and_servers`, `tcp_analysis` and `duplicates` to the view
`frames` of `table_builder`. It is run for one range of frames at a time, and each large table is cut down to that range
before it is joined.
"""

from capsift.framing.tcp_flags import SYN

from .query_steps import with_tables
from .stream_numbering import SEGMENT_PLACE, SIDE
from .tcp_events import TCP_EVENTS

# Each frame with its stream in the whole capture. `place` identifies a TCP segment: it is twice the frame's number,
# plus one inside a tunnel. `side` is true for one direction of a stream, and false for the other.
_PLACED = f"""
SELECT frames_in_range.* EXCLUDE (stream), numbered_in_range.stream,
    if(frames_in_range.transport = 'tcp', {SEGMENT_PLACE}, NULL) AS place,
    {SIDE} AS side
FROM frames_in_range LEFT JOIN numbered_in_range USING (frame)
"""

_EVENT_COLUMNS = ", ".join(f"coalesce({event}, false) AS {event}" for event in TCP_EVENTS)

# Each frame with all its columns.
_PACKETS = f"""
SELECT frame, time, length, captured_length, protocol, protocols, src_mac, dst_mac, src, dst, vlan, ip_version, ttl,
    dont_fragment, placed.transport, src_port, dst_port, placed.stream, payload_bytes, tcp_flags, seq, ack,
    -- A SYN's window is never scaled.
    window_value << if(tcp_flags & {SYN} > 0, 0, coalesce(directions.shift, 0)) AS window_size,
    mss, ack_rtt, {_EVENT_COLUMNS},
    icmp_type, icmp_code, icmp_mtu, quoted_src, quoted_dst, quoted_transport, quoted_src_port, quoted_dst_port,
    outer_src, outer_src_port, outer_dst, outer_dst_port, arp_opcode, arp_sender, arp_sender_mac, arp_target, encrypted,
    src = streams.client AND src_port = streams.client_port AS from_client,
    duplicate_of
FROM placed
LEFT JOIN streams USING (transport, stream)
LEFT JOIN directions USING (stream, side)
LEFT JOIN ack_rtts_in_range USING (place)
LEFT JOIN tcp_events USING (place)
LEFT JOIN duplicates USING (frame)
ORDER BY frame
"""


def packets_query(file_number: int, frames_before: int, first: int, last: int) -> str:
    """Return the query for the frames from `first` to `last` of one file, counted within that file.

    `frames_before` is how many frames the earlier files of the capture have.
    """
    in_range = f"BETWEEN {frames_before + first} AND {frames_before + last}"
    return with_tables(
        frames_in_range=f"FROM frames WHERE file = {file_number} AND frame_in_file BETWEEN {first} AND {last}",
        numbered_in_range=f"FROM numbered WHERE frame {in_range}",
        ack_rtts_in_range=f"FROM ack_rtts WHERE place // 2 {in_range}",  # a segment's `place // 2` is its frame
        placed=_PLACED,
        select=_PACKETS,
    )
