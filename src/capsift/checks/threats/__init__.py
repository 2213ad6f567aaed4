"""Signs of hostile activity. docs/threats.md gives each detector's thresholds and limits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from capsift.checks.findings import CannotCheck, CheckResults, Finding
from capsift.checks.network.context import NetworkContext
from capsift.errors import CapsiftError
from capsift.settings import Settings
from capsift.sources.pcap import PcapSource
from capsift.sources.source import Source

from . import (
    arp_spoofing,
    beacons,
    dns_tunnels,
    floods,
    icmp_tunnels,
    lists,
    logins,
    outbound,
    scans,
    sightings,
    urlhaus,
)
from .list_matcher import Matcher
from .lists import ThreatList

Check = Literal[
    "threat_list",
    "beacon",
    "dns_tunnel",
    "icmp_tunnel",
    "arp_spoofing",
    "port_scan",
    "host_sweep",
    "flood",
    "cleartext_login",
    "large_upload",
    "odd_port",
]


def detect(
    capture: Source, checks: Sequence[Check] = (), list_files: Sequence[str] = (), use_urlhaus: bool = False
) -> tuple[CheckResults, list[str]]:
    """The verdict of these checks or of all, and notes on the lists that were used."""
    chosen = [check for check in _CHECKS if check in checks or not checks]
    if (list_files or use_urlhaus) and "threat_list" not in chosen:
        chosen.append("threat_list")
    verdict, notes = CheckResults(), list[str]()
    # A list that the call names must be there. One from the settings must not stop the other checks.
    known = [lists.load(capture.settings, file) for file in list_files]
    if "threat_list" in chosen:
        known += _standing_lists(capture.settings, use_urlhaus, verdict, notes)
    capture.prepare()
    verdict.run({check: _CHECKS[check] for check in chosen}, _Subject(capture, known))
    return verdict, [*(each.note for each in known), *notes]


def _standing_lists(
    settings: Settings, use_urlhaus: bool, verdict: CheckResults, notes: list[str]
) -> Iterator[ThreatList]:
    inherited = sorted(Path.home().glob(".wireshark-mcp/fingerprints/*.json"))
    for file in [*map(Path, settings.threat_lists), *inherited]:
        try:
            yield lists.load(settings, file)
        except (CapsiftError, OSError) as error:
            verdict.not_checked[f"threat_list {file.name}"] = str(error)
    if use_urlhaus:
        try:
            recent, why_old = urlhaus.recent(settings)
            if why_old:
                notes.append(why_old)
            yield recent
        except CapsiftError as error:
            verdict.not_checked["urlhaus"] = str(error)


class _Subject:
    """A capture with its lists, and the checks that work on any source."""

    def __init__(self, capture: Source, known: list[ThreatList]) -> None:
        self.capture, self.known = capture, known

    @cached_property
    def packets(self) -> NetworkContext:
        if not isinstance(self.capture, PcapSource):
            raise CannotCheck("it needs packets, and the capture holds only HTTP requests")
        return NetworkContext(self.capture.packets.index)

    def beacon(self) -> Iterable[Finding]:
        if isinstance(self.capture, PcapSource):
            return beacons.beacons(self.packets)
        return beacons.in_exchanges(self.capture.store)

    def cleartext_login(self) -> Iterable[Finding]:
        if isinstance(self.capture, PcapSource):
            self.packets.need_ip()
            return logins.described(self.capture.cleartext_logins(), self.packets)
        return logins.in_exchanges(self.capture)

    def threat_list(self) -> Iterable[Finding]:
        if not any(each.entries for each in self.known):
            raise CannotCheck("no list has entries: pass lists or urlhaus=true, or set threat_lists")
        matcher = Matcher(self.known)
        if isinstance(self.capture, PcapSource):
            return matcher.findings(sightings.in_packets(self.capture, self.packets, matcher.url_hosts))
        return matcher.findings(sightings.in_exchanges(self.capture.store))


_CHECKS: dict[Check, Callable[[_Subject], Iterable[Finding]]] = {
    "threat_list": _Subject.threat_list,
    "beacon": _Subject.beacon,
    "dns_tunnel": lambda subject: dns_tunnels.tunnels(subject.packets),
    "icmp_tunnel": lambda subject: icmp_tunnels.tunnels(subject.packets),
    "arp_spoofing": lambda subject: arp_spoofing.spoofing(subject.packets),
    "port_scan": lambda subject: scans.port_scans(subject.packets),
    "host_sweep": lambda subject: scans.host_sweeps(subject.packets),
    "flood": lambda subject: floods.floods(subject.packets),
    "cleartext_login": _Subject.cleartext_login,
    "large_upload": lambda subject: outbound.large_uploads(subject.packets),
    "odd_port": lambda subject: outbound.odd_ports(subject.packets),
}
