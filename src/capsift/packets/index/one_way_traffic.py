"""The queries that find traffic of which only one direction was captured.

Silence alone proves nothing, since the other end may be down. The proof is a TCP sender that acknowledges what the
capture does not hold.
"""

from capsift.packets.tcp_flags import IS_ACK, IS_SYN, IS_SYN_ACK

_MORE_THAN_A_FIRST_WINDOW = 100_000
_LARGEST_PLAUSIBLE_ADVANCE = 1 << 30

# The TCP streams with one sender, which nevertheless got past the handshake, acknowledged new bytes, or sent more than
# it could have without acknowledgements.
ONE_WAY_STREAMS = f"""
CREATE TABLE one_way_streams AS
WITH one_sided AS (
    -- The streams whose packets are all from the client, or all from the server.
    SELECT stream FROM packets WHERE transport = 'tcp' GROUP BY stream
    HAVING count(*) > 1 AND bool_and(from_client) = bool_or(from_client)
)
SELECT transport, stream, min(src) AS src, min(dst) AS dst
FROM packets SEMI JOIN one_sided USING (stream) WHERE transport = 'tcp' GROUP BY ALL
HAVING
    -- It got past the handshake: an ACK directly follows its SYN or SYN-ACK in sequence.
    min(seq) FILTER ({IS_SYN} OR {IS_SYN_ACK}) + 1 = min(seq) FILTER ({IS_ACK})
    -- Its acknowledgements advanced, by a plausible amount.
    OR (arg_max(ack, frame) FILTER ({IS_ACK}) > arg_min(ack, frame) FILTER ({IS_ACK})
        AND max(ack) FILTER ({IS_ACK}) - min(ack) FILTER ({IS_ACK}) < {_LARGEST_PLAUSIBLE_ADVANCE})
    -- It sent more than a first window, without a gap.
    OR (sum(payload_bytes) FILTER (NOT retransmission) > {_MORE_THAN_A_FIRST_WINDOW} AND NOT bool_or(lost_segment))
"""

# The table `one_way_paths`: each `src` and `dst` for which the way back was not captured.
ONE_WAY_PATHS = """
WITH paths AS (
    -- Each sender and receiver. EXISTS empties the result, and spares the scan, if no stream is one-way.
    SELECT DISTINCT src, dst FROM packets WHERE ip_version NOT NULL AND EXISTS (FROM one_way_streams)
), unanswered AS (
    -- The paths without a packet in the other direction.
    FROM paths p ANTI JOIN paths back ON back.src = p.dst AND back.dst = p.src
)
SELECT src, dst FROM unanswered
-- The proof from a stream extends to its pair of hosts,
WHERE (src, dst) IN (SELECT (src, dst) FROM one_way_streams)
    -- to its sender, if that is never seen to receive,
    OR src IN (SELECT src FROM one_way_streams EXCEPT SELECT dst FROM paths)
    -- to its receiver, if that is never seen to send,
    OR dst IN (SELECT dst FROM one_way_streams EXCEPT SELECT src FROM paths)
    -- and to the whole capture, if no two hosts are seen in both directions.
    OR (SELECT count(*) FROM unanswered) = (SELECT count(*) FROM paths)
ORDER BY ALL
"""

_BOTH_ORDERS = "SELECT (src, dst) FROM one_way_paths UNION ALL SELECT (dst, src) FROM one_way_paths"
IS_ONE_WAY = f"""coalesce(
    (client, server) IN ({_BOTH_ORDERS}) OR (transport, stream) IN (SELECT (transport, stream) FROM one_way_streams),
    false)"""
"""SQL for the column `one_way` of a row that has a `client`, a `server`, a `transport` and a `stream`."""
