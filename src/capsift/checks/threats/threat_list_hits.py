"""Reports traffic whose URL, host, address or TLS fingerprint is on a threat list.

A `Listing` is an entry of a list, and a `Sighting` is an occurrence of a value in the capture.
"""

from collections.abc import Iterator

from capsift.checks.evidence import lowest
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import Evidence, Finding, Grade
from capsift.checks.grouping import distinct, distinct_texts
from capsift.checks.network import display_filters
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.redaction.reply_types import DerivedText, OwnText
from capsift.wording import listed, quoted

from .context import ThreatContext
from .list_entries import ListEntry, host_in
from .list_matcher import Listing, ListMatcher
from .sightings import Sighting, sightings_in_exchanges, sightings_in_packets

THREAT_LIST = Kind("threat_list", Suspect("on a threat list", SuspectIn.NUMBERS, key="indicator"))

_MAX_HOSTS_PER_SIDE = 5
_MAX_PAIRS_IN_FILTER = 3


@check(THREAT_CHECKS, "threat_list", order=10, kinds=[THREAT_LIST])
def listed_traffic(context: ThreatContext) -> Iterator[Finding]:
    if not any(threat_list.entries for threat_list in context.lists):
        raise CannotCheck("no list has entries: pass lists or urlhaus=true, or set threat_lists")
    matcher = ListMatcher(context.lists)
    if context.has_packets:
        sightings = sightings_in_packets(context.source, context.packets, matcher.url_hosts)
    else:
        sightings = sightings_in_exchanges(context.source.store)
    for listing, matching in matcher.matches(sightings).items():
        contacts_first = sorted(matching, key=lambda sighting: sighting.is_contact, reverse=True)
        yield _listing_finding(listing, contacts_first)


def _listing_finding(listing: Listing, sightings: list[Sighting]) -> Finding:
    """Return the finding for the sightings that match one listing.

    The first sighting decides the wording and the grade.
    """
    severity, confidence = _grade(listing, sightings[0])
    summary = f"{_describe_sightings(listing.entry, sightings)} {_describe_listing(listing)}"
    evidence = _evidence(listing, sightings)
    hosts = _hosts(listing.entry, sightings)
    began = min((sighting.time for sighting in sightings if sighting.time is not None), default=None)
    return Finding("threat_list", severity, confidence, summary, evidence, hosts=hosts, time=began)


def _clients_with_first_verb(sightings: list[Sighting]) -> list[str]:
    """Return the clients of the sightings that have the first sighting's verb, such as "connected to"."""
    return distinct_texts(sighting.client for sighting in sightings if sighting.verb == sightings[0].verb)


def _servers(sightings: list[Sighting]) -> list[str]:
    return distinct_texts(sighting.server for sighting in sightings)


def _hosts(entry: ListEntry, sightings: list[Sighting]) -> list[str]:
    clients = _clients_with_first_verb(sightings)[:_MAX_HOSTS_PER_SIDE]
    servers = _servers(sightings)[:_MAX_HOSTS_PER_SIDE]
    return distinct_texts([*clients, *servers, _listed_host(entry, sightings[0])])


def _describe_sightings(entry: ListEntry, sightings: list[Sighting]) -> str:
    """Return a sentence such as `10.0.0.5 connected to "bad.test" (server 192.0.2.1).`"""
    first = sightings[0]
    clients = listed(_clients_with_first_verb(sightings)) or "The client"
    action = f"{clients} {first.verb} {_describe_value(entry, first)}"
    servers = _servers(sightings)
    if servers and servers != [first.value]:
        return f"{action} (server {listed(servers)})."
    return f"{action}."


def _value_without_query(entry: ListEntry) -> str:
    """Return the entry's value without a URL's query, which may hold one of the capture's secrets."""
    return entry.value.partition("?")[0]


def _describe_value(entry: ListEntry, sighting: Sighting) -> str:
    if entry.type == "fingerprint":
        return "a listed fingerprint"
    if entry.type in ("url", "host"):
        return quoted(_value_without_query(entry))
    return quoted(sighting.value)


def _describe_listing(listing: Listing) -> str:
    """Return a sentence that says what the list has."""
    what = _what_is_listed(listing)
    if listing.entry.label:
        what += f", as {quoted(listing.entry.label)}"
    return f"The list {listing.list_name}, {listing.list_age} old, has {what}."


def _what_is_listed(listing: Listing) -> str:
    """Return the words for the list's entry. Their "it" is the value that the sentence before has named."""
    if not listing.is_exact:
        return "other URLs of it"
    if listing.entry.type == "network":
        return listing.entry.value
    return "it"


def _listed_host(entry: ListEntry, sighting: Sighting) -> str:
    """Return the name or address that matched. A fingerprint has none."""
    if entry.type in ("url", "host"):
        return host_in(entry.value)
    if "address" in (sighting.type, entry.type):
        return sighting.value
    return ""


def _grade(listing: Listing, sighting: Sighting) -> Grade:
    # Only another URL on this host is listed. A host name may be shared with innocent sites; a bare address seldom is.
    if not listing.is_exact:
        return Grade("medium" if sighting.type == "address" else "low", "possible")
    if sighting.type == "url":
        return Grade("high", "confirmed")
    if sighting.is_contact:
        return Grade("high", "likely")
    # A handshake's fingerprint names a TLS library, which harmless programs share.
    if sighting.type == "fingerprint":
        return Grade("medium", "possible")
    return Grade("medium", "likely")


def _evidence(listing: Listing, sightings: list[Sighting]) -> Evidence:
    entry = listing.entry
    frames = []
    indexes = []
    for sighting in sightings:
        frames += sighting.frames
        indexes += sighting.indexes
    # An address can also match a listed network, or the host of a listed URL.
    indicator_type = "address" if sightings[0].type == "address" else entry.type
    indicator = _value_without_query(entry)
    if indicator_type != "url":
        # `DerivedText` is masked only for known secrets, so a fingerprint is not hidden for looking random.
        indicator = DerivedText(indicator)
    numbers = {"type": OwnText(indicator_type), "indicator": indicator, "list": listing.list_name}
    evidence = Evidence(indexes=lowest(indexes), frames=lowest(frames), numbers=numbers)
    if evidence.indexes:
        evidence.call = f"get_request(index={evidence.indexes[0]})"
    else:
        evidence.call = f"get_packet(frame={evidence.frames[0]})"
    if evidence.frames:
        evidence.filter = _display_filter(entry, sightings, evidence.frames)
    return evidence


def _display_filter(entry: ListEntry, sightings: list[Sighting], frames: list[int]) -> str:
    """Return a filter for the traffic and look-ups of a listed address or name, or else for the cited frames."""
    if entry.type in ("address", "network"):
        return _address_filter(entry.value)
    is_name = entry.type == "host" and sightings[0].type != "address"
    pairs = distinct((sighting.client, sighting.server) for sighting in sightings if sighting.server)
    if is_name and len(pairs) <= _MAX_PAIRS_IN_FILTER:
        return _name_filter(entry.value, pairs)
    return display_filters.among("frame.number", frames)


def _address_filter(address_or_network: str) -> str:
    # An address cannot hold a secret, so `OwnText` exempts these filters from masking.
    if ":" in address_or_network:
        return OwnText(f"ipv6.addr == {address_or_network} || dns.aaaa == {address_or_network}")
    return OwnText(f"ip.addr == {address_or_network} || dns.a == {address_or_network}")


def _name_filter(name: str, pairs: list[tuple[str, str]]) -> str:
    """Return a filter for a name's look-ups and traffic.

    Few packets hold the name, so its traffic is selected by `pairs`, each the addresses of a client and a server.
    """
    literal = display_filters.text(name)
    lookups = [f"lower(dns.qry.name) contains {literal}", f"lower(dns.cname) contains {literal}"]
    traffic = [f"({display_filters.between(client, server)})" for client, server in pairs]
    return display_filters.any_of(*lookups, *traffic)
