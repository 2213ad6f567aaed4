"""Finds denial-of-service floods of SYNs, stray TCP packets, pings, UDP packets or reflected UDP answers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Grade
from capsift.checks.grouping import distinct_texts
from capsift.checks.network import display_filters
from capsift.checks.network.context import IS_ANSWERED_UDP, EvidenceRow, NetworkContext
from capsift.checks.private_addresses import is_outside
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.packets.tcp_flags import ACK, SYN
from capsift.redaction.reply_types import OwnText
from capsift.wording import listed, size

from .context import ThreatContext
from .peer_to_peer_ports import IS_PEER_TRAFFIC, create_peers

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
_MAX_FEED_RATE = 10_000  # from here on, even what looks like metrics or logs is reported
# The fewest packets in all that are reported.
_MIN_REFLECTED_PACKETS = 100
_MIN_PACKETS = 200

# A port scan is as fast as a flood, but has few sources, many ports, few packets to each port and little payload.
_SCAN_MAX_SOURCES = 10
_SCAN_PORTS = 10
_SCAN_MAX_PACKETS_PER_PORT = 4
_SCAN_MAX_PAYLOAD_BYTES = 200

# Metrics and logs go to a port or two of a collector, from senders that keep sending. Forged ones appear once or twice.
_FEED_MAX_PORTS = 3
_FEED_MIN_PACKETS_PER_SOURCE = 5
_FEED_MIN_CHARACTERS = 6  # flood tools fill their packets with one character, or with random bytes
_TEXT = re.compile(rb"[\t\r\n -~]+")
_MAX_TEXT_BYTES_READ = 32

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
-- Silence is no sign of a flood if only one direction was captured, or between peers: those flows need no answer.
WITH failed AS (
    SELECT transport, stream, saw_syn, one_way OR {IS_PEER_TRAFFIC} AS needs_no_answer FROM connections
    WHERE (state IN ('unanswered', 'refused', 'half_open') AND NOT {IS_ANSWERED_UDP}
            AND protocol NOT IN ('rtp', 'rtcp', 'mp2t', 'quic', 'wg', 'esp'))
        -- A stray TCP packet, and perhaps the reset that answered it.
        OR (transport = 'tcp' AND NOT saw_syn AND packets <= 2 AND client_payload + server_payload = 0)
),
-- The packets of those flows, and all pings, each with the type of flood that it could be part of.
suspects AS (
    SELECT frame, time, src, dst, dst_port, stream, length, payload_bytes, needs_no_answer,
        CASE WHEN transport = 'tcp' THEN if(saw_syn, 'syn', 'tcp')
            WHEN needs_no_answer THEN 'udp'
            WHEN src_port IN {_REFLECTOR_PORTS} AND payload_bytes >= {_AMPLIFIED_BYTES} THEN 'reflection'
            ELSE 'udp' END AS type
    FROM packets JOIN failed USING (transport, stream)
    -- In TCP only the attacker's side counts: its SYNs, or else its stray packets.
    WHERE transport = 'udp' OR if(saw_syn, tcp_flags & {SYN | ACK} = {SYN}, from_client)
    UNION ALL
    SELECT frame, time, src, dst, NULL, NULL, length, payload_bytes, false, 'icmp'
    FROM packets WHERE is_echo(transport, icmp_type)
),
-- The time windows in which a host received one type of packet at a flood's rate.
windows AS (
    SELECT type, dst, floor(time / {WINDOW_S}) AS slot, count(*) AS in_window FROM suspects
    WHERE NOT is_multicast_or_broadcast(dst) GROUP BY ALL
    HAVING in_window >= {WINDOW_S} * CASE type
        WHEN 'reflection' THEN {_REFLECTION_RATE} WHEN 'syn' THEN {_SYN_RATE} WHEN 'icmp' THEN {_PING_RATE}
        -- 'tcp' and 'udp': many flows lower the rate. UDP flows that need no answer are not counted.
        ELSE if(count(DISTINCT stream) FILTER (type = 'tcp' OR NOT needs_no_answer) >= {_MANY_FLOWS},
            {_MANY_FLOWS_RATE}, {_FEW_FLOWS_RATE}) END
)
SELECT type, dst AS victim, count(*) AS count, sum(length)::BIGINT AS bytes, count(DISTINCT src) AS source_count,
    lowest_distinct(src) AS sources, count(DISTINCT dst_port) AS port_count, mode(dst_port) AS port,
    count(DISTINCT stream) FILTER (NOT needs_no_answer) AS flows, max(src) AS highest_source,
    max(in_window) / {WINDOW_S} AS peak_rate, min(payload_bytes) AS smallest_payload,
    earliest(frame) AS frames, min(time) AS time, max(time) - min(time) AS seconds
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
    peak_rate: float
    """The packets per second in the busiest window."""
    smallest_payload: int
    flows: int
    """How many flows it has, apart from those in which no answer was to be expected."""
    sources: list[str]
    highest_source: str
    """`sources` has only the lowest few addresses. With this one, their whole range is known."""
    source_count: int
    port: int | None
    port_count: int

    @property
    def may_be_a_stream(self) -> bool:
        return self.type == "udp" and (self.flows < _MANY_FLOWS or self.may_be_a_feed)

    @property
    def may_be_a_feed(self) -> bool:
        """Whether hosts of the victim's own network keep sending data to one service, as they do metrics or logs."""
        if self.type != "udp" or self.port_count > _FEED_MAX_PORTS or not self.smallest_payload:
            return False
        if any(is_outside(source, self.victim) for source in [*self.sources, self.highest_source]):
            return False
        return self.count >= _FEED_MIN_PACKETS_PER_SOURCE * self.source_count


# A flood's source addresses are easily forged, so this kind declares no `Suspect` to list as an indicator.
@check(THREAT_CHECKS, "flood", order=80, kinds=["flood"])
def floods(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    create_peers(packets)
    for row in packets.select(_Flood, _FLOODS):
        if not _is_feed(packets, row):
            yield _flood_finding(packets, row)


def _is_feed(packets: NetworkContext, row: _Flood) -> bool:
    """Return whether the packets are metrics or logs, rather than an attack.

    At a low rate, the pattern of a feed is enough. At a higher one, the payloads must also be text.
    """
    if not row.may_be_a_feed or row.peak_rate >= _MAX_FEED_RATE:
        return False
    return row.peak_rate < _FEW_FLOWS_RATE or _has_text_payloads(packets, row)


def _has_text_payloads(packets: NetworkContext, row: _Flood) -> bool:
    """Return whether the cited packets end in varied text. Reading a frame's end spares parsing its headers."""
    tail_size = min(row.smallest_payload, _MAX_TEXT_BYTES_READ)
    # The link layer pads a short frame with zeros.
    tails = [data.rstrip(b"\0")[-tail_size:] for _, data in packets.index.frame_bytes(row.frames)]
    return all(_TEXT.fullmatch(tail) and len(set(tail)) >= _FEED_MIN_CHARACTERS for tail in tails)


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
        display_filters.all_of(display_filters.host(row.victim, "dst"), flood_type.display_filter),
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
