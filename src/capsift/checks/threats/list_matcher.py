"""Matches threat lists against sightings: the URLs, hosts, addresses and fingerprints seen in a capture."""

import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from .list_entries import ListEntry, host_in
from .list_reader import ThreatList
from .sightings import Sighting


class Listing(NamedTuple):
    """An entry, with the list that it is on."""

    entry: ListEntry
    list_name: str
    list_age: str
    is_exact: bool = True
    """False for a host that is not listed itself, but has a listed URL."""


class ListMatcher:
    def __init__(self, threat_lists: Iterable[ThreatList]) -> None:
        """Index the lists. An entry that is on several is attributed to the first."""
        self.url_hosts: dict[str, Listing] = {}
        """The hosts of the listed URLs."""
        self._by_value: dict[str, Listing] = {}
        self._prefix_lengths: dict[int, set[int]] = {4: set(), 6: set()}
        """The prefix lengths of the listed networks, by IP version."""
        for threat_list in threat_lists:
            age = threat_list.age
            for entry in threat_list.entries:
                self._add(Listing(entry, threat_list.name, age))

    def _add(self, listing: Listing) -> None:
        entry = listing.entry
        self._by_value.setdefault(entry.value, listing)
        if entry.type == "url":
            host = ListEntry("host", host_in(entry.value), entry.label)
            self.url_hosts.setdefault(host.value, Listing(host, listing.list_name, listing.list_age, is_exact=False))
        elif entry.type == "network":
            ip_version = 6 if ":" in entry.value else 4
            prefix_length = int(entry.value.rpartition("/")[2])
            self._prefix_lengths[ip_version].add(prefix_length)

    def matches(self, sightings: Iterable[Sighting]) -> dict[Listing, list[Sighting]]:
        """Return the sightings that match each listing."""
        matching: dict[Listing, list[Sighting]] = defaultdict(list)
        for sighting in sightings:
            listing = self._listing_for(sighting)
            if listing:
                matching[listing].append(sighting)
        return _without_hosts_of_requested_urls(matching)

    def _listing_for(self, sighting: Sighting) -> Listing | None:
        for value in self._covering_values(sighting):
            if value in self._by_value:
                return self._by_value[value]
        return self.url_hosts.get(sighting.value)

    def _covering_values(self, sighting: Sighting) -> Iterator[str]:
        """Yield the list values that would match the sighting, the most specific first."""
        value = sighting.value
        yield value
        if sighting.type == "url":
            yield value.partition("?")[0]  # the URL without its query
        elif sighting.type == "host":
            yield from _parent_domains(value)
        elif sighting.type == "address":
            yield from self._networks_around(value)

    def _networks_around(self, address: str) -> Iterator[str]:
        """Yield the address's network for each prefix length that the lists use, the smallest network first."""
        if not any(self._prefix_lengths.values()):
            return
        try:
            parsed = ipaddress.ip_address(address)
            for length in sorted(self._prefix_lengths[parsed.version], reverse=True):
                yield str(ipaddress.ip_network((parsed, length), strict=False))
        except ValueError:
            return


def _without_hosts_of_requested_urls(matching: dict[Listing, list[Sighting]]) -> dict[Listing, list[Sighting]]:
    """Leave out the inexact matches on each host for which a requested URL has matched too.

    If `bad.test/a.exe` is listed and was requested, the weaker match on its host `bad.test` adds nothing.
    """
    matched = chain.from_iterable(matching.values())
    requested_hosts = {host_in(sighting.value) for sighting in matched if sighting.type == "url"}
    return {
        listing: sightings
        for listing, sightings in matching.items()
        if listing.is_exact or listing.entry.value not in requested_hosts
    }


def _parent_domains(host: str) -> Iterator[str]:
    while "." in host:
        host = host.partition(".")[2]
        yield host
