"""Finds port scans: vertical (many ports of one host) and horizontal (one port of many hosts)."""

from collections.abc import Iterator, Sequence

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import MAX_EVIDENCE, Evidence, Finding, Grade
from capsift.checks.grouping import distinct_texts, grouped
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.wording import listed

from .context import ThreatContext
from .port_scans_queries import HorizontalScan, Scan, VerticalScan, horizontal_scans, vertical_scans

PORT_SCAN = Kind("port_scan", Suspect("port scanner", SuspectIn.FIRST_HOST))

_FAILURES_TO_CONFIRM = 100
_MAX_HOSTS_SHOWN = 5
_MAX_PORTS_SHOWN = 10
_MAX_PORTS_IN_FILTER = 20
_MITRE_NETWORK_SERVICE_DISCOVERY = "T1046"


@check(THREAT_CHECKS, "port_scan", order=60, kinds=[PORT_SCAN])
def port_scans(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    for scans_of_hosts in grouped(vertical_scans(packets), _client_and_transport).values():
        yield _vertical_finding(packets, scans_of_hosts)
    for scans_for_ports in grouped(horizontal_scans(packets), _client_and_transport).values():
        yield _horizontal_finding(packets, scans_for_ports)


def _client_and_transport(scan: Scan) -> tuple[str, str]:
    return scan.client, scan.transport


def _vertical_finding(packets: NetworkContext, scans: list[VerticalScan]) -> Finding:
    """Report one client's scans of hosts. The first, which has the most failures, is described in full."""
    first = scans[0]
    display_filter = display_filters.between(first.client, first.server, first.transport)
    evidence = frames_as_evidence(
        first.frames, display_filter, ports=first.tried, targets=len(scans), transport=first.transport
    )
    targets = [scan.server for scan in scans[:MAX_EVIDENCE]]
    return _finding(scans, _vertical_summary(packets, scans), evidence, targets)


def _vertical_summary(packets: NetworkContext, scans: list[VerticalScan]) -> str:
    first, *others = scans
    scanner, target = packets.describe_ends(first)
    open_ports = listed(first.open_ports, first.answer_count, _MAX_PORTS_SHOWN)
    outcome = _describe_outcome(first, open_ports)
    summary = f"{scanner} tried {first.tried} {first.transport.upper()} ports of {target} {outcome}"
    if others:
        summary += f" It did the same to {listed([scan.server for scan in others], most=_MAX_HOSTS_SHOWN)}."
    return summary


def _horizontal_finding(packets: NetworkContext, scans: list[HorizontalScan]) -> Finding:
    """Report one client's sweeps for ports. The first, which is the earliest, is described in full."""
    first = scans[0]
    ports = sorted(scan.port for scan in scans)
    to_those_ports = display_filters.among(f"{first.transport}.port", [first.port, *ports[:_MAX_PORTS_IN_FILTER]])
    display_filter = display_filters.all_of(display_filters.host(first.client), to_those_ports)
    evidence = frames_as_evidence(
        first.frames, display_filter, targets=first.tried, port=first.port, transport=first.transport
    )
    return _finding(scans, _horizontal_summary(packets, first, ports), evidence, first.open_hosts)


def _horizontal_summary(packets: NetworkContext, first: HorizontalScan, all_ports: list[int]) -> str:
    open_hosts = listed(first.open_hosts, first.answer_count, _MAX_HOSTS_SHOWN)
    summary = (
        f"{packets.describe(first.client)} swept {first.tried} hosts, such as {first.server}, for "
        f"{first.transport.upper()} port {first.port} {_describe_outcome(first, open_hosts)}"
    )
    if len(all_ports) > 1:
        summary += f" In all it swept ports {listed(all_ports, most=_MAX_PORTS_SHOWN)}."
    return summary


def _finding(scans: Sequence[Scan], summary: str, evidence: Evidence, targets: list[str]) -> Finding:
    first = scans[0]
    severity, confidence = _grade(sum(scan.failures for scan in scans))
    hosts = distinct_texts([first.client, *targets])
    return Finding(
        "port_scan", severity, confidence, summary, evidence, _MITRE_NETWORK_SERVICE_DISCOVERY, hosts, first.time
    )


def _describe_outcome(scan: Scan, answered: str) -> str:
    """Return the end of the summary's first sentence: how long the scan took, and what answered.

    `answered` lists the open ports or hosts, as in "22, 80". It is empty if none was found open.
    """
    text = f"in {scan.ended - scan.time:.0f} s"
    if scan.without_syn:
        text += ", without a SYN"
    if answered:
        return f"{text}; these answered: {answered}."
    return f"{text}; none was found open."


def _grade(failures: int) -> Grade:
    if failures >= _FAILURES_TO_CONFIRM:
        return Grade("high", "confirmed")
    return Grade("medium", "likely")
