"""WireGuard: each pair of peers, with its handshakes and data."""

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("wg",),
    views={
        # A decrypted packet has the inner addresses in `src` and `dst`, and the peers in `outer_src` and `outer_dst`.
        # `icmp` before `wg` is an ICMP error that quotes a message, which must not be counted again.
        "peers": """
            WITH messages AS (
                SELECT frame, time, length, protocols, num("wg.type") AS kind,
                    endpoint(coalesce(outer_src, src), coalesce(outer_src_port, src_port)) AS sender,
                    endpoint(coalesce(outer_dst, dst), coalesce(outer_dst_port, dst_port)) AS receiver
                FROM details JOIN packets USING (frame) WHERE kind NOT NULL AND protocols NOT LIKE '%icmp%:wg%'
            )
            SELECT arg_min(sender, frame) AS peer_a, arg_min(receiver, frame) AS peer_b,
                count(*) FILTER (kind = 1) AS handshakes_begun, count(*) FILTER (kind = 2) AS handshakes_answered,
                count(*) FILTER (kind = 3) AS cookie_replies, count(*) FILTER (kind = 4) AS data_packets,
                count(*) FILTER (protocols LIKE '%:wg:ip%') AS decrypted, sum(length) AS bytes, min(frame) AS frame
            FROM messages GROUP BY least(sender, receiver), greatest(sender, receiver) ORDER BY frame""",
    },
)
PROTOCOLS.add("wireguard", SUMMARY, order=90)
