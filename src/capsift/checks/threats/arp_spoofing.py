"""One IP address claimed by several network cards, in ARP or in IPv6's neighbour discovery."""

from collections.abc import Iterator

from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.network.context import finding
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.wording import listed, times

from .context import ThreatContext

_QUICK_S = 60
_PUSHY = 3

# A fail-over or a new lease moves an address once, with an announcement to all. Poisoning tells single hosts again and
# again what they did not ask, and fights with the owner.
_CONTESTED = f"""
WITH messages AS (
    SELECT frame, time, coalesce(vlan, 0) AS vlan, arp_sender AS address, arp_sender_mac AS mac,
        if(arp_opcode = 1 AND arp_sender != arp_target, arp_target, NULL) AS wanted,
        arp_opcode = 2 AND arp_sender != arp_target AND dst_mac IS DISTINCT FROM 'ff:ff:ff:ff:ff:ff' AS is_aimed,
        arp_opcode = 2 OR arp_sender = arp_target AS is_claim, arp_target AS told
    FROM packets WHERE arp_opcode IN (1, 2)
    UNION ALL
    SELECT frame, time, coalesce(vlan, 0), "icmpv6.nd.na.target_address"[1], src_mac, "icmpv6.nd.ns.target_address"[1],
        icmp_type = 136 AND NOT is_group(dst), icmp_type = 136, dst
    FROM packets JOIN details USING (frame) WHERE transport = 'icmpv6' AND icmp_type IN (135, 136)
), claims AS (
    SELECT *, mac != lag(mac) OVER in_turn AS changes, first_value(mac) OVER in_turn AS first_mac,
        time - lag(time) OVER in_turn AS pause
    FROM messages WHERE address != '0.0.0.0' AND mac NOT NULL
    WINDOW in_turn AS (PARTITION BY vlan, address ORDER BY frame)
), claimants AS (
    SELECT vlan, address, mac, count(*) FILTER (is_aimed) - coalesce(any_value(questions), 0) AS unasked,
        count(*) FILTER (is_claim) AS claimed, any_value(addresses) > 1 AS has_another, min(frame) AS first_frame,
        a_few(if(is_aimed, told, NULL)) AS told
    FROM claims
    LEFT JOIN (SELECT vlan, wanted AS address, count(*) AS questions FROM messages GROUP BY ALL) USING (vlan, address)
    JOIN (SELECT mac, count(DISTINCT address) AS addresses FROM claims GROUP BY ALL) USING (mac) GROUP BY ALL
), suspects AS (
    SELECT vlan, address, list(mac ORDER BY first_frame) AS macs,
        arg_max(claimants, (unasked >= {_PUSHY}, has_another, first_frame)) AS suspect
    FROM claimants GROUP BY ALL HAVING count(*) > 1
)
SELECT address, macs, suspect, count(*) FILTER (changes) AS changes,
    count(*) FILTER (changes AND pause < {_QUICK_S}) AS quick_changes,
    earliest(if(claims.changes, frame, NULL)) AS frames, min(time) FILTER (claims.changes) AS time
FROM suspects JOIN claims USING (vlan, address) GROUP BY vlan, address, macs, suspect ORDER BY time
"""


@check(THREAT_CHECKS, "arp_spoofing", order=50, kinds=["arp_spoofing"])
def spoofing(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    rows = packets.query(_CONTESTED)
    if not rows and not packets.query("SELECT 1 AS found FROM packets WHERE src_mac NOT NULL LIMIT 1"):
        raise CannotCheck("the capture has no link-layer addresses")
    for row in rows:
        suspect = row.suspect
        is_pushy, is_fight = suspect["unasked"] >= _PUSHY, row.changes >= 2 and row.quick_changes >= 1
        if not (
            is_pushy or is_fight or (suspect["has_another"] and suspect["claimed"] >= 10 and suspect["unasked"] >= 0)
        ):
            continue
        grade: tuple[Severity, Confidence] = ("medium", "possible")
        summary = (
            f"{packets.host(row.address)} was claimed by {listed(row.macs)}, and changed hands {times(row.changes)}."
        )
        if is_pushy:
            grade = "high", "likely"
            summary += f" {suspect['mac']} sent {listed(suspect['told'])} {suspect['unasked']} answers unasked."
        elif suspect["has_another"]:
            summary += f" {suspect['mac']} also claims another address."
        else:
            summary += " Two hosts that were given the same address look the same."
        field = "icmpv6.nd.na.target_address" if ":" in row.address else "arp.src.proto_ipv4"
        yield finding(
            "arp_spoofing",
            grade,
            summary,
            row,
            [suspect["mac"], row.address, *suspect["told"]],
            f"{field} == {row.address}",
            "T1557" if ":" in row.address else "T1557.002",
            macs=row.macs[:10],
            changes=row.changes,
        )
