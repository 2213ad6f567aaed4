"""Makes the working table `streams`, which says for each TCP and UDP stream which end is the client.

One packet decides: the stream's SYN, or else its SYN-ACK, or else its first packet. The first packet gives only a
guess, which an HTTP request or a Client Hello may correct.

The queries read what `stream_numbering` and `table_builder` have made:

- `numbered`: each frame's transport and stream;
- `frames`: each frame's addresses, ports and flags;
- `shard_rows`: the same, but only for the frames that tshark dissected;
- `details`: the fields of higher protocols.
"""

from capsift.framing.tcp_flags import SYN
from capsift.packets.tcp_flag_conditions import IS_SYN, IS_SYN_ACK

from .query_steps import with_tables

_FIRST_UNPRIVILEGED_PORT = 1024
_FIRST_EPHEMERAL_PORT = 32768
_CLIENT_HELLO = 1

# The frame that decides for each stream.
_DECIDING_FRAMES = f"""
SELECT transport, stream,
    coalesce(min(frame) FILTER ({IS_SYN}), min(frame) FILTER ({IS_SYN_ACK}), min(frame)) AS frame
FROM numbered WHERE stream NOT NULL GROUP BY transport, stream
"""

# That packet, and whether it seems to come from the server: it is a SYN-ACK, or it is no SYN and its source port is of
# a lower class than its destination port. The classes are privileged, ordinary and ephemeral, as in 443, 8080, 50000.
_DECIDING_PACKETS = f"""
SELECT deciding_frames.transport, deciding_frames.stream, src, src_port, dst, dst_port,
    coalesce({IS_SYN}, false) AS is_syn,
    coalesce(tcp_flags & {SYN} > 0, false) AS saw_handshake,
    src_port < {_FIRST_UNPRIVILEGED_PORT} AND dst_port >= {_FIRST_UNPRIVILEGED_PORT} AS is_from_privileged_port,
    src_port < {_FIRST_EPHEMERAL_PORT} AND dst_port >= {_FIRST_EPHEMERAL_PORT} AS is_to_ephemeral_port,
    NOT is_syn AND (saw_handshake OR is_from_privileged_port OR is_to_ephemeral_port) AS is_from_server
FROM deciding_frames JOIN frames USING (frame)
"""

# The two ends of each stream.
_ENDS = """
SELECT transport, stream, saw_handshake,
    if(is_from_server, dst, src) AS client,
    if(is_from_server, dst_port, src_port) AS client_port,
    if(is_from_server, src, dst) AS server,
    if(is_from_server, src_port, dst_port) AS server_port
FROM deciding_packets
"""

_STREAMS = with_tables(deciding_frames=_DECIDING_FRAMES, deciding_packets=_DECIDING_PACKETS, select=_ENDS)

# The frames with an HTTP request or a Client Hello.
_REQUEST_FRAMES = f"""
SELECT frame,
    "http.request.method" NOT NULL AS is_http,
    list_contains("tls.handshake.type", '{_CLIENT_HELLO}') AS is_hello
FROM details WHERE is_http OR is_hello
"""

# Those frames with their streams and senders. A Client Hello counts on either transport, and HTTP only on TCP.
_REQUESTS = """
SELECT frame, numbered.transport, numbered.stream, shard_rows.src, shard_rows.src_port
FROM request_frames JOIN numbered USING (frame) JOIN shard_rows USING (frame)
WHERE is_hello OR numbered.transport = 'tcp'
"""

# The streams without a handshake whose earliest request is not from the supposed client.
_FIRST_ASKED_BY_SERVER = """
SELECT transport, stream FROM requests JOIN streams USING (transport, stream)
WHERE NOT saw_handshake GROUP BY transport, stream
HAVING NOT arg_min(src = client AND src_port = client_port, frame)
"""

_WRONG_GUESSES = with_tables(request_frames=_REQUEST_FRAMES, requests=_REQUESTS, select=_FIRST_ASKED_BY_SERVER)

_SWAP_WRONG_GUESSES = f"""
UPDATE streams SET client = server, client_port = server_port, server = client, server_port = client_port
WHERE NOT saw_handshake AND (transport, stream) IN ({_WRONG_GUESSES})
"""

CLIENTS_AND_SERVERS = [f"CREATE TABLE streams AS {_STREAMS}", _SWAP_WRONG_GUESSES]
"""The statements that make the table."""
