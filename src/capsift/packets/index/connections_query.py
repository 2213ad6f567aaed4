"""The query that makes the `connections` table: a row for each TCP or UDP stream."""

from capsift.packets.tcp_flags import ACK, FIN, IS_ACK, IS_SYN, IS_SYN_ACK, RST

from .one_way_traffic import IS_ONE_WAY

# Beside `packets` and `details`, it reads working tables that `table_builder.join` creates:
# - `frames` and `numbered`: the `depth` to which each frame was dissected above its transport, and its stream;
# - `streams`: the client and the server of each stream;
# - `openings`: the protocol that a payload's first bytes suggest, by frame.
CONNECTIONS = f"""
-- The counts, flags and handshake times of each stream.
WITH totals AS (
    SELECT transport, stream, min(frame) AS first_frame, max(frame) AS last_frame, min(time) AS started,
        max(time) AS ended, count(*) AS packets, sum(length)::BIGINT AS bytes,
        count(*) FILTER (from_client) AS client_packets,
        sum(if(from_client, payload_bytes, 0))::BIGINT AS client_payload,
        sum(if(from_client, 0, payload_bytes))::BIGINT AS server_payload,
        bit_or(if(from_client, tcp_flags, 0)) AS client_flags, bit_or(if(from_client, 0, tcp_flags)) AS server_flags,
        min(time) FILTER ({IS_SYN}) AS syn_at, min(time) FILTER ({IS_SYN_ACK}) AS syn_ack_at,
        count(*) FILTER ({IS_SYN}) AS syns,
        min(time) FILTER (from_client AND {IS_ACK}) AS ack_at,
        min(frame) FILTER (payload_bytes > 0) AS first_payload,
        count(*) FILTER (retransmission OR fast_retransmission OR spurious_retransmission) AS retransmissions,
        count(*) FILTER (lost_segment) AS lost_segments, count(*) FILTER (zero_window) AS zero_windows,
        bool_or(encrypted) AS encrypted
    FROM packets WHERE stream IS NOT NULL GROUP BY ALL
), deepest AS (
    -- The protocol of the most deeply dissected frame, and of the earliest if several are equally deep. The shift
    -- puts both criteria in one sort key.
    SELECT transport, stream, arg_max(protocol, (depth::BIGINT << 40) - frame) AS dissected_as
    FROM (SELECT frame, protocol, depth FROM frames WHERE depth >= 0) JOIN numbered USING (frame) GROUP BY ALL
), named AS (
    -- The first server name that a Client Hello or a Host header gives.
    SELECT transport, stream,
        arg_min(coalesce("tls.handshake.extensions_server_name", "http.host")[1], frame) AS server_name
    FROM details JOIN packets USING (frame)
    WHERE "tls.handshake.extensions_server_name" IS NOT NULL OR "http.host" IS NOT NULL GROUP BY ALL
)
SELECT transport, stream, client, client_port, server, server_port, server_name,
    -- `opening` is set only where the first payload looks like HTTP, TLS or SSH on an unusual port. Wireshark picks a
    -- dissector by port, so `opening` wins unless Wireshark agrees: it too found encryption, or a protocol over HTTP.
    CASE WHEN opening IS NULL OR (opening = 'tls' AND encrypted) THEN coalesce(dissected_as, transport)
        WHEN opening LIKE 'http%' AND dissected_as IN ('http2', 'grpc', 'websocket') THEN dissected_as
        ELSE opening END AS protocol,
    coalesce(opening IN ('tls', 'ssh'), encrypted) AS encrypted,
    -- The first state that fits. `client_flags` and `server_flags` hold every TCP flag that each side ever sent.
    CASE WHEN transport = 'udp' THEN if(client_packets < packets AND client_packets > 0, 'answered', 'unanswered')
        WHEN syns > 0 AND client_packets = packets AND client_flags & {ACK} = 0 THEN 'unanswered'
        WHEN syns > 0 AND syn_ack_at IS NULL AND server_flags & {RST} = {RST} AND first_payload IS NULL THEN 'refused'
        WHEN syn_ack_at IS NOT NULL AND syns > 0 AND ack_at IS NULL THEN 'half_open'
        WHEN client_flags & server_flags & {FIN} = {FIN} THEN 'closed'
        WHEN (client_flags | server_flags) & {RST} = {RST} THEN 'reset'
        WHEN (client_flags | server_flags) & {FIN} = {FIN} THEN 'closed' ELSE 'open' END AS state,
    syns > 0 AS saw_syn, first_frame, last_frame, started, round(ended - started, 6) AS duration,
    -- After a repeated SYN, it is unknown which one was answered.
    CASE WHEN syns = 1 AND syn_at <= syn_ack_at AND syn_ack_at <= ack_at THEN round(ack_at - syn_at, 6) END AS rtt,
    packets, bytes, client_packets, packets - client_packets AS server_packets, client_payload, server_payload,
    retransmissions, lost_segments, zero_windows, {IS_ONE_WAY} AS one_way
FROM totals JOIN streams USING (transport, stream) LEFT JOIN deepest USING (transport, stream)
LEFT JOIN named USING (transport, stream) LEFT JOIN openings ON openings.frame = first_payload
ORDER BY first_frame
"""
