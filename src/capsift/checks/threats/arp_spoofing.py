"""Finds ARP and IPv6 neighbour discovery spoofing: one IP address claimed by several MAC addresses."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import MAX_EVIDENCE, Finding, Grade
from capsift.checks.grouping import distinct_texts
from capsift.checks.network.context import EvidenceRow, NetworkContext
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.wording import listed, times

from .context import ThreatContext

_QUICK_CHANGE_S = 60
_SHORTEST_ORDERLY_HOLD_S = 3
_MANY_UNSOLICITED = 3
_MANY_CLAIMS = 10
_MITRE_ADVERSARY_IN_THE_MIDDLE = "T1557"
_MITRE_ARP_CACHE_POISONING = "T1557.002"

# A fail-over or a new lease announces the move by broadcast, and the new owner keeps the address for a while. An
# attacker keeps sending unsolicited unicast replies, and the address flips between the attacker and its real owner.
_CONTESTED_ADDRESSES = f"""
-- ARP's requests (1) and replies (2), then IPv6's solicitations (135) and advertisements (136), in one form.
-- A message says that `address` is at `mac`, and may ask for the address `wanted`. A reply or an announcement, which is
-- sent only to say so, `is_claim`.
WITH messages AS (
    SELECT frame, time, coalesce(vlan, 0) AS vlan, arp_sender AS address, arp_sender_mac AS mac,
        if(arp_opcode = 1 AND arp_sender != arp_target, arp_target, NULL) AS wanted,
        arp_opcode = 2 AND arp_sender != arp_target AND dst_mac IS DISTINCT FROM 'ff:ff:ff:ff:ff:ff' AS is_unicast,
        arp_opcode = 2 OR arp_sender = arp_target AS is_claim, arp_target AS recipient
    FROM packets WHERE arp_opcode IN (1, 2)
    UNION ALL
    SELECT frame, time, coalesce(vlan, 0), "icmpv6.nd.na.target_address"[1] AS address, src_mac AS mac,
        "icmpv6.nd.ns.target_address"[1] AS wanted,
        icmp_type = 136 AND NOT is_multicast_or_broadcast(dst) AS is_unicast,
        icmp_type = 136 AS is_claim, dst AS recipient
    FROM packets JOIN details USING (frame) WHERE transport = 'icmpv6' AND icmp_type IN (135, 136)
),
-- The messages that tie an address to a MAC. `unused_s` is the time since the address's previous one.
bindings AS (
    SELECT *, mac != lag(mac) OVER in_order AS is_change, time - lag(time) OVER in_order AS unused_s
    FROM messages WHERE address != '0.0.0.0' AND mac NOT NULL
    WINDOW in_order AS (PARTITION BY vlan, address ORDER BY frame)
),
-- Each move of an address to another MAC. `held_s` is the time since its previous move.
moves AS (
    SELECT vlan, address, frame, time, unused_s,
        time - lag(time) OVER (PARTITION BY vlan, address ORDER BY frame) AS held_s,
        is_claim AND NOT is_unicast AND coalesce(held_s >= {_SHORTEST_ORDERLY_HOLD_S}, true) AS is_like_fail_over
    FROM bindings WHERE is_change
),
-- How often each address was asked for.
requests_per_address AS (
    SELECT vlan, wanted AS address, count(*) AS requests FROM messages GROUP BY ALL
),
-- Whether a MAC has a second address of the same kind. Any host may have one each of IPv4, IPv6 and link-local IPv6.
addresses_of_macs AS (
    SELECT vlan, mac, address,
        count(*) OVER (PARTITION BY vlan, mac, address LIKE '%:%', address LIKE 'fe80:%') > 1 AS has_other_address
    FROM (SELECT DISTINCT vlan, mac, address FROM bindings)
),
-- Each MAC that claimed an address. `unsolicited` is its unicast replies minus the requests for that address.
-- An announcement is usually sent several times at once, so the claims of one second count as one.
claimants AS (
    SELECT vlan, address, mac, has_other_address, min(frame) AS first_frame,
        count(*) FILTER (is_unicast) - coalesce(any_value(requests), 0) AS unsolicited,
        count(DISTINCT floor(time)) FILTER (is_claim) AS claim_count,
        lowest_distinct(if(is_unicast, recipient, NULL)) AS recipients
    FROM bindings JOIN addresses_of_macs USING (vlan, mac, address) LEFT JOIN requests_per_address USING (vlan, address)
    GROUP BY ALL
),
-- The addresses with several claimants. `suspect` is a whole row of `claimants`: the one with unsolicited replies,
-- else one that has a second address, else the last to appear.
contested AS (
    SELECT vlan, address, list(mac ORDER BY first_frame) AS macs,
        arg_max(claimants, (unsolicited >= {_MANY_UNSOLICITED}, has_other_address, first_frame)) AS suspect
    FROM claimants GROUP BY ALL HAVING count(*) > 1
)
SELECT address, macs, suspect.mac AS suspect_mac, suspect.unsolicited, suspect.claim_count, suspect.has_other_address,
    suspect.recipients, count(*) AS changes,
    count(*) FILTER (unused_s < {_QUICK_CHANGE_S} AND NOT is_like_fail_over) AS abrupt_changes,
    earliest(frame) AS frames, min(time) AS time
FROM contested JOIN moves USING (vlan, address) GROUP BY vlan, address, macs, suspect ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _ContestedAddress(EvidenceRow):
    address: str
    macs: list[str]
    changes: int
    """How often the address passed from one MAC to another."""
    abrupt_changes: int
    """Those that came soon after the last owner used the address, and not as a fail-over does."""
    # The remaining fields describe the most suspicious MAC.
    suspect_mac: str
    unsolicited: int
    """Its unicast replies, minus the requests for the address. It may be negative."""
    claim_count: int
    has_other_address: bool
    recipients: list[str]


@check(THREAT_CHECKS, "arp_spoofing", order=50, kinds=["arp_spoofing"])
def arp_spoofing(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    rows = packets.select(_ContestedAddress, _CONTESTED_ADDRESSES)
    if not rows and not packets.has_rows("SELECT 1 FROM packets WHERE src_mac NOT NULL"):
        raise CannotCheck("the capture has no link-layer addresses")
    for row in rows:
        if _is_suspicious(row):
            yield _spoofing_finding(packets, row)


def _is_suspicious(row: _ContestedAddress) -> bool:
    """Return whether the address shows any of three signs of an attack, rather than of a fail-over or a new lease."""
    if row.unsolicited >= _MANY_UNSOLICITED:
        return True
    flips_between_macs = row.changes >= 2 and row.abrupt_changes >= 1
    if flips_between_macs:
        return True
    keeps_claiming_a_second_address = row.has_other_address and row.claim_count >= _MANY_CLAIMS
    answers_every_request = row.unsolicited >= 0
    return keeps_claiming_a_second_address and answers_every_request


def _spoofing_finding(packets: NetworkContext, row: _ContestedAddress) -> Finding:
    grade = Grade("medium", "possible")
    summary = (
        f"{packets.describe(row.address)} was claimed by {listed(row.macs)}, and changed hands {times(row.changes)}."
    )
    if row.unsolicited >= _MANY_UNSOLICITED:
        grade = Grade("high", "likely")
        summary += f" {row.suspect_mac} sent {row.unsolicited} unsolicited replies to {listed(row.recipients)}."
    elif row.has_other_address:
        summary += f" {row.suspect_mac} also claims another address."
    else:
        summary += " Two hosts that were given the same address look the same."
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
