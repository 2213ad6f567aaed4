"""ARP: who claims each address, conflicts first, and the requests that nobody answered."""

from .framework.protocol import PROTOCOLS, Protocol

_REQUEST = 1
_REPLY = 2

SUMMARY = Protocol(
    layers=("arp",),
    suggested_by=(),
    setup="CREATE TABLE arp AS FROM packets WHERE arp_opcode NOT NULL",
    facts=f"""
        SELECT count(*) FILTER (arp_opcode = {_REQUEST}) AS requests,
            count(*) FILTER (arp_opcode = {_REPLY}) AS replies,
            count(*) FILTER (arp_sender = arp_target) AS gratuitous FROM arp""",
    views={
        "addresses": """
            SELECT arp_sender AS address, vlan, each(arp_sender_mac) AS macs, len(macs) > 1 AS conflict,
                count(*) AS claims, min(frame) AS frame
            FROM arp WHERE arp_sender != '0.0.0.0' GROUP BY 1, 2 ORDER BY conflict DESC, frame""",
        "unanswered": f"""
            SELECT arp_target AS address, each(arp_sender) AS asked_by, count(*) AS requests, min(frame) AS frame
            FROM arp WHERE arp_opcode = {_REQUEST} AND arp_sender != arp_target
                AND arp_target NOT IN (SELECT arp_sender FROM arp WHERE arp_opcode = {_REPLY} AND arp_sender NOT NULL)
            GROUP BY 1 ORDER BY requests DESC, frame""",
    },
)
PROTOCOLS.add("arp", SUMMARY, order=40)
