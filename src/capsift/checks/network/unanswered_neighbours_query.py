"""The query that finds the ARP requests and IPv6 neighbour solicitations that got no answer.

An *asker* wants the link-layer address of an IP `address`. Any packet from that address soon after counts as an answer.
"""

from dataclasses import dataclass

from capsift.packets.index.query_steps import with_tables

from .context import MANY_HOSTS, EvidenceRow
from .dhcp_messages_table import OFFER

ARP_REQUEST = 1

_ANSWER_S = 1
# Replies go to the asker alone, so a capture elsewhere on the switch misses them. The sign that none came is that the
# asker repeats its request within this range of time. An even faster repeat is a copy of the same packet.
_MIN_REPEAT_S = 0.1
_MAX_REPEAT_S = 3.5
_MIN_REPEATS = 2
_TEST_BEFORE_OFFER_S = 5


@dataclass(frozen=True, kw_only=True)
class Unanswered(EvidenceRow):
    """The requests for one address or, in a sweep, those of one host for many addresses."""

    is_sweep: bool
    askers: list[str]
    asker_count: int
    addresses: list[str]
    address_count: int
    count: int
    span_s: float
    was_heard_later: bool
    is_overheard: bool
    """The capture is of other hosts' traffic, and has only the askers' broadcasts."""

    @property
    def is_ipv6(self) -> bool:
        return ":" in self.addresses[0]


# IPv6's neighbour solicitations, which ask for an address, and its advertisements, which claim one.
_DISCOVERY = """
SELECT frame, time, src,
    "icmpv6.nd.ns.target_address"[1] AS asked,
    "icmpv6.nd.na.target_address"[1] AS claimed
FROM details JOIN packets USING (frame) WHERE asked NOT NULL OR claimed NOT NULL
"""

# ARP requests and solicitations, in one form.
_ALL_REQUESTS = f"""
SELECT frame, time, arp_sender AS asker, arp_target AS address FROM packets WHERE arp_opcode = {ARP_REQUEST}
UNION ALL
SELECT frame, time, src AS asker, asked AS address FROM discovery WHERE asked NOT NULL
"""

_OFFERS = f"SELECT address, time FROM dhcp_messages WHERE kind = {OFFER}"

# The requests that hope for an answer.
_REQUESTS = f"""
FROM all_requests AS request
-- A DHCP server tests whether an address is free before it offers it.
ANTI JOIN offers AS offer
    ON offer.address = request.address AND offer.time - request.time BETWEEN 0 AND {_TEST_BEFORE_OFFER_S}
-- A host announces its own address, or tests whether it is free.
WHERE asker NOT IN (address, '0.0.0.0', '::') AND NOT starts_with(address, '169.254.')
"""

# Each time at which an address was seen to be in use.
_SIGNS_OF_LIFE = """
SELECT arp_sender AS address, time FROM packets WHERE arp_opcode NOT NULL
UNION ALL SELECT claimed, time FROM discovery WHERE claimed NOT NULL
UNION ALL SELECT src, time FROM packets WHERE ip_version NOT NULL AND src IN (SELECT address FROM requests)
"""

# The requests that no sign of life followed soon.
# ASOF picks the next sign: of those at 1 s, 5 s and 9 s, a request at 2 s gets that at 5 s.
_UNANSWERED_REQUESTS = f"""
SELECT request.*,
    sign.time NOT NULL AS was_heard_later
FROM requests AS request ASOF LEFT JOIN signs_of_life AS sign
    ON request.address = sign.address AND request.time <= sign.time
WHERE sign.time IS NULL OR sign.time - request.time > {_ANSWER_S}
"""

# Each of them, with whether it repeats the one before.
_WITH_REPEATS = f"""
SELECT *,
    time - lag(time) OVER (PARTITION BY asker, address ORDER BY frame) AS since_previous_s,
    since_previous_s BETWEEN {_MIN_REPEAT_S} AND {_MAX_REPEAT_S} AS is_repeat
FROM unanswered_requests
"""

# The requests for those addresses that their asker repeated often enough.
_FAILED = f"FROM with_repeats QUALIFY count(*) FILTER (is_repeat) OVER (PARTITION BY asker, address) >= {_MIN_REPEATS}"

# Each of them, with whether its asker fails for so many addresses that it is sweeping the network.
_CLASSIFIED = f"SELECT *, count(DISTINCT address) OVER (PARTITION BY asker) > {MANY_HOSTS} AS is_sweep FROM failed"

# The hosts whose unicast traffic is in the capture, so that a reply to them would be too.
_TALKERS = "SELECT DISTINCT src FROM packets WHERE ip_version NOT NULL AND NOT is_multicast_or_broadcast(dst)"

# One row for each sweeping asker, and one for each address that the others asked for.
_TOTALS = """
SELECT is_sweep,
    lowest_distinct(asker) AS askers,
    count(DISTINCT asker) AS asker_count,
    lowest_distinct(address) AS addresses,
    count(DISTINCT address) AS address_count,
    count(*) AS count,
    max(time) - min(time) AS span_s,
    bool_and(was_heard_later) AS was_heard_later,
    -- The capture has unicast traffic, but none from these askers.
    EXISTS (FROM talkers) AND NOT bool_or(asker IN (FROM talkers)) AS is_overheard,
    earliest(frame) AS frames,
    min(time) AS time
FROM classified GROUP BY is_sweep, if(is_sweep, asker, address)
ORDER BY count DESC, time
"""

UNANSWERED = with_tables(
    discovery=_DISCOVERY,
    all_requests=_ALL_REQUESTS,
    offers=_OFFERS,
    requests=_REQUESTS,
    signs_of_life=_SIGNS_OF_LIFE,
    unanswered_requests=_UNANSWERED_REQUESTS,
    with_repeats=_WITH_REPEATS,
    failed=_FAILED,
    classified=_CLASSIFIED,
    talkers=_TALKERS,
    select=_TOTALS,
)
"""The query for rows of `Unanswered`. It reads the table `dhcp_messages`."""
