"""Addresses on the local network for which ARP or IPv6 neighbour discovery got no answer."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct_texts
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import listed

from . import display_filters
from .context import MANY_HOSTS, EvidenceRow, NetworkContext
from .dhcp_leases import OFFER, create_dhcp_messages

_ANSWER_S = 1
# Replies go to the asker alone, so a capture elsewhere on the switch misses them. The sign that none came is that the
# asker repeats its request within this range of time. An even faster repeat is a copy of the same packet.
_MIN_REPEAT_S = 0.1
_MAX_REPEAT_S = 3.5
_MIN_REPEATS = 2
_TEST_BEFORE_OFFER_S = 5

_UNANSWERED = f"""
-- IPv6's neighbour solicitations, which ask for an address, and its advertisements, which claim one.
WITH discovery AS (
    SELECT frame, time, src, "icmpv6.nd.ns.target_address"[1] AS asked, "icmpv6.nd.na.target_address"[1] AS claimed
    FROM details JOIN packets USING (frame) WHERE asked NOT NULL OR claimed NOT NULL
),
-- ARP requests and solicitations, in one form.
requests AS (
    FROM (
        SELECT frame, time, arp_sender AS asker, arp_target AS address FROM packets WHERE arp_opcode = 1
        UNION ALL SELECT frame, time, src, asked FROM discovery WHERE asked NOT NULL
    ) asking
    -- A host that announces its address, or tests whether it is free, hopes for no answer.
    WHERE asker NOT IN (address, '0.0.0.0', '::') AND NOT starts_with(address, '169.254.')
        -- So does a DHCP server that is about to offer the address.
        AND NOT EXISTS (FROM dhcp_messages offer WHERE kind = {OFFER} AND offer.address = asking.address
            AND offer.time - asking.time BETWEEN 0 AND {_TEST_BEFORE_OFFER_S})
),
-- Each time at which an address was seen to be in use.
signs_of_life AS (
    SELECT arp_sender AS address, time FROM packets WHERE arp_opcode NOT NULL
    UNION ALL SELECT claimed, time FROM discovery WHERE claimed NOT NULL
    UNION ALL SELECT src, time FROM packets WHERE ip_version NOT NULL AND src IN (SELECT address FROM requests)
),
-- The requests that no sign of life followed soon.
unanswered AS (
    SELECT r.*, s.time NOT NULL AS was_heard_later,
        r.time - lag(r.time) OVER (PARTITION BY asker, r.address ORDER BY frame)
            BETWEEN {_MIN_REPEAT_S} AND {_MAX_REPEAT_S} AS is_repeat
    FROM requests r ASOF LEFT JOIN signs_of_life s ON r.address = s.address AND r.time <= s.time
    WHERE s.time IS NULL OR s.time - r.time > {_ANSWER_S}
),
-- Those of them that were repeated often enough.
failed AS (
    FROM unanswered QUALIFY count(*) FILTER (is_repeat) OVER (PARTITION BY asker, address) >= {_MIN_REPEATS}
),
-- An asker that fails for many addresses is sweeping the network.
classified AS (
    SELECT *, count(DISTINCT address) OVER (PARTITION BY asker) > {MANY_HOSTS} AS is_sweep FROM failed
),
-- The hosts whose unicast traffic is in the capture, so that a reply to them would be too.
talkers AS (
    SELECT DISTINCT src FROM packets WHERE ip_version NOT NULL AND NOT is_multicast_or_broadcast(dst)
)
-- One row for each sweeping asker, and one for each address that the others asked for.
SELECT is_sweep, lowest_distinct(asker) AS askers, count(DISTINCT asker) AS asker_count,
    lowest_distinct(address) AS addresses, count(DISTINCT address) AS address_count, count(*) AS count,
    max(time) - min(time) AS span_s, bool_and(was_heard_later) AS was_heard_later,
    -- The capture has unicast traffic, but none from these askers.
    EXISTS (FROM talkers) AND NOT bool_or(asker IN (FROM talkers)) AS is_overheard,
    earliest(frame) AS frames, min(time) AS time
FROM classified GROUP BY is_sweep, if(is_sweep, asker, address) ORDER BY count DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Unanswered(EvidenceRow):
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


@check(NETWORK_CHECKS, "unanswered_arp", order=95, kinds=["unreachable"])
def unanswered_neighbours(packets: NetworkContext) -> Iterator[Finding]:
    create_dhcp_messages(packets)
    for row in packets.select(_Unanswered, _UNANSWERED):
        is_ipv6 = ":" in row.addresses[0]
        requests = "neighbour solicitations" if is_ipv6 else "ARP requests"
        askers = listed([packets.describe(asker) for asker in row.askers], row.asker_count)
        addresses = listed([packets.describe(address) for address in row.addresses], row.address_count)
        summary = f"{row.count} {requests} by {askers} for {addresses} got no answer in {row.span_s:.1f} s. "
        severity, explanation = _judge(row)
        display_filter = display_filters.any_of("arp.opcode == 1", "icmpv6.type == 135")
        if not row.is_sweep:
            field = "icmpv6.nd.ns.target_address" if is_ipv6 else "arp.dst.proto_ipv4"
            display_filter = f"{field} == {row.addresses[0]}"
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count, span_s=row.span_s)
        hosts = distinct_texts([*row.askers, *row.addresses])
        yield Finding("unreachable", severity, "likely", summary + explanation, evidence, hosts=hosts, time=row.time)


def _judge(row: _Unanswered) -> tuple[Severity, str]:
    """Return the finding's severity, and a sentence on the likely cause."""
    if row.is_overheard:
        return "info", "The capture has only the asker's broadcasts, so it would miss an answer too."
    if row.is_sweep:
        return "low", "So many addresses suggest a sweep; see detect_threats."
    if row.was_heard_later:
        return "low", "The host was heard later."
    return "medium", "The host is down, or the address is wrong or on another network."
