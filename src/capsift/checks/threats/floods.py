"""More packets to one host than it can be meant to answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Grade
from capsift.checks.grouping import distinct_texts
from capsift.checks.network import filters
from capsift.checks.network.context import ACK, SYN, EvidenceRow, NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.redaction.marks import OwnText
from capsift.wording import listed, size

from .context import ThreatContext

WINDOW_S = 5
_HEAVY_PACKETS = 1000
_MANY_FLOWS = 20
_MAX_SOURCES_SHOWN = 3
# Chargen, DNS, portmap, NTP, NetBIOS, SNMP, CLDAP, SSDP, WS-Discovery and memcached.
_REFLECTOR_PORTS = (19, 53, 111, 123, 137, 161, 389, 1900, 3702, 11211)
_AMPLIFIED_BYTES = 400


class _FloodType(NamedTuple):
    packets_in_words: str
    display_filter: str
    mitre: str


_TYPES = {
    "syn": _FloodType("SYNs that never became connections", "tcp.flags.syn == 1 && tcp.flags.ack == 0", "T1499.001"),
    "tcp": _FloodType("stray TCP packets", "tcp", "T1499.001"),
    "icmp": _FloodType("pings", "(icmp || icmpv6)", "T1498.001"),
    "udp": _FloodType("unanswered UDP packets", "udp", "T1498.001"),
    "reflection": _FloodType("large UDP answers that it had not asked for", "udp", "T1498.002"),
}

_FLOODS = f"""
WITH failed AS (
    SELECT transport, stream, saw_syn FROM connections
    WHERE (state IN ('unanswered', 'refused', 'half_open')
            AND protocol NOT IN ('rtp', 'rtcp', 'mp2t', 'quic', 'wg', 'esp'))
        OR (transport = 'tcp' AND NOT saw_syn AND packets <= 2 AND client_payload + server_payload = 0)
), suspects AS (
    SELECT frame, time, src, dst, dst_port, stream, length, payload_bytes,
        CASE WHEN transport = 'tcp' THEN if(saw_syn, 'syn', 'tcp')
            WHEN src_port IN {_REFLECTOR_PORTS} AND payload_bytes >= {_AMPLIFIED_BYTES} THEN 'reflection'
            ELSE 'udp' END AS type
    FROM packets JOIN failed USING (transport, stream)
    WHERE transport = 'udp' OR if(saw_syn, tcp_flags & {SYN | ACK} = {SYN}, from_client)
    UNION ALL
    SELECT frame, time, src, dst, NULL, NULL, length, payload_bytes, 'icmp'
    FROM packets WHERE is_echo(transport, icmp_type)
),
-- The windows in which a host got more packets a second than the limit for their type.
-- A few flows at a moderate rate are media streams, so their limit is higher.
windows AS (
    SELECT type, dst, floor(time / {WINDOW_S}) AS slot, count(*) AS in_window FROM suspects
    WHERE NOT is_multicast_or_broadcast(dst) GROUP BY ALL
    HAVING in_window >= {WINDOW_S} * CASE type WHEN 'reflection' THEN 10 WHEN 'syn' THEN 20 WHEN 'icmp' THEN 50
        ELSE if(count(DISTINCT stream) >= {_MANY_FLOWS}, 50, 500) END
)
SELECT type, dst AS victim, count(*) AS count, sum(length)::BIGINT AS bytes, count(DISTINCT src) AS source_count,
    lowest_distinct(src) AS sources, count(DISTINCT dst_port) AS port_count, mode(dst_port) AS port,
    count(DISTINCT stream) AS flows, earliest(frame) AS frames, min(time) AS time, max(time) - min(time) AS seconds
FROM (SELECT *, floor(time / {WINDOW_S}) AS slot FROM suspects) JOIN windows USING (type, dst, slot) GROUP BY ALL
HAVING count >= if(type = 'reflection', 100, 200)
    -- A scan is as fast, but its few sources ask each of many ports once or twice, with next to no payload.
    AND NOT (type != 'icmp' AND count(DISTINCT (src, dst_port)) >= count / 4 AND source_count <= 10
        AND port_count > 10 AND avg(payload_bytes) <= 200)
ORDER BY count DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Flood(EvidenceRow):
    type: str
    """A key of `_TYPES`."""
    victim: str
    count: int
    bytes: int
    seconds: float
    flows: int
    sources: list[str]
    source_count: int
    port: int | None
    port_count: int

    @property
    def may_be_a_stream(self) -> bool:
        return self.type == "udp" and self.flows < _MANY_FLOWS


# A flood's sources are easily forged, so the kind names no suspect.
@check(THREAT_CHECKS, "flood", order=80, kinds=["flood"])
def floods(context: ThreatContext) -> Iterator[Finding]:
    for row in context.packets.select(_Flood, _FLOODS):
        yield _flood_finding(context.packets, row)


def _flood_finding(packets: NetworkContext, row: _Flood) -> Finding:
    flood_type = _TYPES[row.type]
    summary = f"{packets.describe(row.victim)} got {row.count} {flood_type.packets_in_words}"
    if row.port_count == 1:
        summary += f" on port {row.port}"
    summary += f" in {row.seconds:.1f} s ({size(row.bytes)})"
    if row.source_count <= _MAX_SOURCES_SHOWN:
        summary += f", from {listed(row.sources)}."
        hosts = distinct_texts([*row.sources, row.victim])
    else:
        summary += f", from {row.source_count} addresses, which may be forged."
        hosts = [row.victim]
    if row.may_be_a_stream:
        summary += " A one-way stream or a speed test looks the same."
    evidence = frames_as_evidence(
        row.frames,
        filters.all_of(filters.host(row.victim, "dst"), flood_type.display_filter),
        type=OwnText(row.type),
        count=row.count,
        per_second=round(row.count / max(row.seconds, 1)),
        sources=row.source_count,
    )
    severity, confidence = _grade(row)
    return Finding("flood", severity, confidence, summary, evidence, flood_type.mitre, hosts, row.time)


def _grade(row: _Flood) -> Grade:
    if row.may_be_a_stream:
        return Grade("medium", "possible")
    if row.count >= _HEAVY_PACKETS:
        return Grade("high", "likely")
    return Grade("medium", "likely")
