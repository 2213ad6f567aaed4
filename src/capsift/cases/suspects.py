"""Which side of a finding is the hostile one. A slow server, or one that takes logins in the clear, is no indicator."""

import ipaddress

from capsift.checks.findings import Finding

from .harvest import YARA_MATCH
from .indicators import address

_PEER_ROLES = {
    "beacon": "beacon destination",
    "dns_tunnel": "DNS tunnel domain",
    "icmp_tunnel": "ICMP tunnel peer",
    "large_upload": "upload destination",
    "odd_port": "server on an odd port",
}
_ACTOR_ROLES = {"port_scan": "port scanner", "host_sweep": "sweeping host"}
"""A flood is not here: its sources are easily forged."""
_NAMED_ROLES = {
    "threat_list": ("indicator", "on a threat list"),
    YARA_MATCH: ("sha256", "file that matches YARA rules"),
}
"""These name the value among their numbers. Its server may host much else, and is not taken with it."""


def concerns_hosts(finding: Finding) -> bool:
    """All that passed between its hosts belongs to the incident."""
    return _is_hostile(finding) and finding.kind != YARA_MATCH


def _is_hostile(finding: Finding) -> bool:
    return finding.kind in {*_PEER_ROLES, *_ACTOR_ROLES, *_NAMED_ROLES} and finding.severity in ("medium", "high")


def of(finding: Finding, leads: dict[str, str]) -> dict[str, str]:
    """The values to list as indicators, each with its role. `leads` are what the traffic ties to the peer."""
    if not _is_hostile(finding):
        return {}
    if role := _ACTOR_ROLES.get(finding.kind):
        return dict.fromkeys(finding.hosts[:1], role)
    if role := _PEER_ROLES.get(finding.kind):
        tied = {value: f"{role}, {how}" for value, how in leads.items()}
        return dict.fromkeys(finding.hosts[1:], role) | tied
    name, role = _NAMED_ROLES[finding.kind]
    value = str(finding.evidence.numbers.get(name, ""))
    if finding.evidence.numbers.get("type") == "address" and "/" in value:
        network = ipaddress.ip_network(value, strict=False)
        return {host: role for host in finding.hosts if (parsed := address(host)) and parsed in network}
    return {value: role}
