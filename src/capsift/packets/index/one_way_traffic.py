"""The queries that find traffic of which only one direction was captured.

Silence alone proves nothing, since the other end may be down. The proof is a TCP sender that acknowledges what the
capture does not hold.
"""

from capsift.packets.tcp_flag_conditions import IS_ACK, IS_SYN, IS_SYN_ACK

from .query_steps import with_tables

_MORE_THAN_A_FIRST_WINDOW = 100_000
_LARGEST_PLAUSIBLE_ADVANCE = 1 << 30

# The TCP streams whose packets are all from the client, or all from the server.
_ONE_SIDED = """
SELECT stream FROM packets WHERE transport = 'tcp' GROUP BY stream
HAVING count(*) > 1 AND bool_and(from_client) = bool_or(from_client)
"""

# For each one-sided stream, what its only visible sender sent and acknowledged.
_SENDERS = f"""
SELECT transport, stream,
    min(src) AS src,
    min(dst) AS dst,
    min(seq) FILTER ({IS_SYN} OR {IS_SYN_ACK}) AS syn_seq,
    min(seq) FILTER ({IS_ACK}) AS lowest_later_seq,
    arg_min(ack, frame) FILTER ({IS_ACK}) AS first_ack,
    arg_max(ack, frame) FILTER ({IS_ACK}) AS last_ack,
    max(ack) FILTER ({IS_ACK}) - min(ack) FILTER ({IS_ACK}) AS ack_span,
    sum(payload_bytes) FILTER (NOT retransmission) AS sent_bytes,
    bool_or(lost_segment) AS has_gap
FROM packets SEMI JOIN one_sided USING (stream)
WHERE transport = 'tcp' GROUP BY transport, stream
"""

# The senders that must have heard from the other end.
_ANSWERED_SENDERS = f"""
SELECT transport, stream, src, dst FROM senders
-- It got past the handshake: an ACK directly follows its SYN or SYN-ACK in sequence.
WHERE lowest_later_seq = syn_seq + 1
    -- Its acknowledgements advanced, by a plausible amount.
    OR (last_ack > first_ack AND ack_span < {_LARGEST_PLAUSIBLE_ADVANCE})
    -- It sent more than it could have without acknowledgements.
    OR (sent_bytes > {_MORE_THAN_A_FIRST_WINDOW} AND NOT has_gap)
"""

ONE_WAY_STREAMS = with_tables(one_sided=_ONE_SIDED, senders=_SENDERS, select=_ANSWERED_SENDERS)
"""The working table `one_way_streams`: each TCP stream of which only the way from `src` to `dst` was captured."""

# Each sender and receiver. EXISTS empties the result, and spares the scan, if no stream is one-way.
_PATHS = "SELECT DISTINCT src, dst FROM packets WHERE ip_version NOT NULL AND EXISTS (FROM one_way_streams)"

# The paths without a packet in the other direction.
_UNANSWERED = "FROM paths forth ANTI JOIN paths back ON back.src = forth.dst AND back.dst = forth.src"

# The unanswered paths whose way back is taken to be uncaptured, on the evidence of a one-way stream.
_PROVEN_PATHS = """
SELECT src, dst FROM unanswered
-- The evidence extends to the stream's pair of hosts,
WHERE (src, dst) IN (SELECT (src, dst) FROM one_way_streams)
    -- to its sender, if that is never seen to receive,
    OR src IN (SELECT src FROM one_way_streams EXCEPT SELECT dst FROM paths)
    -- to its receiver, if that is never seen to send,
    OR dst IN (SELECT dst FROM one_way_streams EXCEPT SELECT src FROM paths)
    -- and to the whole capture, if no two hosts are seen in both directions.
    OR (SELECT count(*) FROM unanswered) = (SELECT count(*) FROM paths)
ORDER BY src, dst
"""

ONE_WAY_PATHS = with_tables(paths=_PATHS, unanswered=_UNANSWERED, select=_PROVEN_PATHS)
"""The table `one_way_paths`: each `src` and `dst` for which the way back was not captured."""

_BOTH_ORDERS = "SELECT (src, dst) FROM one_way_paths UNION ALL SELECT (dst, src) FROM one_way_paths"
IS_ONE_WAY = f"""coalesce(
    (client, server) IN ({_BOTH_ORDERS}) OR (transport, stream) IN (SELECT (transport, stream) FROM one_way_streams),
    false)"""
"""SQL for the column `one_way` of a row that has a `client`, a `server`, a `transport` and a `stream`."""
