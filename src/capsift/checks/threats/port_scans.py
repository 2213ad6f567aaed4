"""Finds port scans: vertical (many ports of one host) and horizontal (one port of many hosts)."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import MAX_EVIDENCE, Finding, Grade
from capsift.checks.grouping import distinct_texts, grouped
from capsift.checks.network import display_filters
from capsift.checks.network.context import IS_ANSWERED_UDP, TRACEROUTE_PORTS, NetworkContext, PairRow
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.wording import listed

from .context import ThreatContext
from .peer_to_peer_ports import IS_PEER_TRAFFIC, create_peers

PORT_SCAN = Kind("port_scan", Suspect("port scanner", SuspectIn.FIRST_HOST))

MIN_PORTS = 15
MIN_HOSTS = 20
_FAILURES_TO_CONFIRM = 100
_MAX_HOSTS_SHOWN = 5
_MAX_PORTS_SHOWN = 10
_MAX_PORTS_IN_FILTER = 20
_MAX_UDP_PROBE_PACKETS = 4
_MAX_UDP_PROBE_BYTES = 200
_MAX_STEALTH_PROBE_PACKETS = 3
_MIN_HOSTS_PER_SUBNET = 10
_MIN_HEALTH_PROBES = 5
_MIN_HEALTH_PROBE_SPAN_S = 10
_CONVERSATION_BYTES = 10_000
_MIN_SHARE_OF_CONVERSATIONS = 0.2
_MITRE_NETWORK_SERVICE_DISCOVERY = "T1046"

# Every unicast connection, with whether it looks like a probe that led to no exchange of data (`failed`) and whether
# it found an open port (`answered`). A half-open probe can be both.
_PROBES = f"""
WITH unicast AS (
    SELECT *, {IS_ANSWERED_UDP} AS is_answered_udp FROM connections WHERE NOT is_multicast_or_broadcast(server)
)
SELECT transport, stream, client, server, server_port AS port, first_frame, started, saw_syn,
    client_payload > 0 AND server_payload > 0 AND bytes >= {_CONVERSATION_BYTES} AS is_conversation,
    {IS_PEER_TRAFFIC} AS is_peer_traffic,
    CASE
        -- A UDP probe is a few small, unanswered packets that are not traceroute's.
        WHEN transport = 'udp' THEN NOT is_answered_udp AND NOT one_way
            AND client_packets BETWEEN 1 AND {_MAX_UDP_PROBE_PACKETS}
            AND client_payload <= {_MAX_UDP_PROBE_BYTES} * client_packets
            AND server_port NOT BETWEEN {TRACEROUTE_PORTS}
        -- A load balancer's health check is half-open like a SYN probe, but keeps coming back to the same port.
        WHEN state = 'half_open' AND count(*) OVER service >= {_MIN_HEALTH_PROBES}
            AND max(started) OVER service - min(started) OVER service >= {_MIN_HEALTH_PROBE_SPAN_S} THEN false
        -- A SYN probe is ignored, refused, or dropped as soon as it succeeds.
        WHEN saw_syn THEN state IN ('unanswered', 'refused', 'half_open')
        -- A FIN, NULL, Xmas or ACK probe has no payload, and gets a reset at most.
        ELSE client_payload + server_payload = 0 AND client_packets BETWEEN 1 AND {_MAX_STEALTH_PROBE_PACKETS}
            AND (server_packets = 0 OR state IN ('reset', 'closed')) AND server_packets <= client_packets END AS failed,
    state = 'half_open' OR is_answered_udp OR (saw_syn AND NOT failed) AS answered
FROM unicast AS connections
WINDOW service AS (PARTITION BY transport, client, server, server_port)
"""

# The fields of `_Scan` that both kinds of scan compute alike. `without_syn` is true if most TCP probes had no SYN.
_SHARED_COLUMNS = """
    earliest(if(failed, first_frame, NULL)) AS frames, min(started) FILTER (failed) AS time,
    max(started) FILTER (failed) AS ended, avg(saw_syn::INTEGER) < 0.5 AND transport = 'tcp' AS without_syn
"""

_VERTICAL_SCANS = f"""
SELECT client, server, transport, count(DISTINCT port) AS tried, count(DISTINCT port) FILTER (failed) AS failures,
    lowest_distinct(if(answered, port, NULL)) AS open_ports, count(DISTINCT port) FILTER (answered) AS answer_count,
    {_SHARED_COLUMNS}
FROM probes GROUP BY client, server, transport HAVING failures >= {MIN_PORTS} AND failures >= tried / 2
"""

_HORIZONTAL_SCANS = f"""
SELECT client, port, transport, count(DISTINCT p.server) AS tried, count(DISTINCT p.server) FILTER (failed) AS failures,
    lowest_distinct(if(answered, p.server, NULL)) AS open_hosts,
    count(DISTINCT p.server) FILTER (answered) AS answer_count, min(p.server) AS server,
    -- The hosts are scattered if each subnet has few of them. The subnet is the address without its last part.
    count(DISTINCT regexp_replace(p.server, '[^.:]*$', '')) > tried / {_MIN_HOSTS_PER_SUBNET} AS is_scattered,
    count(DISTINCT p.server) FILTER (is_conversation) AS conversations, {_SHARED_COLUMNS}
FROM probes p ANTI JOIN vertical_scans USING (client, server, transport)
-- A client whose network is down fails everywhere too, but at addresses that it has looked up.
ANTI JOIN (SELECT unnest(answers) AS server FROM dns) USING (server)
WHERE NOT is_peer_traffic
GROUP BY client, port, transport HAVING failures >= {MIN_HOSTS} AND failures >= tried / 2
    -- Packets without a SYN to servers scattered over many subnets are leftovers of connections older than the capture.
    AND NOT (is_scattered AND without_syn)
    -- Guessed addresses seldom lead to a long conversation. Those from a list of peers often do.
    AND NOT (is_scattered AND conversations >= {_MIN_SHARE_OF_CONVERSATIONS} * tried)
ORDER BY time
"""


@dataclass(frozen=True, kw_only=True)
class _Scan(PairRow):
    """The counts are of ports in a vertical scan, and of hosts in a horizontal one."""

    transport: str
    tried: int
    failures: int
    answer_count: int
    ended: float
    without_syn: bool


@dataclass(frozen=True, kw_only=True)
class _VerticalScan(_Scan):
    """Many ports of one host."""

    open_ports: list[int]


@dataclass(frozen=True, kw_only=True)
class _HorizontalScan(_Scan):
    """One port of many hosts. `server` is one of them, as an example."""

    port: int
    open_hosts: list[str]


@check(THREAT_CHECKS, "port_scan", order=60, kinds=[PORT_SCAN])
def port_scans(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    create_peers(packets)
    packets.create_table("probes", _PROBES)
    packets.create_table("vertical_scans", _VERTICAL_SCANS)
    vertical = packets.select(_VerticalScan, "FROM vertical_scans ORDER BY failures DESC, time")
    for scans_of_hosts in grouped(vertical, _client_and_transport).values():
        yield _vertical_finding(packets, scans_of_hosts)
    horizontal = packets.select(_HorizontalScan, _HORIZONTAL_SCANS)
    for scans_for_ports in grouped(horizontal, _client_and_transport).values():
        yield _horizontal_finding(packets, scans_for_ports)


def _client_and_transport(scan: _Scan) -> tuple[str, str]:
    return scan.client, scan.transport


def _vertical_finding(packets: NetworkContext, scans: list[_VerticalScan]) -> Finding:
    """Report one client's scans of hosts. The first, which has the most failures, is described in full."""
    first = scans[0]
    targets = [scan.server for scan in scans]
    scanner, target = packets.describe_ends(first)
    open_ports = listed(first.open_ports, first.answer_count, _MAX_PORTS_SHOWN)
    outcome = _describe_outcome(first, open_ports)
    summary = f"{scanner} tried {first.tried} {first.transport.upper()} ports of {target} {outcome}"
    if len(scans) > 1:
        summary += f" It did the same to {listed(targets[1:], most=_MAX_HOSTS_SHOWN)}."
    evidence = frames_as_evidence(
        first.frames,
        display_filters.between(first.client, first.server, first.transport),
        ports=first.tried,
        targets=len(scans),
        transport=first.transport,
    )
    severity, confidence = _grade(sum(scan.failures for scan in scans))
    hosts = distinct_texts([first.client, *targets[:MAX_EVIDENCE]])
    return Finding(
        "port_scan", severity, confidence, summary, evidence, _MITRE_NETWORK_SERVICE_DISCOVERY, hosts, first.time
    )


def _horizontal_finding(packets: NetworkContext, scans: list[_HorizontalScan]) -> Finding:
    """Report one client's sweeps for ports. The first, which is the earliest, is described in full."""
    first = scans[0]
    ports = sorted(scan.port for scan in scans)
    open_hosts = listed(first.open_hosts, first.answer_count, _MAX_HOSTS_SHOWN)
    summary = (
        f"{packets.describe(first.client)} swept {first.tried} hosts, such as {first.server}, for "
        f"{first.transport.upper()} port {first.port} {_describe_outcome(first, open_hosts)}"
    )
    if len(scans) > 1:
        summary += f" In all it swept ports {listed(ports, most=_MAX_PORTS_SHOWN)}."
    to_those_ports = display_filters.among(f"{first.transport}.port", [first.port, *ports[:_MAX_PORTS_IN_FILTER]])
    evidence = frames_as_evidence(
        first.frames,
        display_filters.all_of(display_filters.host(first.client), to_those_ports),
        targets=first.tried,
        port=first.port,
        transport=first.transport,
    )
    severity, confidence = _grade(sum(scan.failures for scan in scans))
    hosts = distinct_texts([first.client, *first.open_hosts])
    return Finding(
        "port_scan", severity, confidence, summary, evidence, _MITRE_NETWORK_SERVICE_DISCOVERY, hosts, first.time
    )


def _describe_outcome(scan: _Scan, answered: str) -> str:
    """Return the end of the summary's first sentence: how long the scan took, and what answered."""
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
