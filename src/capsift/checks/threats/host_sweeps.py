"""Hosts that look for other hosts, by ping or by ARP."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Confidence, Finding
from capsift.checks.network import display_filters
from capsift.checks.network.context import EvidenceRow, NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.packets.index.query_steps import with_tables

from .context import ThreatContext

HOST_SWEEP = Kind("host_sweep", Suspect("sweeping host", SuspectIn.FIRST_HOST))

MIN_PINGED = 20
MIN_ARP_TARGETS = 50
_MAX_SHARE_IN_USE = 0.6
"""A host whose targets mostly exist is monitoring known machines, rather than searching for them."""
_MITRE_REMOTE_SYSTEM_DISCOVERY = "T1018"
_ECHO_FILTERS = {"icmp": "icmp.type == 8", "icmpv6": "icmpv6.type == 128"}
_ARP_REQUEST = 1

# Each address that a host pinged.
_PINGED = """
SELECT src AS client, dst AS server, transport,
    min(frame) AS frame,
    min(time) AS time
-- Where the way back was not captured, every host would seem unused.
FROM packets ANTI JOIN one_way_paths USING (src, dst)
WHERE is_echo(transport, icmp_type) AND NOT is_multicast_or_broadcast(dst)
GROUP BY src, dst, transport
"""

# Each address that a host asked for by ARP, in the same form.
_ASKED_FOR = f"""
SELECT arp_sender AS client, arp_target AS server, 'arp' AS transport,
    min(frame) AS frame,
    min(time) AS time
FROM packets WHERE arp_opcode = {_ARP_REQUEST} AND arp_sender NOT IN (arp_target, '0.0.0.0')
GROUP BY arp_sender, arp_target
"""

# The addresses that sent ARP or answered a ping.
_ALIVE = """
SELECT DISTINCT coalesce(arp_sender, src) AS server
FROM packets WHERE arp_opcode NOT NULL OR is_echo_reply(transport, icmp_type)
"""

# The addresses that each host probed in each way, summed up.
_TOTALS = """
SELECT client, transport,
    count(*) AS tried,
    count(alive.server) AS in_use,
    min(server) AS example,
    -- How long the middle half of the probes took.
    quantile_cont(time, 0.75) - quantile_cont(time, 0.25) AS middle_half_s,
    max(time) - min(time) AS seconds,
    earliest(frame) AS frames,
    min(time) AS time
FROM probed LEFT JOIN alive USING (server) GROUP BY client, transport
"""

# The totals that are sweeps.
_SWEEPING_HOSTS = f"""
FROM totals
WHERE tried >= if(transport = 'arp', {MIN_ARP_TARGETS}, {MIN_PINGED}) AND in_use <= {_MAX_SHARE_IN_USE} * tried
    -- A router also asks for many neighbours, but slowly. A sweep tries one at least every two seconds,
    -- so the middle half of its probes, which are `tried / 2`, takes at most `tried` seconds.
    AND (transport != 'arp' OR middle_half_s <= tried)
ORDER BY time
"""

_SWEEPS = with_tables(
    pinged=_PINGED,
    asked_for=_ASKED_FOR,
    probed="FROM pinged UNION ALL FROM asked_for",
    alive=_ALIVE,
    totals=_TOTALS,
    select=_SWEEPING_HOSTS,
)


@dataclass(frozen=True, kw_only=True)
class _Sweep(EvidenceRow):
    client: str
    transport: str
    """`arp`, `icmp` or `icmpv6`."""
    tried: int
    in_use: int
    example: str
    seconds: float


@check(THREAT_CHECKS, "host_sweep", order=70, kinds=[HOST_SWEEP])
def host_sweeps(context: ThreatContext) -> Iterator[Finding]:
    for row in context.packets.select(_Sweep, _SWEEPS):
        yield _sweep_finding(context.packets, row)


def _sweep_finding(packets: NetworkContext, row: _Sweep) -> Finding:
    verb = "asked by ARP for" if row.transport == "arp" else "pinged"
    summary = (
        f"{packets.describe(row.client)} {verb} {row.tried} addresses, such as {row.example}, "
        f"in {row.seconds:.0f} s; {row.in_use} were seen to be in use."
    )
    confidence: Confidence = "possible" if row.transport == "arp" else "likely"
    evidence = frames_as_evidence(row.frames, _display_filter(row), targets=row.tried, answering=row.in_use)
    return Finding(
        "host_sweep", "medium", confidence, summary, evidence, _MITRE_REMOTE_SYSTEM_DISCOVERY, [row.client], row.time
    )


def _display_filter(row: _Sweep) -> str:
    if row.transport == "arp":
        return f"arp.src.proto_ipv4 == {row.client}"
    return display_filters.all_of(display_filters.host(row.client, "src"), _ECHO_FILTERS[row.transport])
