"""Numbers the TCP and UDP streams as Wireshark would in the whole capture, and says which end is the client.

The queries read two working views of `table_builder`: `bulk_rows` has the frames whose headers were read without
tshark, and `shard_rows` those that tshark dissected. tshark ran once for each shard, so its stream numbers are the
shard's own.
"""

from capsift.packets.tcp_flags import IS_SYN, IS_SYN_ACK, SYN

ENDS_MACRO = """
-- A number for two endpoints that is the same in either direction.
CREATE MACRO ends(a, a_port, b, b_port) AS
    hash(least(hash(a, a_port), hash(b, b_port)), greatest(hash(a, a_port), hash(b, b_port)));
"""

SEGMENT_PLACE = "frame * 2 + (outer_src NOT NULL)::INTEGER"
"""SQL for a segment's `place`, which identifies and orders it: twice its frame, plus one if it is inside a tunnel.

A frame has two segments if it carries a tunnel over TCP. So `place // 2` is the frame.
"""

_FIRST_UNPRIVILEGED_PORT = 1024
_FIRST_EPHEMERAL_PORT = 32768

# `side` is true for one direction of a flow, and false for the other.
_SEGMENT_COLUMNS = """
    file, time, ends(src, src_port, dst, dst_port) AS flow, hash(src, src_port) < hash(dst, dst_port) AS side,
    tcp_flags, seq, ack, payload_bytes, window_value, window_shift
"""

# A flow is all that passes between two endpoints. It holds several streams if its ports were used again.
_TCP_SEGMENTS = f"""
CREATE TABLE flow_segments AS
SELECT frame * 2 AS place, {_SEGMENT_COLUMNS} FROM bulk_rows WHERE transport = 'tcp'
UNION ALL
-- tshark adds the segments inside tunnels, and those of frames that the bulk reader could not read.
SELECT {SEGMENT_PLACE}, {_SEGMENT_COLUMNS} FROM shard_rows WHERE transport = 'tcp' AND stream NOT NULL
    AND (outer_src NOT NULL OR frame NOT IN (SELECT frame FROM bulk_rows WHERE transport = 'tcp'))
"""

# The place at which each TCP stream starts, and its number.
# Wireshark's versions differ on whether a SYN begins a new stream. So within a file tshark decides, and is given the
# packets that it needs for that. In a later file of a set, a new stream begins with a SYN that is not a retransmission.
_TCP_STARTS = f"""
CREATE TABLE tcp_starts AS
WITH in_files AS (
    -- How each flow begins in each file, and the sequence numbers of its first and last SYN there.
    SELECT flow, file, min(place) AS place, arg_min({IS_SYN}, place) AS opens,
        arg_min(seq, place) FILTER ({IS_SYN}) AS first_syn, arg_max(seq, place) FILTER ({IS_SYN}) AS last_syn
    FROM flow_segments GROUP BY ALL
), firsts AS (
    -- The start of each flow's first stream, which may be a segment that an ICMP error quotes.
    SELECT flow, min(place) AS place FROM (
        SELECT flow, place FROM in_files UNION ALL
        SELECT ends(quoted_src, quoted_src_port, quoted_dst, quoted_dst_port), frame * 2 FROM shard_rows
        WHERE quotes_tcp_stream
    ) GROUP BY ALL
), in_later_files AS (
    -- The streams that begin where a later file opens the flow with a new SYN.
    SELECT flow, place FROM in_files WHERE flow IN (SELECT flow FROM in_files GROUP BY ALL HAVING count(*) > 1)
    WINDOW by_file AS (PARTITION BY flow ORDER BY file)
    QUALIFY opens AND row_number() OVER by_file > 1
        AND first_syn IS DISTINCT FROM lag(last_syn IGNORE NULLS) OVER by_file
), shard_streams AS (
    -- The start of each stream that tshark has seen in a shard.
    SELECT shard, ends(src, src_port, dst, dst_port) AS flow, min({SEGMENT_PLACE}) AS place FROM shard_rows
    WHERE transport = 'tcp' AND stream NOT NULL GROUP BY shard, flow, stream
), by_tshark AS (
    -- Those after the first of their flow in the shard. The first may continue a stream of an earlier shard.
    SELECT flow, place FROM shard_streams QUALIFY place > min(place) OVER (PARTITION BY shard, flow)
)
SELECT flow, place AS first_place, (row_number() OVER (ORDER BY place) - 1)::INTEGER AS stream
FROM (FROM firsts UNION FROM in_later_files UNION FROM by_tshark)
"""

# Each segment with its stream's number. Nearly every flow has one stream, for which a plain join is the fastest. That
# join would be quadratic for a port that was used thousands of times, so `reused` flows get an ASOF join.
_SEGMENTS = """
CREATE TABLE segments AS
WITH reused AS (SELECT flow FROM tcp_starts GROUP BY ALL HAVING count(*) > 1)
SELECT s.* EXCLUDE (file, flow), stream FROM flow_segments s
JOIN (FROM tcp_starts ANTI JOIN reused USING (flow)) USING (flow)
UNION ALL
SELECT s.* EXCLUDE (file, flow), stream FROM (FROM flow_segments SEMI JOIN reused USING (flow)) s
ASOF JOIN tcp_starts t ON s.flow = t.flow AND s.place >= t.first_place;
DROP TABLE flow_segments
"""

# The capture's `number` for each UDP stream of each shard. tshark sees the first packet of every UDP stream, so with
# only one shard its own numbers are right.
_UDP_STREAMS = """
CREATE TABLE udp_streams AS
WITH flows AS (
    -- `position` orders the streams by their first frame in the whole capture, and then by the shard's own number.
    SELECT shard, stream, ends, (first_frame + frames_before)::HUGEINT << 32 | stream AS position
    FROM {flows} f JOIN shards ON shard = f.file_index WHERE first_frame NOT NULL
), merged AS (
    -- The same two ends in several shards or files are one stream, which goes by its earliest position.
    SELECT *, min(position) OVER (PARTITION BY ends) AS first_position FROM flows
)
SELECT shard, stream AS shard_stream, ends, {number}::INTEGER AS number FROM merged
"""

# The client and server of each stream, by one deciding packet: its SYN, or else its SYN-ACK, or else its first packet.
# That packet goes `backwards`, from the server to the client, if it is a SYN-ACK, and never if it is a SYN. Any other
# is taken to go backwards if only its source port is privileged, or only its source port is below the ephemeral range.
_STREAMS = f"""
CREATE TABLE streams AS
WITH deciding AS (
    SELECT transport, stream,
        coalesce(min(frame) FILTER ({IS_SYN}), min(frame) FILTER ({IS_SYN_ACK}), min(frame)) AS frame
    FROM numbered WHERE stream NOT NULL GROUP BY ALL
)
SELECT transport, stream, coalesce(tcp_flags & {SYN} > 0, false) AS saw_handshake,
    (src_port < {_FIRST_UNPRIVILEGED_PORT} AND dst_port >= {_FIRST_UNPRIVILEGED_PORT})
        OR (src_port < {_FIRST_EPHEMERAL_PORT} AND dst_port >= {_FIRST_EPHEMERAL_PORT}) AS is_from_service_port,
    NOT coalesce({IS_SYN}, false) AND (saw_handshake OR is_from_service_port) AS backwards,
    if(backwards, dst, src) AS client, if(backwards, dst_port, src_port) AS client_port,
    if(backwards, src, dst) AS server, if(backwards, src_port, dst_port) AS server_port
FROM deciding JOIN (SELECT frame, tcp_flags, src, src_port, dst, dst_port FROM frames) USING (frame)
"""

# Without a handshake, the client was guessed. An HTTP request or a Client Hello is better evidence, so the ends are
# swapped in each such stream whose first request came from its supposed server.
_CORRECT_CLIENTS = """
UPDATE streams SET client = server, client_port = server_port, server = client, server_port = client_port
WHERE NOT saw_handshake AND (transport, stream) IN (
    WITH requests AS (
        SELECT frame, "http.request.method" NOT NULL AS is_http, list_contains("tls.handshake.type", '1') AS is_hello
        FROM details WHERE is_http OR is_hello
    )
    SELECT transport, stream FROM numbered JOIN requests USING (frame)
    JOIN (FROM streams WHERE NOT saw_handshake) USING (transport, stream)
    JOIN (SELECT frame, src, src_port FROM shard_rows) USING (frame)
    -- A Client Hello counts on either transport, and an HTTP request only on TCP.
    WHERE is_hello OR transport = 'tcp' GROUP BY ALL
    -- The earliest request is not from the supposed client.
    HAVING NOT arg_min(src = client AND src_port = client_port, frame)
)
"""

# Each TCP and UDP frame's stream.
_NUMBERED = """
CREATE TABLE numbered AS
-- TCP. A frame with a tunnel belongs to the stream inside it, so the outer segment is left out.
-- An odd place is a segment inside a tunnel. An even one counts unless tshark found more inside its frame.
SELECT place // 2 AS frame, 'tcp' AS transport, stream, tcp_flags FROM segments
WHERE place % 2 = 1
    OR place // 2 NOT IN (SELECT frame FROM shard_rows WHERE outer_src NOT NULL OR transport IS DISTINCT FROM 'tcp')
UNION ALL
-- UDP that tshark has dissected.
SELECT frame, 'udp', number, NULL FROM shard_rows r
JOIN udp_streams u ON transport = 'udp' AND u.shard = r.shard AND u.shard_stream = r.stream
UNION ALL
-- Encrypted QUIC, which tshark was not given. It belongs to the stream between the same ends.
SELECT frame, 'udp', number, NULL FROM bulk_rows ANTI JOIN shard_rows USING (frame)
JOIN (SELECT ends, min(number) AS number FROM udp_streams GROUP BY ALL) u
    ON transport = 'udp' AND u.ends = ends(src, src_port, dst, dst_port)
"""


def statements(udp_flows: str, is_single_pass: bool) -> list[str]:
    """Return the statements that make the tables `segments` and `numbered`.

    `udp_flows` is SQL for the shards' tables of that name. `is_single_pass` says that there is only one shard.
    """
    udp_number = "stream" if is_single_pass else "(dense_rank() OVER (ORDER BY first_position) - 1)"
    udp_streams = _UDP_STREAMS.format(flows=udp_flows, number=udp_number)
    return [ENDS_MACRO, _TCP_SEGMENTS, _TCP_STARTS, _SEGMENTS, udp_streams, _NUMBERED]


CLIENTS_AND_SERVERS = [_STREAMS, _CORRECT_CLIENTS]
"""The statements that make the table `streams`, with the client and the server of each. They need `details` too."""
