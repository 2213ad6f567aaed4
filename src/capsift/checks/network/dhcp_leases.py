"""DHCP clients that kept asking for an address, and got no offer or only refusals."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import listed

from .context import EvidenceRow, NetworkContext

# The types of message.
_DISCOVER, OFFER, _REQUEST, _ACK, _NAK = 1, 2, 3, 5, 6
_MIN_TRIES = 3
_MIN_SPAN_S = 5
"""A server may take 3 s to test that an address is free, before it offers it."""

_MESSAGES = """
SELECT frame, time, "dhcp.hw.mac_addr"[1] AS mac, try_cast("dhcp.option.dhcp"[1] AS INTEGER) AS kind,
    coalesce("dhcp.option.dhcp_server_id"[1], src) AS server, "dhcp.ip.your"[1] AS address
FROM details JOIN packets USING (frame) WHERE "dhcp.hw.mac_addr" NOT NULL AND transport = 'udp'
"""

# A search is a client's run of discoveries, up to a sign that it got an offer: the offer itself, a request or an ACK.
# An offer may go to its client alone, and so be missing from the capture. The request that follows it is broadcast.
_WITHOUT_OFFER = f"""
WITH numbered AS (
    -- `search` counts the client's signs of an offer so far, so the discoveries of one search share it.
    SELECT *, count_if(kind IN ({OFFER}, {_REQUEST}, {_ACK})) OVER (PARTITION BY mac ORDER BY frame) AS search
    FROM dhcp_messages
), searches AS (
    SELECT mac, search, count(*) AS tries, min(time) AS began, max(time) AS ended, list(frame) AS search_frames
    FROM numbered WHERE kind = {_DISCOVER} GROUP BY ALL HAVING tries >= {_MIN_TRIES} AND ended - began >= {_MIN_SPAN_S}
), judged AS (
    SELECT *,
        EXISTS (FROM dhcp_messages m WHERE m.mac = s.mac AND kind IN ({OFFER}, {_ACK}) AND m.time >= ended)
            AS was_served_later,
        (SELECT min(server) FROM dhcp_messages m WHERE m.mac != s.mac AND kind IN ({OFFER}, {_ACK})) AS server
    FROM searches s
), discoveries AS (
    SELECT *, unnest(search_frames) AS frame FROM judged
)
SELECT was_served_later, server, lowest_distinct(mac) AS macs, count(DISTINCT mac) AS mac_count, count(*) AS count,
    max(ended - began) AS span_s, earliest(frame) AS frames, min(began) AS time
FROM discoveries GROUP BY ALL ORDER BY time
"""

# One refusal is routine: a client that comes from another network first asks for its old address.
_REFUSED = f"""
WITH refusals AS (
    FROM dhcp_messages n WHERE kind = {_NAK}
        AND NOT EXISTS (FROM dhcp_messages a WHERE a.mac = n.mac AND a.kind = {_ACK} AND a.frame > n.frame)
    QUALIFY count(*) OVER (PARTITION BY mac, server) >= {_MIN_TRIES}
)
SELECT server, lowest_distinct(mac) AS macs, count(DISTINCT mac) AS mac_count, count(*) AS count,
    earliest(frame) AS frames, min(time) AS time
FROM refusals GROUP BY ALL ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _Clients(EvidenceRow):
    macs: list[str]
    mac_count: int
    count: int
    """The discoveries, or the refusals, of all these clients."""


@dataclass(frozen=True, kw_only=True)
class _WithoutOffer(_Clients):
    span_s: float
    """The longest search."""
    was_served_later: bool
    server: str | None
    """A server that answered other clients."""


@dataclass(frozen=True, kw_only=True)
class _Refused(_Clients):
    server: str


def create_dhcp_messages(packets: NetworkContext) -> None:
    """Create the table `dhcp_messages`: each one's `kind`, the client's `mac`, the `server` and the given `address`."""
    packets.create_table("dhcp_messages", _MESSAGES)


@check(NETWORK_CHECKS, "dhcp", order=94, kinds=["no_response", "protocol_error"])
def failed_leases(packets: NetworkContext) -> Iterator[Finding]:
    create_dhcp_messages(packets)
    for clients in packets.select(_WithoutOffer, _WITHOUT_OFFER):
        yield _no_offer_finding(packets, clients)
    for refused in packets.select(_Refused, _REFUSED):
        yield _refusal_finding(packets, refused)


def _no_offer_finding(packets: NetworkContext, row: _WithoutOffer) -> Finding:
    summary = (
        f"{listed(row.macs, row.mac_count)} asked for an address by DHCP {row.count} times, "
        f"for up to {row.span_s:.1f} s, and got no offer. "
    )
    hosts = list(row.macs)
    if row.was_served_later:
        summary += "A server answered later."
    elif row.server:
        hosts.append(row.server)
        summary += (
            f"{packets.describe(row.server)} answered other clients, so it may have no address left, "
            "serve only clients that it knows, or have stopped."
        )
    else:
        summary += "No server is seen to answer: there is none on this network, or it is down or has no address left."
    severity: Severity = "low" if row.was_served_later else "medium"
    evidence = frames_as_evidence(row.frames, f"dhcp.option.dhcp == {_DISCOVER}", count=row.count, span_s=row.span_s)
    return Finding("no_response", severity, "likely", summary, evidence, hosts=hosts, time=row.time)


def _refusal_finding(packets: NetworkContext, row: _Refused) -> Finding:
    summary = (
        f"{packets.describe(row.server)} refused {row.count} DHCP requests of {listed(row.macs, row.mac_count)} "
        "with a NAK, and no lease followed."
    )
    evidence = frames_as_evidence(row.frames, f"dhcp.option.dhcp == {_NAK}", count=row.count)
    hosts = [*row.macs, row.server]
    return Finding("protocol_error", "medium", "confirmed", summary, evidence, hosts=hosts, time=row.time)
