"""More packets to one host than it can be meant to answer."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.findings import Finding
from capsift.checks.network import filters
from capsift.checks.network.context import finding
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.wording import listed, size

from .context import ThreatContext

WINDOW_S = 5
_HEAVY = 1000
_REFLECTORS = (19, 53, 111, 123, 137, 161, 389, 1900, 3702, 11211)


class Flood(NamedTuple):
    what: str
    shown: str
    mitre: str


_KINDS = {
    "syn": Flood("SYNs that never became connections", "tcp.flags.syn == 1 && tcp.flags.ack == 0", "T1499.001"),
    "tcp": Flood("stray TCP packets", "tcp", "T1499.001"),
    "icmp": Flood("pings", "(icmp || icmpv6)", "T1498.001"),
    "udp": Flood("unanswered UDP packets", "udp", "T1498.001"),
    "reflection": Flood("large UDP answers that it had not asked for", "udp", "T1498.002"),
}

# Only the windows above a kind's rate count. A scan is as fast, but one source asks each port once or twice, with next
# to no payload. One UDP flow at a moderate rate is a stream.
_FLOODS = f"""
WITH fruitless AS (
    SELECT transport, stream, saw_syn FROM connections
    WHERE (state IN ('unanswered', 'refused', 'half_open')
            AND protocol NOT IN ('rtp', 'rtcp', 'mp2t', 'quic', 'wg', 'esp'))
        OR (transport = 'tcp' AND NOT saw_syn AND packets <= 2 AND client_payload + server_payload = 0)
), suspects AS (
    SELECT frame, time, src, dst, dst_port, stream, length, payload_bytes,
        CASE WHEN transport = 'tcp' THEN if(saw_syn, 'syn', 'tcp')
            WHEN src_port IN {_REFLECTORS} AND payload_bytes >= 400 THEN 'reflection' ELSE 'udp' END AS kind
    FROM packets JOIN fruitless USING (transport, stream)
    WHERE transport = 'udp' OR if(saw_syn, tcp_flags & 18 = 2, from_client)
    UNION ALL
    SELECT frame, time, src, dst, NULL, NULL, length, payload_bytes, 'icmp'
    FROM packets WHERE is_echo(transport, icmp_type)
), windows AS (
    SELECT kind, dst, floor(time / {WINDOW_S}) AS slot, count(*) AS in_window FROM suspects WHERE NOT is_group(dst)
    GROUP BY ALL
    HAVING in_window >= {WINDOW_S} * CASE kind WHEN 'reflection' THEN 10 WHEN 'syn' THEN 20 WHEN 'icmp' THEN 50
        ELSE if(count(DISTINCT stream) >= 20, 50, 500) END
)
SELECT kind, dst AS victim, count(*) AS count, sum(length)::BIGINT AS bytes, count(DISTINCT src) AS source_count,
    a_few(src) AS sources, count(DISTINCT dst_port) AS port_count, mode(dst_port) AS port,
    count(DISTINCT stream) AS flows, earliest(frame) AS frames, min(time) AS time, max(time) - min(time) AS seconds
FROM (SELECT *, floor(time / {WINDOW_S}) AS slot FROM suspects) JOIN windows USING (kind, dst, slot) GROUP BY ALL
HAVING count >= if(kind = 'reflection', 100, 200)
    AND NOT (kind != 'icmp' AND count(DISTINCT (src, dst_port)) >= count / 4 AND source_count <= 10
        AND port_count > 10 AND avg(payload_bytes) <= 200)
ORDER BY count DESC, time
"""


@check(THREAT_CHECKS, "flood", order=80, kinds=["flood"])
def floods(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    for row in packets.query(_FLOODS):
        flood, rate = _KINDS[row.kind], row.count / max(row.seconds, 1)
        is_one_flow = row.kind == "udp" and row.flows < 20
        sources = listed(row.sources) if row.source_count <= 3 else f"{row.source_count} addresses, which may be forged"
        port = f" on port {row.port}" if row.port_count == 1 else ""
        doubt = " A one-way stream or a speed test looks the same." if is_one_flow else ""
        yield finding(
            "flood",
            ("medium", "possible") if is_one_flow else ("high" if row.count >= _HEAVY else "medium", "likely"),
            f"{packets.host(row.victim)} got {row.count} {flood.what}{port} in {row.seconds:.1f} s "
            f"({size(row.bytes)}), from {sources}.{doubt}",
            row,
            [*(row.sources if row.source_count <= 3 else ()), row.victim],
            filters.all_of(filters.host(row.victim, "dst"), flood.shown),
            flood.mitre,
            type=row.kind,
            count=row.count,
            per_second=round(rate),
            sources=row.source_count,
        )
