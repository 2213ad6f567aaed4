"""Numbers the TCP and UDP streams as Wireshark would in the whole capture.

The queries read two working views of `table_builder`: `bulk_rows` has the frames whose headers were read without
tshark, and `shard_rows` those that tshark dissected. A *shard* is the part of the capture that one run of tshark read,
so tshark's stream numbers hold only within their shard.

A *flow* is all that passes between two endpoints. It holds several TCP streams if its ports were used again.
Wireshark's versions differ on whether a SYN begins a new stream. So within a file tshark decides, and is given the
packets that it needs for that. In a later file of a set, a new stream begins with a SYN that is not a retransmission.
"""

from capsift.packets.tcp_flag_conditions import IS_SYN

from .query_steps import with_tables

ENDS_MACRO = """
-- A number for two endpoints that is the same in either direction.
CREATE MACRO ends(a, a_port, b, b_port) AS
    hash(least(hash(a, a_port), hash(b, b_port)), greatest(hash(a, a_port), hash(b, b_port)));
"""

SEGMENT_PLACE = "frame * 2 + (outer_src NOT NULL)::INTEGER"
"""SQL for a segment's `place`, which identifies and orders it: twice its frame, plus one if it is inside a tunnel.

A frame has two segments if it carries a tunnel over TCP. `outer_src` is set only for what is inside a tunnel. So in
frame 7 the outer segment has the place 14 and the inner one 15, and `place // 2` is the frame.
"""

SIDE = "hash(src, src_port) < hash(dst, dst_port)"
"""SQL for a segment's `side`, which is true for one direction of a flow and false for the other."""

_SEGMENT_COLUMNS = f"""
    file, time, tcp_flags, seq, ack, payload_bytes, window_value, window_shift,
    ends(src, src_port, dst, dst_port) AS flow,
    {SIDE} AS side
"""

# Each TCP segment, with its flow. `frame * 2` is the `SEGMENT_PLACE` of a segment that is not inside a tunnel.
_FLOW_SEGMENTS = f"""
SELECT frame * 2 AS place, {_SEGMENT_COLUMNS} FROM bulk_rows WHERE transport = 'tcp'
UNION ALL
-- tshark adds the segments inside tunnels, and those of frames that the bulk reader could not read.
SELECT {SEGMENT_PLACE} AS place, {_SEGMENT_COLUMNS} FROM shard_rows
WHERE transport = 'tcp' AND stream NOT NULL
    AND (outer_src NOT NULL OR frame NOT IN (SELECT frame FROM bulk_rows WHERE transport = 'tcp'))
"""

# How each flow begins in each file, and the sequence numbers of its first and last SYN there.
_IN_FILES = f"""
SELECT flow, file,
    min(place) AS place,
    arg_min({IS_SYN}, place) AS begins_with_syn,
    arg_min(seq, place) FILTER ({IS_SYN}) AS first_syn,
    arg_max(seq, place) FILTER ({IS_SYN}) AS last_syn
FROM flow_segments GROUP BY flow, file
"""

# Where a flow's first stream may start: at its first segment in a file, or at one that an ICMP error quotes.
_SIGHTINGS = """
SELECT flow, place FROM in_files
UNION ALL
SELECT ends(quoted_src, quoted_src_port, quoted_dst, quoted_dst_port) AS flow, frame * 2 AS place
FROM shard_rows WHERE quotes_tcp_stream
"""

# The start of each flow's first stream.
_FIRST_STARTS = "SELECT flow, min(place) AS place FROM sightings GROUP BY flow"

# The flows that are in several files.
_LASTING_FLOWS = "SELECT flow FROM in_files GROUP BY flow HAVING count(*) > 1"

# How each of them begins in each file, with its last SYN in the earlier files.
_ACROSS_FILES = """
SELECT *,
    row_number() OVER by_file > 1 AS is_later_file,
    lag(last_syn IGNORE NULLS) OVER by_file AS previous_syn
FROM in_files SEMI JOIN lasting_flows USING (flow)
WINDOW by_file AS (PARTITION BY flow ORDER BY file)
"""

# The start of each stream that a later file opens with a new SYN.
_STARTS_IN_LATER_FILES = """
SELECT flow, place FROM across_files
WHERE is_later_file AND begins_with_syn AND first_syn IS DISTINCT FROM previous_syn
"""

# The start of each stream that tshark has seen in a shard.
_SHARD_STREAMS = f"""
SELECT shard,
    ends(src, src_port, dst, dst_port) AS flow,
    min({SEGMENT_PLACE}) AS place
FROM shard_rows WHERE transport = 'tcp' AND stream NOT NULL GROUP BY shard, flow, stream
"""

# Those after the first of their flow in the shard. The first may continue a stream of an earlier shard.
_STARTS_BY_TSHARK = "SELECT flow, place FROM shard_streams QUALIFY place > min(place) OVER (PARTITION BY shard, flow)"

# Each TCP stream's start and number.
_NUMBERED_STARTS = """
SELECT flow,
    place AS first_place,
    (row_number() OVER (ORDER BY place) - 1)::INTEGER AS stream
FROM starts
"""

_TCP_STARTS = with_tables(
    in_files=_IN_FILES,
    sightings=_SIGHTINGS,
    first_starts=_FIRST_STARTS,
    lasting_flows=_LASTING_FLOWS,
    across_files=_ACROSS_FILES,
    starts_in_later_files=_STARTS_IN_LATER_FILES,
    shard_streams=_SHARD_STREAMS,
    starts_by_tshark=_STARTS_BY_TSHARK,
    starts="FROM first_starts UNION FROM starts_in_later_files UNION FROM starts_by_tshark",
    select=_NUMBERED_STARTS,
)

# Each segment with its stream's number. Nearly every flow has one stream, for which a plain join is the fastest. That
# join would be quadratic for a port that was used thousands of times, so reused flows get an ASOF join, which picks
# the nearest match: of streams that start at places 2, 40 and 90, a segment at 50 gets the second.
_WITH_STREAMS = """
SELECT flow_segments.* EXCLUDE (file, flow), stream
FROM flow_segments JOIN sole_starts USING (flow)
UNION ALL
SELECT segment.* EXCLUDE (file, flow), stream
FROM reused_flow_segments segment ASOF JOIN tcp_starts
    ON segment.flow = tcp_starts.flow AND segment.place >= tcp_starts.first_place
"""

_SEGMENTS = with_tables(
    reused_flows="SELECT flow FROM tcp_starts GROUP BY flow HAVING count(*) > 1",
    sole_starts="FROM tcp_starts ANTI JOIN reused_flows USING (flow)",
    reused_flow_segments="FROM flow_segments SEMI JOIN reused_flows USING (flow)",
    select=_WITH_STREAMS,
)

# Each UDP stream of each shard. `position` packs its first frame in the whole capture and the shard's own number into
# one sort key: (frame 7, stream 2) comes before (7, 3), which comes before (8, 0).
_SHARD_UDP_STREAMS = """
SELECT shard, stream, ends,
    (first_frame + shards.frames_before)::HUGEINT << 32 | stream AS position
FROM {udp_flows} udp_flows JOIN shards ON shards.shard = udp_flows.file_index
WHERE first_frame NOT NULL
"""

# The same two ends in several shards or files are one stream, which goes by its earliest position.
_MERGED_UDP_STREAMS = "SELECT *, min(position) OVER (PARTITION BY ends) AS first_position FROM shard_udp_streams"

# The stream of each TCP frame. A frame with a tunnel belongs to the stream inside it, so the outer segment is left out.
_TCP_FRAMES = """
SELECT place // 2 AS frame, 'tcp' AS transport, stream, tcp_flags FROM segments
-- An odd place is a segment inside a tunnel. An even one counts unless tshark found more inside its frame.
WHERE place % 2 = 1
    OR place // 2 NOT IN (SELECT frame FROM shard_rows WHERE outer_src NOT NULL OR transport IS DISTINCT FROM 'tcp')
"""

# The stream of each UDP frame that tshark has dissected.
_DISSECTED_UDP_FRAMES = """
SELECT frame, 'udp' AS transport, udp_streams.number AS stream, NULL AS tcp_flags
FROM shard_rows JOIN udp_streams
    ON udp_streams.shard = shard_rows.shard AND udp_streams.shard_stream = shard_rows.stream
WHERE shard_rows.transport = 'udp'
"""

# The stream of each frame of encrypted QUIC, which tshark was not given. It is the first between the same ends.
_QUIC_FRAMES = """
SELECT frame, 'udp' AS transport, first_udp_streams.number AS stream, NULL AS tcp_flags
FROM bulk_rows ANTI JOIN shard_rows USING (frame)
JOIN first_udp_streams ON first_udp_streams.ends = ends(src, src_port, dst, dst_port)
WHERE bulk_rows.transport = 'udp'
"""

_NUMBERED = with_tables(
    tcp_frames=_TCP_FRAMES,
    dissected_udp_frames=_DISSECTED_UDP_FRAMES,
    first_udp_streams="SELECT ends, min(number) AS number FROM udp_streams GROUP BY ends",
    quic_frames=_QUIC_FRAMES,
    select="FROM tcp_frames UNION ALL FROM dissected_udp_frames UNION ALL FROM quic_frames",
)


def statements(udp_flows: str, is_single_pass: bool) -> list[str]:
    """Return the statements that make `segments`, with each TCP segment's stream, and `numbered`, with each frame's.

    `udp_flows` is SQL that reads the `udp_flows` tables of all shards. Each row is a UDP stream of one shard, and its
    `file_index` is that shard's number. `is_single_pass` says that there is only one shard.
    """
    return [
        ENDS_MACRO,
        f"CREATE TABLE flow_segments AS {_FLOW_SEGMENTS}",
        f"CREATE TABLE tcp_starts AS {_TCP_STARTS}",
        f"CREATE TABLE segments AS {_SEGMENTS}",
        "DROP TABLE flow_segments",
        f"CREATE TABLE udp_streams AS {_udp_streams_query(udp_flows, is_single_pass)}",
        f"CREATE TABLE numbered AS {_NUMBERED}",
    ]


def _udp_streams_query(udp_flows: str, is_single_pass: bool) -> str:
    """Return a query for the capture's `number` of each UDP stream of each shard."""
    # tshark sees the first packet of every UDP stream, so with only one shard its own numbers are right.
    number = "stream" if is_single_pass else "(dense_rank() OVER (ORDER BY first_position) - 1)"
    return with_tables(
        shard_udp_streams=_SHARD_UDP_STREAMS.format(udp_flows=udp_flows),
        merged=_MERGED_UDP_STREAMS,
        select=f"SELECT shard, stream AS shard_stream, ends, {number}::INTEGER AS number FROM merged",
    )
