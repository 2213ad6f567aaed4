"""DHCP clients that kept asking for an address, and got no offer or only refusals."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import listed

from .context import EvidenceRow, NetworkContext
from .dhcp_messages_table import ACK, DISCOVER, NAK, OFFER, REQUEST, create_dhcp_messages

_MIN_TRIES = 3
_MIN_SPAN_S = 5
"""A server may take 3 s to test that an address is free, before it offers it."""

# A *search* is a client's run of discoveries, up to a sign that it got an offer: the offer itself, a request or an ACK.
# An offer may go to its client alone, and so be missing from the capture. The request that follows it is broadcast.
# Each message gets the number of its search, which counts the client's signs so far:
#     kind    DISCOVER  DISCOVER  REQUEST  DISCOVER
#     search  0         0         1        1
_NUMBERED = f"""
SELECT *,
    count_if(kind IN ({OFFER}, {REQUEST}, {ACK})) OVER (PARTITION BY mac ORDER BY frame) AS search
FROM dhcp_messages
"""

# The searches that went on for too long.
_LONG_SEARCHES = f"""
SELECT mac,
    min(time) AS began,
    max(time) AS ended,
    list(frame) AS search_frames
FROM numbered WHERE kind = {DISCOVER}
GROUP BY mac, search HAVING count(*) >= {_MIN_TRIES} AND ended - began >= {_MIN_SPAN_S}
"""

# The messages in which a server gives a client an address.
_GRANTS = f"FROM dhcp_messages WHERE kind IN ({OFFER}, {ACK})"

# The requests that prove a grant, even if the capture lacks it: they name a server or come from a leased address.
# In any other, `server` is 0.0.0.0, and the client merely asks for its old address.
_ACCEPTANCES = f"FROM dhcp_messages WHERE kind = {REQUEST} AND server != '0.0.0.0'"

# All the messages that show that their client was served.
_SERVED = "FROM grants UNION ALL FROM acceptances"

# Those that also show by which server.
_SERVED_BY = f"FROM served WHERE kind != {REQUEST} OR names_server"

# When each client was last served.
_LAST_SERVED = "SELECT mac, max(time) AS last_served_at FROM served GROUP BY mac"

# Each long search, with whether its client was served afterwards, and a server that served other clients, or NULL.
_JUDGED = """
SELECT *,
    coalesce(last_served_at >= ended, false) AS was_served_later,
    (SELECT min(server) FROM served_by WHERE served_by.mac != long_searches.mac) AS server_of_others
FROM long_searches LEFT JOIN last_served USING (mac)
"""

# Each discovery of those searches.
_DISCOVERIES = "SELECT *, unnest(search_frames) AS frame FROM judged"

# The discoveries, summed up over the clients that fared alike.
_DISCOVERIES_BY_FATE = """
SELECT was_served_later,
    server_of_others AS server,
    lowest_distinct(mac) AS macs,
    count(DISTINCT mac) AS mac_count,
    count(*) AS count,
    max(ended - began) AS span_s,
    earliest(frame) AS frames,
    min(began) AS time
FROM discoveries GROUP BY was_served_later, server_of_others ORDER BY time
"""

_WITHOUT_OFFER = with_tables(
    numbered=_NUMBERED,
    long_searches=_LONG_SEARCHES,
    grants=_GRANTS,
    acceptances=_ACCEPTANCES,
    served=_SERVED,
    served_by=_SERVED_BY,
    last_served=_LAST_SERVED,
    judged=_JUDGED,
    discoveries=_DISCOVERIES,
    select=_DISCOVERIES_BY_FATE,
)

# The refusals after which their client got no lease.
_FINAL_REFUSALS = f"""
FROM dhcp_messages refusal
WHERE kind = {NAK} AND NOT EXISTS (
    FROM dhcp_messages lease WHERE lease.kind = {ACK} AND lease.mac = refusal.mac AND lease.frame > refusal.frame
)
"""

# One refusal is routine: a client that comes from another network first asks for its old address.
_REPEATED_REFUSALS = f"FROM final_refusals QUALIFY count(*) OVER (PARTITION BY mac, server) >= {_MIN_TRIES}"

_REFUSALS_BY_SERVER = """
SELECT server,
    lowest_distinct(mac) AS macs,
    count(DISTINCT mac) AS mac_count,
    count(*) AS count,
    earliest(frame) AS frames,
    min(time) AS time
FROM repeated_refusals GROUP BY server ORDER BY time
"""

_REFUSED = with_tables(final_refusals=_FINAL_REFUSALS, repeated_refusals=_REPEATED_REFUSALS, select=_REFUSALS_BY_SERVER)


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
    evidence = frames_as_evidence(row.frames, f"dhcp.option.dhcp == {DISCOVER}", count=row.count, span_s=row.span_s)
    return Finding("no_response", severity, "likely", summary, evidence, hosts=hosts, time=row.time)


def _refusal_finding(packets: NetworkContext, row: _Refused) -> Finding:
    summary = (
        f"{packets.describe(row.server)} refused {row.count} DHCP requests of {listed(row.macs, row.mac_count)} "
        "with a NAK, and no lease followed."
    )
    evidence = frames_as_evidence(row.frames, f"dhcp.option.dhcp == {NAK}", count=row.count)
    hosts = [*row.macs, row.server]
    return Finding("protocol_error", "medium", "confirmed", summary, evidence, hosts=hosts, time=row.time)
