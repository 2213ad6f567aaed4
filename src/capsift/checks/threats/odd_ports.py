"""SSH, HTTP and TLS on ports that are unusual for them."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import MAX_EVIDENCE, Finding, Severity
from capsift.checks.grouping import distinct
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext, PairRow
from capsift.checks.private_addresses import is_outside
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.host_names import is_loopback
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted, listed

from .client_server_contacts_table import create_contacts
from .context import ThreatContext

ODD_PORT = Kind("odd_port", Suspect("server on an odd port", SuspectIn.OTHER_HOSTS))

_WEB_PORTS = [81, 591, 3000, 3128, 5000, *range(8000, 8100), 8443, 8888, 9000, 9090, 9200, 9443, 50051]
_SSH_PORTS = [22, 830, 2222, 7999, 29418]
_HTTP_PORTS = [80, 631, 2869, 5357, 5985, 7680, 8530, 11371]
_TLS_PORTS = [443, 465, 563, 636, 853, 989, 990, 992, 993, 994, 995, 2083, 2376, 3269, 4443]
_TLS_PORTS += [5061, 5223, 5228, 5349, 5671, 5986, 6443, 6514, 6697, 8531, 8883, 10250]
# These protocols switch to TLS midway.
_STARTTLS_PORTS = [21, 25, 110, 143, 389, 587, 1433, 3306, 3389, 5222, 5432]
# Firewalls usually leave these ports open, so another protocol on one of them may be evading a firewall.
_WELL_KNOWN_PORTS = {
    21: "FTP",
    22: "SSH",
    23: "Telnet",
    25: "SMTP",
    53: "DNS",
    80: "HTTP",
    123: "NTP",
    443: "HTTPS",
    445: "SMB",
}
_MITRE_NON_STANDARD_PORT = "T1571"

# The answered connections of SSH, TLS and HTTP that were captured from their start.
_RECOGNISED = """
SELECT *,
    CASE WHEN protocol IN ('ssh', 'tls') THEN protocol WHEN encrypted THEN 'tls' ELSE 'http' END AS outer_protocol
FROM contacts
WHERE transport = 'tcp' AND protocol IN ('ssh', 'tls', 'http', 'http2', 'websocket', 'grpc')
    AND saw_syn AND server_payload > 0
"""

# Those whose port is not usual for their protocol.
_UNUSUAL = f"""
FROM recognised WHERE CASE outer_protocol
    WHEN 'ssh' THEN server_port NOT IN {_SSH_PORTS}
    WHEN 'tls' THEN server_port NOT IN {_TLS_PORTS + _STARTTLS_PORTS + _WEB_PORTS}
    ELSE server_port NOT IN {_HTTP_PORTS + _WEB_PORTS} END
"""

# The tunnels through a proxy, which begin as HTTP and go on as TLS.
_PROXY_TUNNELS = """
SELECT stream FROM details JOIN packets USING (frame) WHERE "http.request.method"[1] = 'CONNECT' AND transport = 'tcp'
"""

_ANSWERED_IN_PLAIN_HTTP = """
SELECT stream FROM packets WHERE transport = 'tcp' AND protocol = 'http' AND NOT encrypted AND NOT from_client
"""

# The connections on unusual ports that have no harmless explanation.
_UNEXPLAINED = """
FROM unusual
WHERE stream NOT IN (FROM proxy_tunnels)
    -- If TLS or SSH was answered with plain HTTP, a web server was only called by mistake.
    AND (outer_protocol = 'http' OR stream NOT IN (FROM answered_in_plain_http))
"""

# Those connections by pair of hosts and protocol. Those on well-known ports are grouped apart from the others.
_TOTALS = f"""
SELECT client, server, outer_protocol,
    server_port IN {list(_WELL_KNOWN_PORTS)} AS is_disguised,
    lowest_distinct(server_port) AS ports,
    mode(name) AS server_name,
    count(*) AS count,
    earliest(first_frame) AS frames,
    min(started) AS time
FROM unexplained GROUP BY client, server, outer_protocol, is_disguised
ORDER BY time
"""

_ON_UNUSUAL_PORTS = with_tables(
    recognised=_RECOGNISED,
    unusual=_UNUSUAL,
    proxy_tunnels=_PROXY_TUNNELS,
    answered_in_plain_http=_ANSWERED_IN_PLAIN_HTTP,
    unexplained=_UNEXPLAINED,
    select=_TOTALS,
)


@dataclass(frozen=True, kw_only=True)
class _OddPorts(PairRow):
    outer_protocol: str
    """`ssh`, `tls` or `http`."""
    ports: list[int]
    count: int
    is_disguised: bool
    """The ports are well known for another protocol."""


@check(THREAT_CHECKS, "odd_port", order=110, kinds=[ODD_PORT])
def odd_ports(context: ThreatContext) -> Iterator[Finding]:
    create_contacts(context.packets)
    for row in context.packets.select(_OddPorts, _ON_UNUSUAL_PORTS):
        if is_loopback(row.server):
            continue
        # Inside a network, services sit on any free port.
        if row.is_disguised or is_outside(row.server, row.client):
            yield _odd_port_finding(context.packets, row)


def _odd_port_finding(packets: NetworkContext, row: _OddPorts) -> Finding:
    summary = _summary(packets, row)
    display_filter = display_filters.between(row.client, row.server)
    if len(row.ports) < MAX_EVIDENCE:  # the query returns at most that many, so a full list may lack some ports
        display_filter = display_filters.all_of(display_filter, display_filters.among("tcp.port", row.ports))
    evidence = frames_as_evidence(
        row.frames, display_filter, protocol=row.outer_protocol, port=row.ports[0], transport="tcp"
    )
    severity: Severity = "medium" if row.is_disguised or row.outer_protocol == "ssh" else "low"
    hosts = packets.hosts(row)
    return Finding("odd_port", severity, "confirmed", summary, evidence, _MITRE_NON_STANDARD_PORT, hosts, row.time)


def _summary(packets: NetworkContext, row: _OddPorts) -> str:
    client, server = packets.describe_ends(row)
    remark = "which is not usual for it"
    if row.is_disguised:
        remark = f"which belongs to {listed(distinct(_WELL_KNOWN_PORTS[port] for port in row.ports))}"
    return (
        f"{client} spoke {row.outer_protocol.upper()} with {server} on port {listed(row.ports)}, {remark}, in "
        f"{counted(row.count, '[connection|connections]')}."
    )
