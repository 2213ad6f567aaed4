"""Hosts that look for other hosts, by ping or by ARP."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Confidence, Finding
from capsift.checks.network import display_filters
from capsift.checks.network.context import EvidenceRow
from capsift.checks.registry import THREAT_CHECKS, check

from .context import ThreatContext

HOST_SWEEP = Kind("host_sweep", Suspect("sweeping host", SuspectIn.FIRST_HOST))

MIN_PINGED = 20
MIN_ARP_TARGETS = 50
_MAX_SHARE_IN_USE = 0.6
"""A host whose targets mostly exist is monitoring known machines, rather than searching for them."""
_MITRE_REMOTE_SYSTEM_DISCOVERY = "T1018"
_ECHO_FILTERS = {"icmp": "icmp.type == 8", "icmpv6": "icmpv6.type == 128"}

_SWEEPS = f"""
-- Each address that a host pinged or asked for by ARP.
WITH probed AS (
    SELECT src AS client, dst AS server, transport, min(frame) AS frame, min(time) AS time
    -- Where the way back was not captured, every host would seem unused.
    FROM packets ANTI JOIN one_way_paths USING (src, dst)
    WHERE is_echo(transport, icmp_type) AND NOT is_multicast_or_broadcast(dst) GROUP BY ALL
    UNION ALL
    SELECT arp_sender, arp_target, 'arp', min(frame), min(time) FROM packets
    WHERE arp_opcode = 1 AND arp_sender NOT IN (arp_target, '0.0.0.0') GROUP BY ALL
),
-- The addresses that sent ARP or answered a ping.
alive AS (
    SELECT DISTINCT coalesce(arp_sender, src) AS server, true AS is_alive FROM packets
    WHERE arp_opcode NOT NULL OR is_echo_reply(transport, icmp_type)
)
SELECT client, transport, count(*) AS tried, count(is_alive) AS in_use, min(server) AS example,
    earliest(frame) AS frames, min(time) AS time, max(time) AS ended
FROM probed LEFT JOIN alive USING (server) GROUP BY ALL
HAVING tried >= if(transport = 'arp', {MIN_ARP_TARGETS}, {MIN_PINGED}) AND in_use <= {_MAX_SHARE_IN_USE} * tried
    -- A router also asks for many neighbours, but slowly. A sweep tries one at least every two seconds, so the
    -- middle half of its requests spans no more seconds than there are targets.
    AND (transport != 'arp' OR quantile_cont(time, 0.75) - quantile_cont(time, 0.25) <= tried)
ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _Sweep(EvidenceRow):
    client: str
    transport: str
    """`arp`, `icmp` or `icmpv6`."""
    tried: int
    in_use: int
    example: str
    ended: float


@check(THREAT_CHECKS, "host_sweep", order=70, kinds=[HOST_SWEEP])
def host_sweeps(context: ThreatContext) -> Iterator[Finding]:
    for row in context.packets.select(_Sweep, _SWEEPS):
        if row.transport == "arp":
            verb = "asked by ARP for"
            confidence: Confidence = "possible"
            display_filter = f"arp.src.proto_ipv4 == {row.client}"
        else:
            verb = "pinged"
            confidence = "likely"
            display_filter = display_filters.all_of(
                display_filters.host(row.client, "src"), _ECHO_FILTERS[row.transport]
            )
        summary = (
            f"{context.packets.describe(row.client)} {verb} {row.tried} addresses, such as {row.example}, "
            f"in {row.ended - row.time:.0f} s; {row.in_use} were seen to be in use."
        )
        evidence = frames_as_evidence(row.frames, display_filter, targets=row.tried, answering=row.in_use)
        yield Finding(
            "host_sweep",
            "medium",
            confidence,
            summary,
            evidence,
            _MITRE_REMOTE_SYSTEM_DISCOVERY,
            [row.client],
            row.time,
        )
