"""The query for the table `waits`: each wait of a request for the server's response.

A wait is the silence before a response, less its transit through the network. A *turn* is a run of data packets in one
direction, so a response normally starts a turn of the server's. Under TLS, control messages make turns too, and only
their sizes tell them from requests and responses.

The query reads the table `steps`, which has the TCP packets with the numbers of their turns, and the table
`lead_times`, which says of the time before each data packet:

- `silence`: the seconds that neither loss nor a zero window explains.
- `transit`: the part of that silence which the network needed.
- `is_transfer`: whether the silence is only a short pause within a turn.
"""

from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables

_GREETING_PROTOCOLS = ("mysql", "ftp", "smtp", "pop", "imap")
"""In these the server speaks first, so a new connection is itself a request."""
_PUSHING_PROTOCOLS = ("websocket", "ssh", "telnet", "mqtt", "irc", "xmpp", "amqp", "rdp", "vnc", "x11", "bgp", "stun")
"""In these the server also sends without a request, so its silence is no wait."""

_FIRST_TLS13_RESPONSE_TURN = 4  # after the Client Hello, the server's handshake, and the client's Finished and request
# Rough upper bounds on the sizes of control messages.
_SESSION_TICKETS_BYTES = 700
_CLIENT_CONTROL_BYTES = 150  # a Finished message, for example
_HTTP2_ACK_BYTES = 50
_CLOSE_NOTIFY_BYTES = 100
_CLOSE_FOLLOWS_S = 1
"""A FIN or RST follows a close_notify within this time."""

# Each data packet, with how many bytes of its turn came before it. `data_before` counts the connection's earlier data
# packets, and so identifies the packet's row in `lead_times`.
_DATA_PACKETS = """
SELECT stream, turn, frame, time, from_client, payload_bytes,
    lead_times.silence, lead_times.transit, lead_times.is_transfer,
    sum(payload_bytes) OVER (PARTITION BY stream, turn ORDER BY frame) - payload_bytes AS bytes_before
FROM steps JOIN lead_times USING (stream, data_before) WHERE is_data
"""

# The size and the end of each turn.
_TURNS = """
SELECT stream, turn,
    sum(payload_bytes) AS turn_bytes,
    max(frame) AS last_frame
FROM data_packets GROUP BY stream, turn
"""

# Each turn as a request, under the number of the turn that answers it.
_REQUESTS = """
SELECT stream,
    turn + 1 AS turn,
    turn_bytes AS request_bytes,
    last_frame AS request_end
FROM turns
"""

# When each connection had its first FIN or RST, or NULL.
_CLOSES = f"""
SELECT stream, min(time) FILTER (tcp_flags & {FIN | RST} > 0) AS closed_at
FROM steps GROUP BY stream
"""

# The connections in which the server sends only when it is asked.
_ASKING_CONNECTIONS = f"""
SELECT stream, protocol, encrypted, first_frame, closes.closed_at,
    saw_syn AND protocol IN {_GREETING_PROTOCOLS} AS expects_greeting,
    stream IN (SELECT stream FROM tls WHERE transport = 'tcp' AND version = 'TLS 1.3') AS is_tls13
FROM connections JOIN closes USING (stream)
WHERE transport = 'tcp' AND protocol NOT IN {_PUSHING_PROTOCOLS}
"""

# The server's data packets that follow a silence, each with the request before its turn, if there is one.
# `bytes_left` is the rest of the turn, this packet included.
_AFTER_SILENCE = """
SELECT data_packets.*, requests.request_bytes, requests.request_end,
    turns.turn_bytes - bytes_before AS bytes_left
FROM data_packets JOIN turns USING (stream, turn) LEFT JOIN requests USING (stream, turn)
WHERE NOT from_client AND NOT is_transfer
"""

# Those packets that follow a request or may be a greeting. Each has flags for whether, by size and place, it may be
# a control message or follow one.
_CANDIDATES = f"""
SELECT *,
    bytes_before = 0 AS starts_turn,
    -- In TLS 1.3 the server's session tickets come first in the turn of its first response.
    is_tls13 AND turn = {_FIRST_TLS13_RESPONSE_TURN} AND bytes_before < {_SESSION_TICKETS_BYTES} AS may_follow_tickets,
    -- A few bytes from the client are an HTTP/2 acknowledgement, not a request.
    coalesce(request_bytes < {_HTTP2_ACK_BYTES}, false) AS may_follow_http2_ack,
    -- A few bytes from the server just before the close are its close_notify or GOAWAY.
    bytes_left < {_CLOSE_NOTIFY_BYTES} AND coalesce(closed_at < time + {_CLOSE_FOLLOWS_S}, false) AS may_announce_close
FROM after_silence JOIN asking_connections USING (stream)
WHERE request_end NOT NULL OR expects_greeting
"""

# Each candidate, with what it is taken for. Only encrypted connections are judged by their sizes.
_JUDGED = f"""
SELECT *,
    encrypted AND may_follow_tickets AND request_bytes > {_CLIENT_CONTROL_BYTES} AS follows_tickets,
    encrypted AND may_follow_http2_ack AS follows_http2_ack,
    -- The server's whole reply to something larger than a control message is a response, however short.
    starts_turn AND request_bytes >= {_CLIENT_CONTROL_BYTES} AS is_reply_to_request,
    encrypted AND may_announce_close AND NOT is_reply_to_request AS announces_close
FROM candidates
"""

# The wait before each packet that begins a response.
_RESPONSES = """
SELECT stream, protocol,
    coalesce(request_end, first_frame) AS request_frame,
    frame,
    judged.time - silence AS time,
    judged.time AS answered_at,
    silence - transit AS seconds
FROM judged
WHERE (starts_turn OR follows_tickets) AND NOT follows_http2_ack AND NOT announces_close
"""

WAITS = with_tables(
    data_packets=_DATA_PACKETS,
    turns=_TURNS,
    requests=_REQUESTS,
    closes=_CLOSES,
    asking_connections=_ASKING_CONNECTIONS,
    after_silence=_AFTER_SILENCE,
    candidates=_CANDIDATES,
    judged=_JUDGED,
    select=_RESPONSES,
)
