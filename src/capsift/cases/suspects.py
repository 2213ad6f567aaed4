"""Picks the suspects of a finding: the hosts or values that it shows to be hostile, such as a port scanner.

Each kind of finding declares where its suspect is named. See `checks.finding_kinds.Suspect`.
"""

from ipaddress import ip_network

from capsift.checks.finding_kinds import Suspect, SuspectIn
from capsift.checks.findings import Finding
from capsift.checks.registry import kind_named

from .indicator_sightings import parse_address


def involves_all_traffic(finding: Finding) -> bool:
    """Return whether the finding's timeline should cover all traffic between its hosts, not only what it cites."""
    return _suspect(finding) is not None and not kind_named(finding.kind).is_about_file


def suspect_roles(finding: Finding, server_identifiers: dict[str, str]) -> dict[str, str]:
    """Map each suspect value to its role, such as "beacon destination". These values become indicators.

    `server_identifiers` maps the server's names, URLs and hashes to how they relate to it, such as "its name".
    """
    suspect = _suspect(finding)
    if suspect is None:
        return {}
    if suspect.place is SuspectIn.FIRST_HOST:
        return dict.fromkeys(finding.hosts[:1], suspect.role)
    if suspect.place is SuspectIn.NUMBERS:
        return dict.fromkeys(_values_in_evidence(finding, suspect.key), suspect.role)
    roles = dict.fromkeys(_other_hosts(finding), suspect.role)
    for value, relation in server_identifiers.items():
        roles[value] = f"{suspect.role}, {relation}"
    return roles


def _suspect(finding: Finding) -> Suspect | None:
    """Return the suspect that the finding's kind names. A finding below medium severity has none."""
    if finding.severity not in ("medium", "high"):
        return None
    return kind_named(finding.kind).suspect


def _other_hosts(finding: Finding) -> list[str]:
    """Return the peers of the host that acted, which is normally the first of `finding.hosts`.

    A finding that cites only requests, as in a HAR, does not list the client, so all of its hosts are peers.
    """
    cites_only_requests = finding.evidence.indexes and not finding.evidence.frames
    return finding.hosts if cites_only_requests else finding.peers


def _values_in_evidence(finding: Finding, key: str) -> list[str]:
    """Return the value under `key` in the evidence or, if that is a CIDR range, the finding's hosts within it.

    A hit on a threat list may name a range. Its evidence is then like `{"type": "address", "indicator": "10.0.0.0/8"}`.
    """
    numbers = finding.evidence.numbers
    value = str(numbers.get(key, ""))
    is_cidr_range = numbers.get("type") == "address" and "/" in value
    if not is_cidr_range:
        return [value]
    network = ip_network(value, strict=False)
    hosts = []
    for host in finding.hosts:
        address = parse_address(host)
        if address and address in network:
            hosts.append(host)
    return hosts
