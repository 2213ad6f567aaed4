"""Attributes each pause in a TCP connection to the network, the server, the receiver, or idling.

A turn is a run of data packets in one direction: a request or a response. The tables made here:

- `retransmitted`: the segments that were sent again.
- `legs`: for each connection that is examined, the two parts of its round trip: from the place of the capture to the
  server and back, and likewise to the client.
- `steps`: the packets of each connection that is examined, with the pause before each. `data_before`
  counts the earlier data packets, and so is the same for a data packet and all that leads up to it.
- `lead_times`: the `silence` before each data packet, which is the time that neither loss nor a zero window explains.
- `waits`: each wait of a request for the server's response.
- `delayed_acks`: each wait of a sender for an acknowledgement that the receiver held back.
- `time_split`: a row for each connection in `steps`, with its seconds divided by cause.
"""

from capsift.packets.tcp_flags import FIN, IS_SYN_ACK, RST, SYN
from capsift.packets.transactions.from_encrypted_tls import CONTROL_FRAME_BYTES, OFFERS_HTTP2

_MIRROR_DUPLICATE_S = 0.001
"""A mirror port can show one packet twice within this time."""
_REORDERING_S = 0.003
"""A packet that is late by no more than this, or than half a round trip, was reordered and not lost."""
_TRANSFER_PAUSE_S = 0.25
"""Within a turn, a pause up to this long, or up to two round trips, is part of the transfer."""
# The range of a delayed acknowledgement's timer. Linux has the shortest, with 40 ms.
_MIN_DELAYED_ACK_S = 0.03
_MAX_DELAYED_ACK_S = 0.5
_RELEASE_S = 0.005
"""A sender that was waiting for an acknowledgement goes on within this time, apart from the round trip."""
_MIN_ACKS_FOR_A_LEG = 3
_GREETING_PROTOCOLS = ("mysql", "ftp", "smtp", "pop", "imap")
"""In these the server speaks first, so a new connection is itself a request."""

_PUSHING_PROTOCOLS = ("websocket", "ssh", "telnet", "mqtt", "irc", "xmpp", "amqp", "rdp", "vnc", "x11", "bgp", "stun")
"""In these the server also sends without a request, so its silence is no wait."""

# Under TLS, only their sizes tell control messages from requests and responses.
_FIRST_TLS13_RESPONSE_TURN = 4  # after the Client Hello, the server's handshake, and the client's Finished and request
_SESSION_TICKETS_BYTES = 700
_CLIENT_CONTROL_BYTES = 150  # a Finished message, for example
_HTTP2_ACK_BYTES = 50
_CLOSE_NOTIFY_BYTES = 100
_CLOSE_FOLLOWS_S = 1
"""A FIN or RST follows a close_notify within this time."""

# Wireshark's flags also mark a mirror port's duplicates and reordered packets. Neither was lost, so both are left out.
# A SYN counts only if its connection was established in the end.
RETRANSMITTED = f"""
-- The segments of the connections with signs of loss. `since_copy` is the time since an equal segment, and
-- `since_hole` the time since the last gap in the sequence numbers.
WITH sent AS (
    SELECT stream, frame, time, from_client, seq, payload_bytes, tcp_flags, keep_alive, spurious_retransmission,
        retransmission OR fast_retransmission OR spurious_retransmission AS flagged, out_of_order, rtt,
        time - lag(time) OVER (PARTITION BY stream, from_client, seq, payload_bytes ORDER BY frame) AS since_copy,
        time - max(if(lost_segment, time, NULL)) OVER (PARTITION BY stream, from_client ORDER BY frame) AS since_hole
    FROM packets JOIN connections USING (transport, stream)
    WHERE transport = 'tcp' AND retransmissions + lost_segments > 0
        AND state NOT IN ('unanswered', 'refused', 'half_open')
        AND (payload_bytes > 0 OR tcp_flags & {SYN} > 0 OR lost_segment)
),
-- The data and SYNs that look like repeats, and whether each came too late to have a harmless cause.
suspects AS (
    SELECT *,
        since_copy > least({_MIRROR_DUPLICATE_S}, coalesce(rtt, 1) / 2) AS is_too_late_for_mirror,
        since_hole > greatest({_REORDERING_S}, coalesce(rtt, 0) / 2) AS is_too_late_for_reordering
    FROM sent WHERE (payload_bytes > 1 OR tcp_flags & {SYN} > 0) AND NOT keep_alive AND (flagged OR out_of_order)
)
SELECT stream, frame, time, from_client, seq, payload_bytes, spurious_retransmission AS spurious FROM suspects
-- If the capture has an earlier copy, this one must not be a mirror's duplicate. If not, it fills a hole, and counts
-- when Wireshark calls it a retransmission or it came too late to be reordered.
WHERE CASE WHEN since_copy NOT NULL THEN is_too_late_for_mirror ELSE flagged OR is_too_late_for_reordering END
"""

# The handshake gives both legs. Without one, as for a pooled connection, the quickest acknowledgements do.
_LEGS = f"""
-- The connections that carried data, and were long or had trouble.
WITH examined AS (
    FROM connections WHERE transport = 'tcp' AND client_payload + server_payload > 0
        AND (duration >= {{shortest_s}} OR zero_windows > 0 OR stream IN (SELECT stream FROM retransmitted))
),
-- The times of the handshake, and of the quickest acknowledgement that each end sent.
measured AS (
    SELECT stream, rtt AS handshake_s, min(time) FILTER ({IS_SYN_ACK}) - started AS syn_ack_s,
        min(ack_rtt) FILTER (NOT from_client) AS quickest_of_server,
        min(ack_rtt) FILTER (from_client) AS quickest_of_client,
        least(count(ack_rtt) FILTER (from_client), count(ack_rtt) FILTER (NOT from_client)) AS acks
    FROM packets JOIN examined USING (transport, stream) GROUP BY stream, rtt, started
)
SELECT stream,
    CASE WHEN handshake_s NOT NULL THEN syn_ack_s WHEN acks >= {_MIN_ACKS_FOR_A_LEG} THEN quickest_of_server END
        AS server_leg,
    coalesce(handshake_s, server_leg + quickest_of_client) AS rtt,
    rtt - server_leg AS client_leg
FROM measured
"""

# `own_leg` is the leg of a packet's sender: the least time in which it can react to what was captured before.
_STEPS = f"""
-- Each packet, with what kind it is.
WITH classified AS (
    SELECT stream, frame, p.time, p.from_client, p.payload_bytes, tcp_flags, rtt,
        coalesce(if(p.from_client, client_leg, server_leg), 0) AS own_leg,
        r.frame NOT NULL AS is_retransmitted, coalesce(spurious, false) AS spurious,
        keep_alive OR retransmission OR spurious_retransmission OR fast_retransmission OR out_of_order AS is_repeat,
        -- A control frame of HTTP/2 is neither a request nor an answer.
        p.payload_bytes <= {CONTROL_FRAME_BYTES} AND stream IN ({OFFERS_HTTP2}) AS is_control_frame,
        -- Whether the packet announces a full receive buffer. The window in a SYN, FIN or RST means nothing.
        if(tcp_flags & {SYN | FIN | RST} = 0, zero_window, NULL) AS is_full
    FROM packets p JOIN legs USING (stream) LEFT JOIN retransmitted r USING (stream, frame) WHERE transport = 'tcp'
),
-- Data is what belongs to a request or a response, and is seen for the first time.
marked AS (
    SELECT * EXCLUDE (is_repeat, is_control_frame),
        payload_bytes > 0 AND NOT is_repeat AND NOT is_control_frame AS is_data
    FROM classified
),
-- Each packet with the state of its connection just before it. A running `count(*) FILTER` would take quadratic time.
with_state AS (
    SELECT *, greatest(time - lag(time) OVER (PARTITION BY stream ORDER BY frame), 0) AS pause,
        last_value(if(from_client, is_full, NULL) IGNORE NULLS) OVER earlier AS client_full,
        last_value(if(from_client, NULL, is_full) IGNORE NULLS) OVER earlier AS server_full,
        last_value(if(is_data, from_client, NULL) IGNORE NULLS) OVER earlier AS client_sent_last,
        coalesce(count_if(is_data) OVER earlier, 0)::BIGINT AS data_before,
        coalesce(bool_or(tcp_flags & {RST} > 0) OVER earlier, false) AS was_reset
    FROM marked WINDOW earlier AS (PARTITION BY stream ORDER BY frame ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT stream, frame, time, from_client, payload_bytes, tcp_flags, is_data, is_full, pause, data_before, rtt, own_leg,
    is_data AND from_client = client_sent_last AS continues_turn, client_sent_last,
    -- What explains the pause before the packet, if anything does.
    CASE WHEN was_reset THEN NULL
        WHEN client_full THEN 'client_full'
        WHEN server_full THEN 'server_full'
        WHEN is_retransmitted AND NOT spurious THEN 'loss' END AS cause,
    -- A new turn begins whenever data changes direction.
    count_if(is_data AND from_client IS DISTINCT FROM client_sent_last)
        OVER (PARTITION BY stream ORDER BY frame)::BIGINT AS turn
FROM with_state
"""

_LEAD_TIMES = f"""
-- The packets that lead up to each data packet, summed up, and also those after the last.
WITH lead_ups AS (
    -- A group has at most one data packet, so each `max` only picks that packet's leg, or else NULL.
    SELECT stream, data_before, any_value(rtt) AS rtt,
        coalesce(sum(pause) FILTER (cause IS NULL), 0) AS silence,
        coalesce(bool_or(continues_turn), false) AS is_within_turn,
        max(own_leg) FILTER (is_data AND NOT from_client) AS leg_if_from_server,
        max(own_leg) FILTER (is_data AND NOT continues_turn) AS leg_if_new_turn
    FROM steps GROUP BY stream, data_before
)
SELECT stream, data_before, silence,
    -- The least time that the network needs. For the first data, that is the handshake, and the server's leg too if the
    -- server speaks first. For a new turn it is its sender's leg, and for anything else a round trip.
    if(data_before = 0, rtt + coalesce(leg_if_from_server, 0), coalesce(leg_if_new_turn, rtt)) AS needed,
    is_within_turn AND silence <= greatest({_TRANSFER_PAUSE_S}, 2 * rtt) AS is_transfer,
    -- The part of the silence that is charged to the network.
    if(is_transfer, silence, least(silence, coalesce(needed, 0))) AS transit
FROM lead_ups
"""

# A wait is the silence before a response, less its transit.
_WAITS = f"""
-- Each data packet, with how many bytes of its turn came before it.
WITH data_packets AS (
    SELECT stream, turn, frame, time, from_client, payload_bytes, silence, transit, is_transfer,
        sum(payload_bytes) OVER (PARTITION BY stream, turn ORDER BY frame) - payload_bytes AS bytes_before
    FROM steps JOIN lead_times USING (stream, data_before) WHERE is_data
), turns AS (
    SELECT stream, turn, sum(payload_bytes) AS turn_bytes, max(frame) AS last_frame FROM data_packets GROUP BY ALL
),
-- Each turn as a request, under the number of the turn that answers it.
requests AS (
    SELECT stream, turn + 1 AS turn, turn_bytes AS request_bytes, last_frame AS request_end FROM turns
), closes AS (
    SELECT stream, min(time) FILTER (tcp_flags & {FIN | RST} > 0) AS closed_at FROM steps GROUP BY ALL
),
-- The server's data packets that follow a silence, with what tells a response from other data.
candidates AS (
    SELECT stream, protocol, coalesce(request_end, first_frame) AS request_frame, frame, time, silence, transit,
        request_end NOT NULL OR (saw_syn AND protocol IN {_GREETING_PROTOCOLS}) AS was_asked_for,
        bytes_before = 0 AS starts_turn,
        -- In TLS 1.3 the server's session tickets come first in the turn of its first response.
        encrypted AND turn = {_FIRST_TLS13_RESPONSE_TURN} AND bytes_before < {_SESSION_TICKETS_BYTES}
            AND request_bytes > {_CLIENT_CONTROL_BYTES}
            AND stream IN (SELECT stream FROM tls WHERE transport = 'tcp' AND version = 'TLS 1.3') AS follows_tickets,
        -- Under TLS, a few bytes from the client are an HTTP/2 acknowledgement, not a request.
        encrypted AND coalesce(request_bytes < {_HTTP2_ACK_BYTES}, false) AS follows_http2_ack,
        -- A few bytes from the server just before the close are its close_notify or GOAWAY, unless they are its whole
        -- reply to something larger than a control message.
        encrypted AND turn_bytes - bytes_before < {_CLOSE_NOTIFY_BYTES}
            AND coalesce(closed_at < time + {_CLOSE_FOLLOWS_S}, false)
            AND (bytes_before > 0 OR request_bytes < {_CLIENT_CONTROL_BYTES}) AS announces_close
    FROM data_packets JOIN turns USING (stream, turn) JOIN closes USING (stream)
    LEFT JOIN requests USING (stream, turn) JOIN (FROM connections WHERE transport = 'tcp') USING (stream)
    WHERE NOT from_client AND NOT is_transfer AND protocol NOT IN {_PUSHING_PROTOCOLS}
)
SELECT stream, protocol, request_frame, frame, c.time - silence AS time, c.time AS answered_at,
    silence - transit AS seconds
FROM candidates c
WHERE was_asked_for AND (starts_turn OR follows_tickets) AND NOT follows_http2_ack AND NOT announces_close
"""

# A bare acknowledgement comes a timer's length after the data, and the sender then goes on at once.
_DELAYED_ACKS = f"""
-- Each packet, with whether the next goes on with a turn, and how soon.
WITH around AS (
    SELECT *, lead(continues_turn) OVER in_order AS releases_data, lead(pause) OVER in_order AS release_s
    FROM steps WINDOW in_order AS (PARTITION BY stream ORDER BY frame)
)
SELECT stream, frame, time, data_before, NOT from_client AS sender_is_client, pause - own_leg AS seconds
FROM around
-- The packet is a bare acknowledgement from the receiver.
WHERE payload_bytes = 0 AND tcp_flags & {SYN | FIN | RST} = 0 AND from_client != client_sent_last
    -- Nothing else explains why it came a timer's length late.
    AND cause IS NULL AND pause - own_leg BETWEEN {_MIN_DELAYED_ACK_S} AND {_MAX_DELAYED_ACK_S}
    -- The sender was waiting for it.
    AND releases_data AND release_s <= {_RELEASE_S} + coalesce(rtt, 0)
"""

_TIME_SPLIT = """
WITH by_cause AS (
    SELECT stream, coalesce(sum(pause) FILTER (cause = 'loss'), 0) AS loss_s,
        coalesce(sum(pause) FILTER (cause = 'client_full'), 0) AS client_full_s,
        coalesce(sum(pause) FILTER (cause = 'server_full'), 0) AS server_full_s,
        count(*) FILTER (is_data) AS segments
    FROM steps GROUP BY ALL
), in_transit AS (
    SELECT stream, sum(transit) AS transit_s, coalesce(sum(transit) FILTER (is_transfer), 0) AS transfer_s
    FROM lead_times GROUP BY ALL
), waited AS (
    SELECT stream, sum(seconds) AS server_s FROM waits GROUP BY ALL
)
SELECT c.* REPLACE (legs.rtt AS rtt), server_leg, client_leg, segments, transfer_s,
    loss_s, client_full_s, server_full_s, coalesce(server_s, 0) AS server_s,
    loss_s + transit_s AS network_s, client_full_s + server_full_s AS receiver_s
FROM by_cause JOIN in_transit USING (stream) JOIN (FROM connections WHERE transport = 'tcp') c USING (stream)
JOIN legs USING (stream) LEFT JOIN waited USING (stream)
"""


def pause_tables(shortest_s: float) -> dict[str, str]:
    """Return the query for each table, in the order in which they must be made.

    A connection that lasts less than `shortest_s` is examined only if it had loss or a zero window.
    """
    return {
        "retransmitted": RETRANSMITTED,
        "legs": _LEGS.format(shortest_s=shortest_s),
        "steps": _STEPS,
        "lead_times": _LEAD_TIMES,
        "waits": _WAITS,
        "delayed_acks": _DELAYED_ACKS,
        "time_split": _TIME_SPLIT,
    }
