"""The query that finds the IP addresses that several MAC addresses claim, by ARP or IPv6 neighbour discovery.

A fail-over or a new lease announces the move by broadcast, and the new owner keeps the address for a while. An attacker
keeps sending unsolicited unicast replies, and the address flips between the attacker and its real owner.
"""

from dataclasses import dataclass

from capsift.checks.network.context import EvidenceRow
from capsift.packets.index.query_steps import with_tables

MANY_UNSOLICITED = 3
_QUICK_CHANGE_S = 60
_SHORTEST_ORDERLY_HOLD_S = 3
_ARP_REQUEST, _ARP_REPLY = 1, 2
_SOLICITATION, _ADVERTISEMENT = 135, 136


@dataclass(frozen=True, kw_only=True)
class ContestedAddress(EvidenceRow):
    address: str
    macs: list[str]
    changes: int
    """How often the address passed from one MAC to another."""
    abrupt_changes: int
    """How many changes came soon after the previous owner used the address, and did not look like a fail-over."""
    # The remaining fields describe the most suspicious MAC.
    suspect_mac: str
    replies_minus_requests: int
    """Its unicast replies, minus the requests for the address. It may be negative."""
    claim_count: int
    """In how many different seconds it sent a reply or an announcement for the address."""
    has_other_address: bool
    """Whether it has a second address of the same kind: IPv4, link-local or other IPv6."""
    recipients: list[str]
    """Addresses to which it sent unicast replies."""


# Each ARP message. It says that `address` is at `mac`, and may ask for the address `wanted`.
# It `is_claim` if it is sent only to say so: a reply, or an announcement, whose target is the sender itself.
_ARP_MESSAGES = f"""
SELECT frame, time,
    coalesce(vlan, 0) AS vlan,
    arp_sender AS address,
    arp_sender_mac AS mac,
    arp_target AS recipient,
    if(arp_opcode = {_ARP_REQUEST} AND arp_sender != arp_target, arp_target, NULL) AS wanted,
    arp_opcode = {_ARP_REPLY} OR arp_sender = arp_target AS is_claim,
    arp_opcode = {_ARP_REPLY} AND arp_sender != arp_target AND dst_mac IS DISTINCT FROM 'ff:ff:ff:ff:ff:ff'
        AS is_unicast_reply
FROM packets WHERE arp_opcode IN ({_ARP_REQUEST}, {_ARP_REPLY})
"""

# Each message of IPv6's neighbour discovery, in the same form.
_DISCOVERY_MESSAGES = f"""
SELECT frame, time,
    coalesce(vlan, 0) AS vlan,
    "icmpv6.nd.na.target_address"[1] AS address,
    src_mac AS mac,
    dst AS recipient,
    "icmpv6.nd.ns.target_address"[1] AS wanted,
    icmp_type = {_ADVERTISEMENT} AS is_claim,
    icmp_type = {_ADVERTISEMENT} AND NOT is_multicast_or_broadcast(dst) AS is_unicast_reply
FROM packets JOIN details USING (frame)
WHERE transport = 'icmpv6' AND icmp_type IN ({_SOLICITATION}, {_ADVERTISEMENT})
"""

# The messages that tie an address to a MAC, each compared with the previous such message for that address.
_BINDINGS = """
SELECT *,
    mac != lag(mac) OVER in_order AS is_change,
    time - lag(time) OVER in_order AS unused_s
FROM messages WHERE address != '0.0.0.0' AND mac NOT NULL
WINDOW in_order AS (PARTITION BY vlan, address ORDER BY frame)
"""

# Each move of an address to another MAC. `held_s` is the time since its previous move.
_MOVES = f"""
SELECT vlan, address, frame, time, unused_s,
    time - lag(time) OVER (PARTITION BY vlan, address ORDER BY frame) AS held_s,
    is_claim AND NOT is_unicast_reply AND coalesce(held_s >= {_SHORTEST_ORDERLY_HOLD_S}, true) AS is_like_fail_over
FROM bindings WHERE is_change
"""

# The moves of each address, summed up.
_MOVED_ADDRESSES = f"""
SELECT vlan, address,
    count(*) AS changes,
    count(*) FILTER (unused_s < {_QUICK_CHANGE_S} AND NOT is_like_fail_over) AS abrupt_changes,
    earliest(frame) AS frames,
    min(time) AS time
FROM moves GROUP BY vlan, address
"""

# How often each address was asked for.
_REQUEST_COUNTS = "SELECT vlan, wanted AS address, count(*) AS requests FROM messages GROUP BY vlan, wanted"

# Each MAC that claimed an address, with what it sent.
_CLAIMS = """
SELECT vlan, address, mac,
    min(frame) AS first_frame,
    count(*) FILTER (is_unicast_reply) AS unicast_replies,
    -- An announcement is usually sent several times at once, so the claims of one second count as one.
    count(DISTINCT floor(time)) FILTER (is_claim) AS claim_count,
    lowest_distinct(if(is_unicast_reply, recipient, NULL)) AS recipients
FROM bindings GROUP BY vlan, address, mac
"""

# Each of those MACs, with what speaks against it.
_CLAIMANTS = """
SELECT claims.*,
    unicast_replies - coalesce(requests, 0) AS replies_minus_requests,
    -- Any host may have one address of each kind.
    CASE WHEN address LIKE 'fe80:%' THEN 'link-local' WHEN address LIKE '%:%' THEN 'ipv6' ELSE 'ipv4' END AS kind,
    count(*) OVER (PARTITION BY vlan, mac, kind) > 1 AS has_other_address
FROM claims LEFT JOIN request_counts USING (vlan, address)
"""

# The MACs of each address, in the order in which they appeared.
_RIVALS = "SELECT vlan, address, list(mac ORDER BY first_frame) AS macs FROM claimants GROUP BY vlan, address"

# The most suspicious MAC of each address: one with unsolicited replies, else one with a second address, else the last.
_SUSPECTS = f"""
SELECT vlan, address, mac AS suspect_mac, replies_minus_requests, claim_count, has_other_address, recipients
FROM claimants
QUALIFY row_number() OVER (
    PARTITION BY vlan, address
    ORDER BY replies_minus_requests >= {MANY_UNSOLICITED} DESC, has_other_address DESC, first_frame DESC
) = 1
"""

CONTESTED_ADDRESSES = with_tables(
    arp_messages=_ARP_MESSAGES,
    discovery_messages=_DISCOVERY_MESSAGES,
    messages="FROM arp_messages UNION ALL FROM discovery_messages",
    bindings=_BINDINGS,
    moves=_MOVES,
    moved_addresses=_MOVED_ADDRESSES,
    request_counts=_REQUEST_COUNTS,
    claims=_CLAIMS,
    claimants=_CLAIMANTS,
    rivals=_RIVALS,
    suspects=_SUSPECTS,
    select="FROM moved_addresses JOIN rivals USING (vlan, address) JOIN suspects USING (vlan, address) ORDER BY time",
)
"""The query for rows of `ContestedAddress`."""
