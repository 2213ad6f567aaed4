"""Compares what a capture holds with threat lists."""

import ipaddress
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from capsift.checks.findings import MOST_EVIDENCE, Confidence, Evidence, Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.kinds import Kind, Suspect, SuspectIn
from capsift.checks.network import filters
from capsift.checks.registry import THREAT_CHECKS, CannotCheck, check
from capsift.model import Url
from capsift.redaction.marks import OwnText
from capsift.wording import listed, quoted

from .context import ThreatContext
from .lists import Entry, ThreatList
from .sightings import Sighting, in_exchanges, in_packets

_CONTACT = ("connected to", "requested", "got a certificate with")


class Listing(NamedTuple):
    entry: Entry
    source: str
    age: str
    is_exact: bool = True
    """False for a host that is known only from a listed URL on it."""


class Matcher:
    def __init__(self, lists: Iterable[ThreatList]) -> None:
        self._listed: dict[str, Listing] = {}
        self.url_hosts: dict[str, Listing] = {}
        self._prefixes: set[tuple[int, int]] = set()
        for source in lists:
            age = source.age
            for entry in source.entries:
                self._listed.setdefault(entry.value, Listing(entry, source.name, age))
                if entry.type == "url":
                    host = Url.parse(f"http://{entry.value}").host
                    self.url_hosts.setdefault(host, Listing(Entry("host", host, entry.label), source.name, age, False))
                elif entry.type == "network":
                    self._prefixes.add((6 if ":" in entry.value else 4, int(entry.value.rpartition("/")[2])))

    def _keys(self, sighting: Sighting) -> Iterator[str]:
        """What a list may call it, the most particular first."""
        value = sighting.value
        yield value
        if sighting.type == "url":
            yield value.partition("?")[0]
        elif sighting.type == "host" and not value[-1:].isdigit():
            yield from (value[at + 1 :] for at, char in enumerate(value) if char == ".")
        elif sighting.type == "address" and self._prefixes:
            with suppress(ValueError):
                address = ipaddress.ip_address(value)
                lengths = sorted((bits for version, bits in self._prefixes if version == address.version), reverse=True)
                yield from (str(ipaddress.ip_network((address, bits), strict=False)) for bits in lengths)

    def _listing(self, sighting: Sighting) -> Listing | None:
        exact = next((self._listed[key] for key in self._keys(sighting) if key in self._listed), None)
        return exact or self.url_hosts.get(sighting.value)

    def findings(self, sightings: Iterable[Sighting]) -> Iterator[Finding]:
        matches = [(listing, sighting) for sighting in sightings if (listing := self._listing(sighting))]
        requested = {Url.parse(f"http://{seen.value}").host for _, seen in matches if seen.type == "url"}
        for listing, group in grouped(matches, lambda match: match[0]).items():
            if listing.is_exact or listing.entry.value not in requested:
                yield _described(listing, sorted((seen for _, seen in group), key=lambda s: s.how not in _CONTACT))


def _grade(listing: Listing, seen: Sighting) -> tuple[Severity, Confidence]:
    if not listing.is_exact:
        return "medium" if seen.type == "address" else "low", "possible"
    # A handshake's fingerprint names a TLS library, which harmless programs share.
    if seen.type == "fingerprint" and seen.how not in _CONTACT:
        return "medium", "possible"
    if seen.type == "url":
        return "high", "confirmed"
    return "high" if seen.how in _CONTACT else "medium", "likely"


def _described(listing: Listing, seen: list[Sighting]) -> Finding:
    first, entry = seen[0], listing.entry
    clients = list(dict.fromkeys(each.client for each in seen if each.client and each.how == first.how))
    servers = list(dict.fromkeys(each.server for each in seen if each.server))
    # A query may hold a secret of the capture's, and these are not known without reading its exchanges.
    indicator = entry.value.partition("?")[0]
    what = (
        "a listed fingerprint"
        if entry.type == "fingerprint"
        else quoted(indicator if entry.type in ("url", "host") else first.value)
    )
    at = f" (server {listed(servers)})" if servers and servers != [first.value] else ""
    label = f", as {quoted(entry.label)}" if entry.label else ""
    verb = "has" if listing.is_exact else "has other URLs of"
    summary = (
        f"{listed(clients) or 'The client'} {first.how} {what}{at}. The list {listing.source}, {listing.age} old, "
        f"{verb} {indicator if entry.type == 'network' else 'it'}{label}."
    )
    frames = sorted({frame for each in seen for frame in each.frames})[:MOST_EVIDENCE]
    indexes = sorted({index for each in seen for index in each.indexes})[:MOST_EVIDENCE]
    kind = "address" if first.type == "address" else entry.type
    evidence = Evidence(
        indexes,
        frames,
        f"get_request(index={indexes[0]})" if indexes else f"get_packet(frame={frames[0]})",
        _filter(entry, seen, frames) if frames else "",
        {"type": kind, "indicator": indicator if kind == "url" else OwnText(indicator), "list": listing.source},
    )
    if entry.type in ("url", "host"):
        name = Url.parse(f"http://{entry.value}").host
    else:
        name = first.value if kind == "address" else ""
    hosts = list(dict.fromkeys(filter(None, [*clients[:5], *servers[:5], name])))
    time = min((each.time for each in seen if each.time is not None), default=None)
    return Finding("threat_list", *_grade(listing, first), summary, evidence, "", hosts, time)


def _filter(entry: Entry, seen: list[Sighting], frames: list[int]) -> str:
    if entry.type in ("address", "network"):
        family, record = ("ipv6", "aaaa") if ":" in entry.value else ("ip", "a")
        return OwnText(f"{family}.addr == {entry.value} || dns.{record} == {entry.value}")
    pairs = list(dict.fromkeys((each.client, each.server) for each in seen if each.server))
    if entry.type != "host" or len(pairs) > 3 or seen[0].type == "address":
        return filters.among("frame.number", frames)
    named = (f"lower({name}) contains {filters.text(entry.value)}" for name in ("dns.qry.name", "dns.cname"))
    return filters.any_of(*named, *(f"({filters.between(*pair)})" for pair in pairs))


@check(
    THREAT_CHECKS,
    "threat_list",
    order=10,
    kinds=[Kind("threat_list", Suspect("on a threat list", SuspectIn.NUMBERS, key="indicator"))],
)
def listed_traffic(context: ThreatContext) -> Iterator[Finding]:
    if not any(each.entries for each in context.lists):
        raise CannotCheck("no list has entries: pass lists or urlhaus=true, or set threat_lists")
    matcher = Matcher(context.lists)
    if context.has_packets:
        return matcher.findings(in_packets(context.source, context.packets, matcher.url_hosts))
    return matcher.findings(in_exchanges(context.source.store))
