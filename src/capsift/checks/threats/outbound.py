"""Connections that stand out by what they send or by the port that they use."""

from collections.abc import Iterator

from capsift.checks.addresses import is_outside
from capsift.checks.findings import MOST_EVIDENCE, Finding, Severity
from capsift.checks.kinds import Kind, Suspect, SuspectIn
from capsift.checks.network import filters
from capsift.checks.network.context import finding
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.content.domains import is_loopback
from capsift.wording import counted, listed, size

from .context import ThreatContext
from .destinations import need_contacts

LEAST_UPLOAD, LARGE_UPLOAD, LOPSIDED = 1_000_000, 5_000_000, 5

_UPLOADS = f"""
SELECT client, server, mode(name) AS server_name, sum(client_payload)::BIGINT AS sent,
    sum(server_payload)::BIGINT AS received, arg_max(server_port, client_payload) AS port, count(*) AS count,
    bool_or(is_common) AS is_common, any_value(audience) AS audience,
    arg_max(first_frame, client_payload, 10) AS frames,
    min(started) AS time, max(started + duration) - min(started) AS seconds
FROM contacts WHERE protocol NOT IN ('rtp', 'rtcp', 'stun')
    -- The server opens the data connection of active FTP, so a download looks like its upload.
    AND client_port != 20
GROUP BY ALL HAVING sent >= {LEAST_UPLOAD} AND sent >= {LOPSIDED} * received ORDER BY sent DESC
"""

_WEB_PORTS = {*range(8000, 8100), 81, 591, 3000, 3128, 5000, 8443, 8888, 9000, 9090, 9200, 9443, 50051}
_USUAL_PORTS = {
    "ssh": {22, 830, 2222, 7999, 29418},
    "http": {80, 631, 2869, 5357, 5985, 7680, 8530, 11371, *_WEB_PORTS},
    # With the ports of the protocols that switch to TLS midway.
    "tls": {
        *(443, 465, 563, 636, 853, 989, 990, 992, 993, 994, 995, 2083, 2376, 3269, 4443, 5061, 5223, 5228, 5349),
        *(5671, 5986, 6443, 6514, 6697, 8531, 8883, 10250, 21, 25, 110, 143, 389, 587, 1433, 3306, 3389, 5222, 5432),
        *_WEB_PORTS,
    },
}
# Firewalls let these through for the sake of another protocol.
_OWNERS = {21: "FTP", 22: "SSH", 23: "Telnet", 25: "SMTP", 53: "DNS", 80: "HTTP", 123: "NTP", 443: "HTTPS", 445: "SMB"}

# A proxy's tunnel begins as HTTP and goes on as TLS.
_SPOKEN = """
SELECT client, server, if(protocol IN ('ssh', 'tls'), protocol, if(encrypted, 'tls', 'http')) AS spoken,
    a_few(server_port) AS ports, mode(name) AS server_name, count(*) AS count, earliest(first_frame) AS frames,
    min(started) AS time, list_contains($owned, server_port) AS is_disguised
FROM contacts WHERE transport = 'tcp' AND protocol IN ('ssh', 'tls', 'http', 'http2', 'websocket', 'grpc') AND saw_syn
    AND server_payload > 0
    AND NOT list_contains(CASE spoken WHEN 'ssh' THEN $ssh WHEN 'tls' THEN $tls ELSE $http END, server_port)
    AND stream NOT IN (
        SELECT stream FROM details JOIN packets USING (frame)
        WHERE "http.request.method"[1] = 'CONNECT' AND transport = 'tcp')
GROUP BY ALL ORDER BY time
"""


@check(
    THREAT_CHECKS,
    "large_upload",
    order=100,
    kinds=[Kind("large_upload", Suspect("upload destination", SuspectIn.OTHER_HOSTS))],
)
def large_uploads(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    need_contacts(packets)
    for row in packets.query(_UPLOADS):
        if is_outside(row.server, row.client):
            client, server = packets.ends(row)
            summary = (
                f"{client} sent {size(row.sent)} to {server} on port {row.port} in {row.seconds:.0f} s and "
                f"{counted(row.count, '[connection|connections]')}, and got {size(row.received)} back. "
                f"{counted(row.audience, '[client uses|clients use]')} that server."
            )
            yield finding(
                "large_upload",
                ("medium" if row.sent >= LARGE_UPLOAD and not row.is_common else "low", "possible"),
                summary,
                row,
                packets.hosts(row),
                filters.between(row.client, row.server),
                "T1048",
                sent_bytes=row.sent,
                received_bytes=row.received,
                port=row.port,
            )


@check(
    THREAT_CHECKS,
    "odd_port",
    order=110,
    kinds=[Kind("odd_port", Suspect("server on an odd port", SuspectIn.OTHER_HOSTS))],
)
def odd_ports(context: ThreatContext) -> Iterator[Finding]:
    packets = context.packets
    need_contacts(packets)
    usual = {protocol: sorted(ports) for protocol, ports in _USUAL_PORTS.items()}
    for row in packets.query(_SPOKEN, owned=list(_OWNERS), **usual):
        # Inside a network, services sit on any free port.
        if is_loopback(row.server) or not (row.is_disguised or is_outside(row.server, row.client)):
            continue
        client, server = packets.ends(row)
        severity: Severity = "medium" if row.is_disguised or row.spoken == "ssh" else "low"
        belongs = f"which belongs to {_OWNERS[row.ports[0]]}" if row.is_disguised else "which is not usual for it"
        yield finding(
            "odd_port",
            (severity, "confirmed"),
            f"{client} spoke {row.spoken.upper()} with {server} on port {listed(row.ports)}, {belongs}, in "
            f"{counted(row.count, '[connection|connections]')}.",
            row,
            packets.hosts(row),
            filters.between(
                row.client, row.server, filters.among("tcp.port", row.ports) if len(row.ports) < MOST_EVIDENCE else ""
            ),
            "T1571",
            protocol=row.spoken,
            port=row.ports[0],
            transport="tcp",
        )
