"""ARP: who claims each address, conflicts first, and the requests that nobody answered."""

from .framework.protocol import PROTOCOLS, Protocol

_REQUEST = 1
_REPLY = 2

_TOTALS = f"""
SELECT count(*) FILTER (arp_opcode = {_REQUEST}) AS requests,
    count(*) FILTER (arp_opcode = {_REPLY}) AS replies,
    count(*) FILTER (arp_sender = arp_target) AS gratuitous
FROM arp
"""

# Each address in each VLAN, with the MAC addresses that claimed it. `each` lists a group's distinct values.
# The sender 0.0.0.0 is a host that has no address yet, and claims none.
_ADDRESSES = """
SELECT arp_sender AS address,
    vlan,
    each(arp_sender_mac) AS macs,
    len(macs) > 1 AS conflict,
    count(*) AS claims,
    min(frame) AS frame
FROM arp WHERE arp_sender != '0.0.0.0'
GROUP BY address, vlan ORDER BY conflict DESC, frame
"""

# Each address that was asked for, and that never replied.
_UNANSWERED = f"""
WITH replies AS (FROM arp WHERE arp_opcode = {_REPLY})
SELECT arp_target AS address,
    each(arp_sender) AS asked_by,
    count(*) AS requests,
    min(frame) AS frame
FROM arp ANTI JOIN replies ON replies.arp_sender = arp.arp_target
WHERE arp_opcode = {_REQUEST} AND arp_sender != arp_target
GROUP BY address ORDER BY requests DESC, frame
"""

SUMMARY = Protocol(
    layers=("arp",),
    suggested_by=(),
    setup="CREATE TABLE arp AS FROM packets WHERE arp_opcode NOT NULL",
    facts=_TOTALS,
    views={"addresses": _ADDRESSES, "unanswered": _UNANSWERED},
)
PROTOCOLS.add("arp", SUMMARY, order=40)
