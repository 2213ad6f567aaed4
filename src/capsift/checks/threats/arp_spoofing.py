"""Finds ARP and IPv6 neighbour discovery spoofing: one IP address claimed by several MAC addresses."""

from collections.abc import Iterator

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import MAX_EVIDENCE, Finding, Grade
from capsift.checks.grouping import distinct_texts
from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.wording import listed, times

from .contested_addresses_query import CONTESTED_ADDRESSES, MANY_UNSOLICITED, ContestedAddress
from .context import ThreatContext

_MANY_CLAIMS = 10
_MITRE_ADVERSARY_IN_THE_MIDDLE = "T1557"
_MITRE_ARP_CACHE_POISONING = "T1557.002"


@check(THREAT_CHECKS, "arp_spoofing", order=50, kinds=["arp_spoofing"])
def arp_spoofing(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    rows = packets.select(ContestedAddress, CONTESTED_ADDRESSES)
    if not rows and not packets.has_rows("SELECT 1 FROM packets WHERE src_mac NOT NULL"):
        raise CannotCheck("the capture has no link-layer addresses")
    for row in rows:
        if _is_suspicious(row):
            yield _spoofing_finding(packets, row)


def _is_suspicious(row: ContestedAddress) -> bool:
    """Return whether the address shows any of three signs of an attack, rather than of a fail-over or a new lease."""
    if _sent_many_unsolicited_replies(row):
        return True
    flips_between_macs = row.changes >= 2 and row.abrupt_changes >= 1
    if flips_between_macs:
        return True
    keeps_claiming_a_second_address = row.has_other_address and row.claim_count >= _MANY_CLAIMS
    answers_every_request = row.replies_minus_requests >= 0
    return keeps_claiming_a_second_address and answers_every_request


def _sent_many_unsolicited_replies(row: ContestedAddress) -> bool:
    return row.replies_minus_requests >= MANY_UNSOLICITED


def _spoofing_finding(packets: NetworkContext, row: ContestedAddress) -> Finding:
    grade = Grade("high", "likely") if _sent_many_unsolicited_replies(row) else Grade("medium", "possible")
    summary = (
        f"{packets.describe(row.address)} was claimed by {listed(row.macs)}, and changed hands {times(row.changes)}. "
        f"{_describe_suspect(row)}"
    )
    is_ipv6 = ":" in row.address
    if is_ipv6:
        display_filter = f"icmpv6.nd.na.target_address == {row.address}"
        mitre = _MITRE_ADVERSARY_IN_THE_MIDDLE
    else:
        display_filter = f"arp.src.proto_ipv4 == {row.address}"
        mitre = _MITRE_ARP_CACHE_POISONING
    evidence = frames_as_evidence(row.frames, display_filter, macs=row.macs[:MAX_EVIDENCE], changes=row.changes)
    hosts = distinct_texts([row.suspect_mac, row.address, *row.recipients])
    return Finding("arp_spoofing", grade.severity, grade.confidence, summary, evidence, mitre, hosts, row.time)


def _describe_suspect(row: ContestedAddress) -> str:
    if _sent_many_unsolicited_replies(row):
        return f"{row.suspect_mac} sent {row.replies_minus_requests} unsolicited replies to {listed(row.recipients)}."
    if row.has_other_address:
        return f"{row.suspect_mac} also claims another address."
    return "An address that was given to two hosts by mistake would look like this too."
