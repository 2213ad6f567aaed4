"""The query for the table `steps`: each packet of the connections in `legs`, with the pause before it and its cause.

*Data* is what belongs to a request or a response, and is seen for the first time. A *turn* is a run of data in one
direction. The packets are counted like this:

    packet        SYN  SYN-ACK  ACK  request  ACK  response  response  ACK
    data_before    0      0      0      0      1      1         2       3
    turn           0      0      0      1      1      2         2       2
"""

from capsift.framing.tcp_flags import RST
from capsift.packets.index.query_steps import with_tables
from capsift.packets.tcp_flag_conditions import OPENS_OR_CLOSES
from capsift.packets.transactions.from_encrypted_tls import CONTROL_FRAME_BYTES, OFFERS_HTTP2

# Each packet, with what kind it is.
_CLASSIFIED = f"""
SELECT stream, frame, time, from_client, payload_bytes, tcp_flags, legs.rtt,
    -- The leg of the packet's sender: the least time in which it can react to what was captured before.
    coalesce(if(from_client, client_leg, server_leg), 0) AS own_leg,
    keep_alive OR retransmission OR spurious_retransmission OR fast_retransmission OR out_of_order AS is_repeat,
    -- A control frame of HTTP/2 is neither a request nor an answer.
    payload_bytes <= {CONTROL_FRAME_BYTES} AND stream IN (FROM http2_streams) AS is_control_frame,
    -- Whether the packet announces a full receive buffer. The window in a SYN, FIN or RST means nothing.
    if(NOT ({OPENS_OR_CLOSES}), zero_window, NULL) AS is_full
FROM packets JOIN legs USING (stream) WHERE transport = 'tcp'
"""

# Each packet, with whether it is data, and whether it replaces a lost segment.
_MARKED = """
SELECT classified.* EXCLUDE (is_repeat, is_control_frame),
    classified.payload_bytes > 0 AND NOT is_repeat AND NOT is_control_frame AS is_data,
    coalesce(NOT retransmitted.spurious, false) AS repairs_loss
FROM classified LEFT JOIN retransmitted USING (stream, frame)
"""

# Each packet, with the state of its connection just before it.
_WITH_STATE = f"""
SELECT *,
    greatest(time - lag(time) OVER (PARTITION BY stream ORDER BY frame), 0) AS pause,
    -- What each end last said of its receive buffer.
    last_value(if(from_client, is_full, NULL) IGNORE NULLS) OVER earlier AS client_full,
    last_value(if(from_client, NULL, is_full) IGNORE NULLS) OVER earlier AS server_full,
    -- Whether the last data was the client's. NULL before any.
    last_value(if(is_data, from_client, NULL) IGNORE NULLS) OVER earlier AS client_sent_last,
    -- A running `count(*) FILTER` would take quadratic time.
    coalesce(count_if(is_data) OVER earlier, 0)::BIGINT AS data_before,
    coalesce(bool_or(tcp_flags & {RST} > 0) OVER earlier, false) AS was_reset
FROM marked
WINDOW earlier AS (PARTITION BY stream ORDER BY frame ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
"""

# Each packet, with what that state means for it.
_EXPLAINED = """
SELECT *,
    is_data AND from_client IS DISTINCT FROM client_sent_last AS starts_turn,
    is_data AND from_client = client_sent_last AS continues_turn,
    -- What explains the pause before the packet, if anything does.
    CASE WHEN was_reset THEN NULL
        WHEN client_full THEN 'client_full'
        WHEN server_full THEN 'server_full'
        WHEN repairs_loss THEN 'loss' END AS cause
FROM with_state
"""

# Each packet, with the number of its turn.
_IN_TURNS = """
SELECT stream, frame, time, from_client, payload_bytes, tcp_flags, is_data, is_full, pause, data_before, rtt, own_leg,
    continues_turn, client_sent_last, cause,
    count_if(starts_turn) OVER (PARTITION BY stream ORDER BY frame)::BIGINT AS turn
FROM explained
"""

STEPS = with_tables(
    http2_streams=OFFERS_HTTP2,
    classified=_CLASSIFIED,
    marked=_MARKED,
    with_state=_WITH_STATE,
    explained=_EXPLAINED,
    select=_IN_TURNS,
)
