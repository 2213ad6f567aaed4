"""Packets that are too large for the path."""

from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import times

from . import filters
from .context import NetworkContext, finding
from .timeline import need_repeats

_LARGE = 1200

# A large segment is sent again and again, and no large one of that sender ever arrives, or only cut smaller. That the
# peer was there to acknowledge anything else is what the handshake shows.
_BLACK_HOLES = f"""
WITH stuck AS (
    SELECT stream, from_client, seq, max(payload_bytes) AS bytes, count(*) AS tries, earliest(frame) AS frames,
        min(time) AS time, max(frame) AS last_try
    FROM repeats WHERE payload_bytes >= {_LARGE} AND NOT needless GROUP BY 1, 2, 3 HAVING tries >= 2
    QUALIFY row_number() OVER (PARTITION BY stream ORDER BY min(frame)) = 1
), around AS (
    SELECT stream,
        bool_or(p.from_client != s.from_client AND tcp_flags & 16 = 16
            AND (ack - s.seq) & 4294967295 BETWEEN 1 AND 2147483647) AS arrived,
        bool_or(p.from_client = s.from_client AND p.seq = s.seq AND frame > last_try
            AND payload_bytes BETWEEN 2 AND bytes - 1) AS shrank,
        bool_or(p.from_client = s.from_client AND payload_bytes >= bytes
            AND (s.seq - p.seq) & 4294967295 BETWEEN 1 AND 2147483647) AS large_passed
    FROM stuck s JOIN (FROM packets WHERE transport = 'tcp') p USING (stream) GROUP BY ALL
)
FROM stuck JOIN around USING (stream) JOIN (FROM connections WHERE transport = 'tcp') USING (stream)
WHERE saw_syn AND NOT large_passed AND (shrank OR (NOT arrived AND tries >= 3))
"""

_STUCK_PAIRS = """
SELECT client, server, from_client, mode(server_name) AS server_name, min(bytes) AS bytes, sum(tries)::BIGINT AS tries,
    bool_and(shrank) AS shrank, flatten(list(frames)) AS frames, min(time) AS time, a_few(stream) AS streams
FROM black_holes GROUP BY ALL ORDER BY time
"""

_TOO_BIG = """
SELECT quoted_src AS client, quoted_dst AS server, mode(src) AS router, min(icmp_mtu) AS mtu, count(*) AS messages,
    max(time) - min(time) AS span, earliest(frame) AS frames, min(time) AS time
FROM packets WHERE quoted_src NOT NULL
    AND ((transport = 'icmp' AND icmp_type = 3 AND icmp_code = 4) OR (transport = 'icmpv6' AND icmp_type = 2))
GROUP BY ALL ORDER BY time
"""


def need_black_holes(packets: NetworkContext) -> None:
    need_repeats(packets)
    packets.table("black_holes", _BLACK_HOLES)


@check(NETWORK_CHECKS, "mtu", order=10, kinds=["mtu"])
def mtu_trouble(packets: NetworkContext) -> Iterator[Finding]:
    need_black_holes(packets)
    told = {(row.client, row.server): row for row in packets.query(_TOO_BIG)}
    for row in packets.query(_STUCK_PAIRS):
        sender, receiver = packets.sender_first(row, row.from_client)
        message = told.pop((row.client, row.server) if row.from_client else (row.server, row.client), None)
        summary = (
            f"Segments of {row.bytes} bytes from {sender} did not reach {receiver} in {row.tries} more tries, "
            f"{'and then smaller ones did' if row.shrank else 'although the handshake did'}. "
        ) + (
            f"{message.router} reported an MTU of {message.mtu}, which the sender did not heed."
            if message
            else "No ICMP message said why, which points to an MTU black hole. Clamp the MSS, or let ICMP through."
        )
        yield finding(
            "mtu",
            ("medium" if row.shrank else "high", "confirmed" if message else "likely"),
            summary,
            row,
            packets.hosts(row),
            filters.between(row.client, row.server, f"tcp.len >= {_LARGE}"),
            segment_bytes=row.bytes,
            mtu=message and message.mtu,
            streams=row.streams,
        )
    for row in told.values():
        sender, receiver = packets.ends(row)
        keeps_on = row.messages >= 3 and row.span >= 1
        yield finding(
            "mtu",
            ("medium" if keeps_on else "low", "confirmed"),
            f"Packets from {sender} to {receiver} were too large for the path: {row.router} reported an MTU of "
            f"{row.mtu or 'unstated size'}, {times(row.messages)}.",
            row,
            [*packets.hosts(row), row.router],
            filters.between(row.client, row.server, "((icmp.type == 3 && icmp.code == 4) || icmpv6.type == 2)"),
            mtu=row.mtu,
            messages=row.messages,
        )
