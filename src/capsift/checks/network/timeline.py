"""Gives each pause in a TCP connection to one cause: the network, the server, the receiver, or nobody waiting.

The tables made here:

- `repeats`: the segments that were sent again.
- `steps`: the packets of the connections that took long or had trouble, each with the pause before it.
- `lead_ups`: the time before each data packet that neither loss nor a full window explains.
- `waits`: each time a client's request waited for the server's answer.
- `spent`: each of those connections, with its time split.
"""

from typing import Any

from .context import NetworkContext, Record

# A mirror port shows a packet twice within microseconds, and a reordered packet is late by much less than a round trip.
# Neither was lost. A SYN counts only where the connection came about in the end.
_REPEATS = """
WITH sent AS (
    SELECT stream, frame, time, from_client, seq, payload_bytes, tcp_flags, keep_alive, spurious_retransmission,
        retransmission OR fast_retransmission OR spurious_retransmission AS flagged, out_of_order, rtt,
        time - lag(time) OVER (PARTITION BY stream, from_client, seq, payload_bytes ORDER BY frame) AS since_copy,
        time - max(if(lost_segment, time, NULL)) OVER (PARTITION BY stream, from_client ORDER BY frame) AS since_hole
    FROM packets JOIN connections USING (transport, stream)
    WHERE transport = 'tcp' AND retransmissions + lost_segments > 0
        AND state NOT IN ('unanswered', 'refused', 'half_open')
        AND (payload_bytes > 0 OR tcp_flags & 2 = 2 OR lost_segment)
)
SELECT stream, frame, time, from_client, seq, payload_bytes, spurious_retransmission AS needless FROM sent
WHERE (payload_bytes > 1 OR tcp_flags & 2 = 2) AND NOT keep_alive AND (flagged OR out_of_order) AND CASE
    WHEN since_copy NOT NULL THEN since_copy > least(0.001, coalesce(rtt, 1) / 2)
    ELSE flagged OR since_hole > greatest(0.003, coalesce(rtt, 0) / 2) END
"""

_STEPS = """
WITH marked AS (
    SELECT stream, frame, p.time, p.from_client, p.payload_bytes, tcp_flags, rtt,
        r.frame NOT NULL AS repeated, coalesce(needless, false) AS needless,
        p.payload_bytes > 0 AND NOT (keep_alive OR retransmission OR spurious_retransmission OR fast_retransmission
            OR out_of_order) AS is_data,
        if(tcp_flags & 7 = 0, zero_window, NULL) AS is_full
    FROM packets p JOIN connections USING (transport, stream) LEFT JOIN repeats r USING (stream, frame)
    WHERE transport = 'tcp' AND client_payload + server_payload > 0
        AND (duration >= 0.5 OR zero_windows > 0 OR stream IN (SELECT stream FROM repeats))
), placed AS (
    SELECT *, greatest(time - lag(time) OVER (PARTITION BY stream ORDER BY frame), 0) AS pause,
        last_value(if(from_client, is_full, NULL) IGNORE NULLS) OVER earlier AS client_full,
        last_value(if(from_client, NULL, is_full) IGNORE NULLS) OVER earlier AS server_full,
        last_value(if(is_data, from_client, NULL) IGNORE NULLS) OVER earlier AS client_spoke,
        count(*) FILTER (is_data) OVER earlier AS data_before,
        count(*) FILTER (tcp_flags & 4 = 4) OVER earlier > 0 AS is_over
    FROM marked WINDOW earlier AS (PARTITION BY stream ORDER BY frame ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT stream, frame, time, from_client, payload_bytes, tcp_flags, is_data, is_full, pause, data_before, rtt,
    is_data AND from_client = client_spoke AS goes_on,
    CASE WHEN is_over THEN NULL WHEN client_full THEN 'client_full' WHEN server_full THEN 'server_full'
        WHEN repeated AND NOT needless THEN 'loss' END AS cause,
    count(*) FILTER (is_data AND from_client IS DISTINCT FROM client_spoke) OVER (PARTITION BY stream ORDER BY frame)
        AS turn
FROM placed
"""

# The unexplained time before each data packet, and after the last. Within a turn, a short pause is the transfer itself.
# Of any other, the network gets a round trip at most.
_LEAD_UPS = """
SELECT stream, data_before, coalesce(sum(pause) FILTER (cause IS NULL), 0) AS quiet,
    coalesce(bool_or(goes_on), false) AND quiet <= greatest(0.25, 2 * any_value(rtt)) AS is_transfer,
    if(is_transfer, quiet, least(quiet, coalesce(any_value(rtt), 0))) AS moving
FROM steps GROUP BY stream, data_before
"""

# Under TLS, a few bytes from the client are an acknowledgement of HTTP/2's, and a few from the server before it closes
# are its goodbye. TLS 1.3 sends session tickets ahead of the first answer, so they do not end the wait.
_WAITS = """
WITH said AS (
    SELECT stream, turn, frame, time, from_client, payload_bytes, quiet, moving, is_transfer,
        sum(payload_bytes) OVER (PARTITION BY stream, turn ORDER BY frame) - payload_bytes AS said_before
    FROM steps JOIN lead_ups USING (stream, data_before) WHERE is_data
), turns AS (
    SELECT stream, turn, sum(payload_bytes) AS said, max(frame) AS last_frame FROM said GROUP BY ALL
), endings AS (
    SELECT stream, min(time) FILTER (tcp_flags & 5 > 0) AS closed_at FROM steps GROUP BY ALL
)
SELECT stream, asked.last_frame AS asked_frame, s.frame, s.time - quiet AS time, quiet - moving AS seconds
FROM said s JOIN turns answer USING (stream, turn) JOIN endings USING (stream)
JOIN (SELECT * REPLACE (turn + 1 AS turn) FROM turns) asked USING (stream, turn)
JOIN (FROM connections WHERE transport = 'tcp') c USING (stream)
WHERE NOT from_client AND NOT is_transfer
    AND protocol NOT IN ('websocket', 'ssh', 'telnet', 'mqtt', 'irc', 'xmpp', 'amqp', 'rdp', 'vnc',
        'x11', 'bgp', 'stun')
    AND (said_before = 0 OR (encrypted AND s.turn = 4 AND said_before < 700 AND asked.said > 150
        AND stream IN (SELECT stream FROM tls WHERE transport = 'tcp' AND version = 'TLS 1.3')))
    AND NOT (encrypted AND (asked.said < 50 OR (answer.said - said_before < 100 AND closed_at < s.time + 1
        AND (said_before > 0 OR asked.said < 150))))
"""

_SPENT = """
WITH paused AS (
    SELECT stream, coalesce(sum(pause) FILTER (cause = 'loss'), 0) AS loss_s,
        coalesce(sum(pause) FILTER (cause = 'client_full'), 0) AS client_full_s,
        coalesce(sum(pause) FILTER (cause = 'server_full'), 0) AS server_full_s,
        count(*) FILTER (is_data) AS segments
    FROM steps GROUP BY ALL
), moved AS (
    SELECT stream, sum(moving) AS moving_s FROM lead_ups GROUP BY ALL
), waited AS (
    SELECT stream, sum(seconds) AS server_s FROM waits GROUP BY ALL
)
SELECT c.*, segments, loss_s, client_full_s, server_full_s, coalesce(server_s, 0) AS server_s,
    loss_s + moving_s AS network_s, client_full_s + server_full_s AS receiver_s
FROM paused JOIN moved USING (stream) JOIN (FROM connections WHERE transport = 'tcp') c USING (stream)
LEFT JOIN waited USING (stream)
"""

SPLIT = """
    client, server, mode(server_name) AS server_name, mode(server_port) AS port, a_few(stream) AS streams,
    count(*) AS connection_count, sum(duration) AS total_s, sum(network_s) AS network_s, sum(server_s) AS server_s,
    sum(receiver_s) AS receiver_s, median(rtt) AS rtt
"""
"""The columns that sum rows of `spent` for a pair of hosts."""


def need_repeats(packets: NetworkContext) -> None:
    packets.table("repeats", _REPEATS)


def need_timeline(packets: NetworkContext) -> None:
    need_repeats(packets)
    for name, query in (("steps", _STEPS), ("lead_ups", _LEAD_UPS), ("waits", _WAITS), ("spent", _SPENT)):
        packets.table(name, query)


def split_numbers(row: Record) -> dict[str, Any]:
    parts = {name: getattr(row, name) for name in ("total_s", "network_s", "server_s", "receiver_s")}
    idle = max(row.total_s - row.network_s - row.server_s - row.receiver_s, 0.0)
    return {**parts, "idle_s": idle, "rtt_s": row.rtt, "port": row.port, "streams": row.streams}


def split_sentence(row: Record) -> str:
    subject = "the connection's" if row.connection_count == 1 else f"these {row.connection_count} connections'"
    return (
        f"Of {subject} {row.total_s:.1f} s, {row.network_s:.1f} s went to the network, {row.server_s:.1f} s to the "
        f"server and {row.receiver_s:.1f} s to the receiver."
    )
