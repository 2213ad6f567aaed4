"""WireGuard: each pair of peers, with its handshakes and data."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# Message types.
_HANDSHAKE_INITIATION = 1
_HANDSHAKE_RESPONSE = 2
_COOKIE_REPLY = 3
_TRANSPORT_DATA = 4

# Each message, except those that an ICMP error quotes.
_MESSAGES = """
SELECT frame, length,
    num("wg.type") AS kind,
    protocols LIKE '%:wg:ip%' AS is_decrypted,
    -- A decrypted packet has the inner addresses in `src` and `dst`, and the peers in `outer_src` and `outer_dst`.
    endpoint(coalesce(outer_src, src), coalesce(outer_src_port, src_port)) AS sender,
    endpoint(coalesce(outer_dst, dst), coalesce(outer_dst_port, dst_port)) AS receiver
FROM details JOIN packets USING (frame) WHERE kind NOT NULL AND protocols NOT LIKE '%icmp%:wg%'
"""

# Those messages, summed up over both directions for each pair of peers. `peer_a` sent the first.
_PEERS = f"""
SELECT arg_min(sender, frame) AS peer_a,
    arg_min(receiver, frame) AS peer_b,
    count(*) FILTER (kind = {_HANDSHAKE_INITIATION}) AS handshakes_begun,
    count(*) FILTER (kind = {_HANDSHAKE_RESPONSE}) AS handshakes_answered,
    count(*) FILTER (kind = {_COOKIE_REPLY}) AS cookie_replies,
    count(*) FILTER (kind = {_TRANSPORT_DATA}) AS data_packets,
    count(*) FILTER (is_decrypted) AS decrypted,
    sum(length) AS bytes,
    min(frame) AS frame
FROM messages GROUP BY least(sender, receiver), greatest(sender, receiver) ORDER BY frame
"""

SUMMARY = Protocol(layers=("wg",), views={"peers": with_tables(messages=_MESSAGES, select=_PEERS)})
PROTOCOLS.add("wireguard", SUMMARY, order=90)
