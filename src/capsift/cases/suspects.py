"""The hostile side of a finding, as the registration of its kind declares it."""

from ipaddress import ip_network

from capsift.checks.findings import Finding
from capsift.checks.kinds import Suspect, SuspectIn
from capsift.checks.registry import kind_named

from .sightings import parse_address


def involves_all_traffic(finding: Finding) -> bool:
    """Return whether all that passed between the finding's hosts belongs to its incident."""
    return _suspect(finding) is not None and not kind_named(finding.kind).is_about_file


def suspect_roles(finding: Finding, leads: dict[str, str]) -> dict[str, str]:
    """Return the role of each value that should become an indicator. `leads` is as in `Reconstruction`."""
    suspect = _suspect(finding)
    if suspect is None:
        return {}
    if suspect.place is SuspectIn.FIRST_HOST:
        return dict.fromkeys(finding.hosts[:1], suspect.role)
    if suspect.place is SuspectIn.NUMBERS:
        return dict.fromkeys(_named_values(finding, suspect.key), suspect.role)
    roles = dict.fromkeys(finding.hosts[1:], suspect.role)
    for value, relation in leads.items():
        roles[value] = f"{suspect.role}, {relation}"
    return roles


def _suspect(finding: Finding) -> Suspect | None:
    """Return the suspect that the finding's kind names. A finding below medium severity has none."""
    if finding.severity not in ("medium", "high"):
        return None
    return kind_named(finding.kind).suspect


def _named_values(finding: Finding, key: str) -> list[str]:
    """Return the value that the finding names. For an address range, its hosts within that range."""
    numbers = finding.evidence.numbers
    value = str(numbers.get(key, ""))
    if numbers.get("type") != "address" or "/" not in value:
        return [value]
    network = ip_network(value, strict=False)
    hosts = []
    for host in finding.hosts:
        address = parse_address(host)
        if address and address in network:
            hosts.append(host)
    return hosts
