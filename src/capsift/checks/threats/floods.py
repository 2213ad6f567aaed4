"""Finds denial-of-service floods of SYNs, stray TCP packets, pings, UDP packets or reflected UDP answers."""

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

# The packets per second, averaged over `WINDOW_S`, at which each type of traffic becomes a flood.
_REFLECTION_RATE = 10
_SYN_RATE = 20
_PING_RATE = 50
_MANY_FLOWS_RATE = 50
_FEW_FLOWS_RATE = 500  # higher, since a few flows at a moderate rate are usually media streams
# The fewest packets in all that are reported.
_MIN_REFLECTED_PACKETS = 100
_MIN_PACKETS = 200

# A port scan is as fast as a flood, but has few sources, many ports, few packets to each port and little payload.
_SCAN_MAX_SOURCES = 10
_SCAN_PORTS = 10
_SCAN_MAX_PACKETS_PER_PORT = 4
_SCAN_MAX_PAYLOAD_BYTES = 200

_MITRE_OS_EXHAUSTION_FLOOD = "T1499.001"
_MITRE_DIRECT_NETWORK_FLOOD = "T1498.001"
_MITRE_REFLECTION_AMPLIFICATION = "T1498.002"


class _FloodType(NamedTuple):
    packets_in_words: str
    display_filter: str
    mitre: str


_TYPES = {
    "syn": _FloodType(
        "SYNs that never became connections", "tcp.flags.syn == 1 && tcp.flags.ack == 0", _MITRE_OS_EXHAUSTION_FLOOD
    ),
    "tcp": _FloodType("stray TCP packets", "tcp", _MITRE_OS_EXHAUSTION_FLOOD),
    "icmp": _FloodType("pings", "(icmp || icmpv6)", _MITRE_DIRECT_NETWORK_FLOOD),
    "udp": _FloodType("unanswered UDP packets", "udp", _MITRE_DIRECT_NETWORK_FLOOD),
    "reflection": _FloodType("large UDP answers that it had not asked for", "udp", _MITRE_REFLECTION_AMPLIFICATION),
}

_FLOODS = f"""
-- The flows that never became a conversation, except protocols that are often one-way.
WITH failed AS (
    SELECT transport, stream, saw_syn FROM connections
    WHERE (state IN ('unanswered', 'refused', 'half_open')
            AND protocol NOT IN ('rtp', 'rtcp', 'mp2t', 'quic', 'wg', 'esp'))
        OR (transport = 'tcp' AND NOT saw_syn AND packets <= 2 AND client_payload + server_payload = 0)
),
-- The packets of those flows, and all pings, each with the type of flood that it could be part of.
suspects AS (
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
-- The time windows in which a host received one type of packet at a flood's rate.
windows AS (
    SELECT type, dst, floor(time / {WINDOW_S}) AS slot, count(*) AS in_window FROM suspects
    WHERE NOT is_multicast_or_broadcast(dst) GROUP BY ALL
    HAVING in_window >= {WINDOW_S} * CASE type
        WHEN 'reflection' THEN {_REFLECTION_RATE} WHEN 'syn' THEN {_SYN_RATE} WHEN 'icmp' THEN {_PING_RATE}
        ELSE if(count(DISTINCT stream) >= {_MANY_FLOWS}, {_MANY_FLOWS_RATE}, {_FEW_FLOWS_RATE}) END
)
SELECT type, dst AS victim, count(*) AS count, sum(length)::BIGINT AS bytes, count(DISTINCT src) AS source_count,
    lowest_distinct(src) AS sources, count(DISTINCT dst_port) AS port_count, mode(dst_port) AS port,
    count(DISTINCT stream) AS flows, earliest(frame) AS frames, min(time) AS time, max(time) - min(time) AS seconds
FROM (SELECT *, floor(time / {WINDOW_S}) AS slot FROM suspects) JOIN windows USING (type, dst, slot) GROUP BY ALL
HAVING count >= if(type = 'reflection', {_MIN_REFLECTED_PACKETS}, {_MIN_PACKETS})
    -- Leave out port scans.
    AND NOT (type != 'icmp' AND count(DISTINCT (src, dst_port)) >= count / {_SCAN_MAX_PACKETS_PER_PORT}
        AND source_count <= {_SCAN_MAX_SOURCES} AND port_count > {_SCAN_PORTS}
        AND avg(payload_bytes) <= {_SCAN_MAX_PAYLOAD_BYTES})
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


# A flood's source addresses are easily forged, so this kind declares no `Suspect` to list as an indicator.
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
