"""The query that makes the `connections` table: a row for each TCP or UDP stream.

Beside `packets` and `details`, it reads working tables that `table_builder.join` creates:

- `frames`: the `depth` to which each frame was dissected: -1 for bare TCP or UDP, 0 for HTTP, 1 for HTTP inside TLS;
- `numbered`: the stream of each frame;
- `streams`: the client and the server of each stream;
- `openings`: the protocol that a payload's first bytes suggest, by frame.
"""

from capsift.framing.tcp_flags import ACK, FIN, RST
from capsift.packets.tcp_flag_conditions import IS_ACK, IS_SYN, IS_SYN_ACK

from .one_way_traffic import IS_ONE_WAY
from .query_steps import with_tables

# The counts, flags and handshake times of each stream.
_TOTALS = f"""
SELECT transport, stream,
    min(frame) AS first_frame,
    max(frame) AS last_frame,
    min(frame) FILTER (payload_bytes > 0) AS first_payload_frame,
    min(time) AS started,
    max(time) AS ended,
    bool_or(encrypted) AS has_encrypted_packet,
    -- Its size.
    count(*) AS packets,
    count(*) FILTER (from_client) AS client_packets,
    sum(length)::BIGINT AS bytes,
    sum(if(from_client, payload_bytes, 0))::BIGINT AS client_payload,
    sum(if(from_client, 0, payload_bytes))::BIGINT AS server_payload,
    -- Every TCP flag that each side ever sent.
    bit_or(if(from_client, tcp_flags, 0)) AS client_flags,
    bit_or(if(from_client, 0, tcp_flags)) AS server_flags,
    -- Its handshake.
    count(*) FILTER ({IS_SYN}) AS syns,
    min(time) FILTER ({IS_SYN}) AS syn_at,
    min(time) FILTER ({IS_SYN_ACK}) AS syn_ack_at,
    min(time) FILTER (from_client AND {IS_ACK}) AS ack_at,
    -- Its troubles.
    count(*) FILTER (retransmission OR fast_retransmission OR spurious_retransmission) AS retransmissions,
    count(*) FILTER (lost_segment) AS lost_segments,
    count(*) FILTER (zero_window) AS zero_windows
FROM packets WHERE stream NOT NULL GROUP BY transport, stream
"""

# Each stream, with the signs of how far it got.
_WITH_SIGNS = f"""
SELECT *,
    packets - client_packets AS server_packets,
    client_packets > 0 AND server_packets > 0 AS both_sent,
    syns > 0 AS saw_syn,
    saw_syn AND server_packets = 0 AND client_flags & {ACK} = 0 AS is_syn_unanswered,
    saw_syn AND syn_ack_at IS NULL AND server_flags & {RST} > 0 AND first_payload_frame IS NULL AS is_syn_refused,
    saw_syn AND syn_ack_at NOT NULL AND ack_at IS NULL AS lacks_final_ack,
    client_flags & server_flags & {FIN} > 0 AS both_sent_fin,
    (client_flags | server_flags) & {FIN} > 0 AS either_sent_fin,
    (client_flags | server_flags) & {RST} > 0 AS either_sent_reset,
    -- After a repeated SYN, it is unknown which one was answered.
    syns = 1 AND syn_at <= syn_ack_at AND syn_ack_at <= ack_at AS has_clear_handshake
FROM totals
"""

# Each stream, with the first state that fits it, and the round trip of its handshake.
_WITH_STATE = """
SELECT *,
    CASE WHEN transport = 'udp' THEN if(both_sent, 'answered', 'unanswered')
        WHEN is_syn_unanswered THEN 'unanswered'
        WHEN is_syn_refused THEN 'refused'
        WHEN lacks_final_ack THEN 'half_open'
        WHEN both_sent_fin THEN 'closed'
        WHEN either_sent_reset THEN 'reset'
        WHEN either_sent_fin THEN 'closed'
        ELSE 'open' END AS state,
    if(has_clear_handshake, round(ack_at - syn_at, 6), NULL) AS rtt
FROM with_signs
"""

# The protocol of each stream's most deeply dissected frame, and of the earliest if several are equally deep.
# The shift packs both criteria into one sort key: (depth 1, frame 9) beats (1, 12), which beats (0, 3).
_DEEPEST = """
SELECT numbered.transport, numbered.stream,
    arg_max(protocol, (depth::BIGINT << 40) - frame) AS dissected_as
FROM frames JOIN numbered USING (frame)
WHERE depth >= 0 GROUP BY numbered.transport, numbered.stream
"""

# Each stream with two views of its protocol: Wireshark's, and the `opening` that its first payload looks like.
# There is an `opening` only for HTTP, TLS or SSH on an unusual port.
_WITH_CANDIDATES = """
SELECT with_state.*, openings.opening,
    coalesce(deepest.dissected_as, transport) AS wireshark_protocol,
    opening = 'tls' AND has_encrypted_packet AS agree_on_encryption,
    opening LIKE 'http%' AND wireshark_protocol IN ('http2', 'grpc', 'websocket') AS agree_on_http
FROM with_state
LEFT JOIN deepest USING (transport, stream)
LEFT JOIN openings ON openings.frame = first_payload_frame
"""

# Each stream with its protocol. Wireshark picks a dissector by port, so an `opening` wins unless the two agree.
_WITH_PROTOCOL = """
SELECT *,
    if(opening IS NULL OR agree_on_encryption OR agree_on_http, wireshark_protocol, opening) AS protocol,
    coalesce(opening IN ('tls', 'ssh'), has_encrypted_packet) AS encrypted
FROM with_candidates
"""

# The first server name that a Client Hello or a Host header gives in each stream.
_SERVER_NAMES = """
SELECT transport, stream,
    arg_min(coalesce("tls.handshake.extensions_server_name", "http.host")[1], frame) AS server_name
FROM details JOIN packets USING (frame)
WHERE "tls.handshake.extensions_server_name" NOT NULL OR "http.host" NOT NULL
GROUP BY transport, stream
"""

# Each stream with its ends, in the table's columns.
_COLUMNS = f"""
SELECT transport, stream, client, client_port, server, server_port, server_name, protocol, encrypted, state, saw_syn,
    first_frame, last_frame, started,
    round(ended - started, 6) AS duration,
    rtt, packets, bytes, client_packets, server_packets, client_payload, server_payload,
    retransmissions, lost_segments, zero_windows,
    {IS_ONE_WAY} AS one_way
FROM with_protocol JOIN streams USING (transport, stream) LEFT JOIN server_names USING (transport, stream)
ORDER BY first_frame
"""

CONNECTIONS = with_tables(
    totals=_TOTALS,
    with_signs=_WITH_SIGNS,
    with_state=_WITH_STATE,
    deepest=_DEEPEST,
    with_candidates=_WITH_CANDIDATES,
    with_protocol=_WITH_PROTOCOL,
    server_names=_SERVER_NAMES,
    select=_COLUMNS,
)
