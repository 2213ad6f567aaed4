"""Finds denial-of-service floods of SYNs, stray TCP packets, pings, UDP packets or reflected UDP answers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Grade
from capsift.checks.grouping import distinct_texts
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.redaction.reply_types import OwnText
from capsift.wording import listed, size

from .context import ThreatContext
from .floods_query import FEW_FLOWS_RATE, FLOODS, Flood
from .peer_to_peer_ports_table import create_peers

_HEAVY_PACKETS = 1000
_MAX_SOURCES_SHOWN = 3

_MAX_FEED_RATE = 10_000
"""From this many packets per second on, even what looks like metrics or logs is reported."""
_FEED_MIN_DISTINCT_CHARACTERS = 6  # flood tools fill their packets with one character, or with random bytes
_ASCII_TEXT = re.compile(rb"[\t\r\n -~]+")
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


# A flood's source addresses are easily forged, so this kind declares no `Suspect` to list as an indicator.
@check(THREAT_CHECKS, "flood", order=80, kinds=["flood"])
def floods(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    create_peers(packets)
    for row in packets.select(Flood, FLOODS):
        if not _is_feed(packets, row):
            yield _flood_finding(packets, row)


def _is_feed(packets: NetworkContext, row: Flood) -> bool:
    """Return whether the packets are metrics or logs, rather than an attack.

    Such a *feed* is UDP that hosts of the victim's own network keep sending to one service. At a low rate, that pattern
    is enough. At a higher one, the payloads must also be text.
    """
    if not row.may_be_a_feed or row.peak_rate >= _MAX_FEED_RATE:
        return False
    return row.peak_rate < FEW_FLOWS_RATE or _has_text_payloads(packets, row)


def _has_text_payloads(packets: NetworkContext, row: Flood) -> bool:
    """Return whether the cited packets end in varied text. Reading a frame's end spares parsing its headers."""
    tail_size = min(row.smallest_payload, _MAX_TEXT_BYTES_READ)
    # The link layer pads a short frame with zeros.
    tails = [data.rstrip(b"\0")[-tail_size:] for _, data in packets.index.frame_bytes(row.frames)]
    return all(_ASCII_TEXT.fullmatch(tail) and len(set(tail)) >= _FEED_MIN_DISTINCT_CHARACTERS for tail in tails)


def _flood_finding(packets: NetworkContext, row: Flood) -> Finding:
    flood_type = _TYPES[row.type]
    named_sources = row.sources if row.source_count <= _MAX_SOURCES_SHOWN else []
    hosts = distinct_texts([*named_sources, row.victim])
    evidence = frames_as_evidence(
        row.frames,
        display_filters.all_of(display_filters.host(row.victim, "dst"), flood_type.display_filter),
        type=OwnText(row.type),
        count=row.count,
        per_second=round(row.count / max(row.seconds, 1)),
        sources=row.source_count,
    )
    severity, confidence = _grade(row)
    return Finding("flood", severity, confidence, _summary(packets, row), evidence, flood_type.mitre, hosts, row.time)


def _summary(packets: NetworkContext, row: Flood) -> str:
    summary = f"{packets.describe(row.victim)} got {row.count} {_TYPES[row.type].packets_in_words}"
    if row.port_count == 1:
        summary += f" on port {row.port}"
    summary += f" in {row.seconds:.1f} s ({size(row.bytes)})"
    if row.source_count <= _MAX_SOURCES_SHOWN:
        summary += f", from {listed(row.sources)}."
    else:
        summary += f", from {row.source_count} addresses, which may be forged."
    if row.may_be_a_stream:
        summary += " A one-way stream or a speed test looks the same."
    return summary


def _grade(row: Flood) -> Grade:
    if row.may_be_a_stream:
        return Grade("medium", "possible")
    if row.count >= _HEAVY_PACKETS:
        return Grade("high", "likely")
    return Grade("medium", "likely")
