"""Clients that send an outside host far more than they get back."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.finding_kinds import Kind, Suspect, SuspectIn
from capsift.checks.findings import MAX_EVIDENCE, Finding, Severity
from capsift.checks.network import display_filters
from capsift.checks.network.context import NetworkContext, PairRow
from capsift.checks.private_addresses import is_outside
from capsift.checks.registry import THREAT_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted, size

from .client_server_contacts_table import create_contacts
from .context import ThreatContext

LARGE_UPLOAD = Kind("large_upload", Suspect("upload destination", SuspectIn.OTHER_HOSTS))

MIN_BYTES = 1_000_000
MANY_BYTES = 5_000_000
MIN_RATIO = 5
"""How many times more a client must send than it receives."""
_MITRE_EXFILTRATION = "T1048"
_FTP_DATA_PORT = 20

# The connections in which a client may be uploading.
_CANDIDATES = f"""
FROM contacts
WHERE protocol NOT IN ('rtp', 'rtcp', 'stun')
    -- In active FTP the server opens the connection, and so would be taken for a client that uploads.
    AND client_port != {_FTP_DATA_PORT}
    -- `one_way` means that only one direction was captured. If a TCP server's side is missing, `server_payload` is
    -- what the client acknowledged. UDP has no acknowledgements, so how much came back is unknown.
    AND NOT (one_way AND transport = 'udp')
"""

# Those connections, summed up for each pair of hosts.
_TOTALS = f"""
SELECT client, server,
    mode(name) AS server_name,
    any_value(client_count) AS client_count,
    bool_or(is_common) AS is_common,
    count(*) AS count,
    sum(client_payload)::BIGINT AS sent,
    sum(server_payload)::BIGINT AS received,
    max(started + duration) - min(started) AS seconds,
    min(started) AS time,
    -- The port of the connection in which the client sent most, and the first frames of the largest uploads.
    arg_max(server_port, client_payload) AS port,
    arg_max(first_frame, client_payload, {MAX_EVIDENCE}) AS frames
FROM candidates GROUP BY client, server
"""

_UPLOADS = with_tables(
    candidates=_CANDIDATES,
    totals=_TOTALS,
    select=f"FROM totals WHERE sent >= {MIN_BYTES} AND sent >= {MIN_RATIO} * received ORDER BY sent DESC",
)


@dataclass(frozen=True, kw_only=True)
class _Upload(PairRow):
    sent: int
    received: int
    port: int
    count: int
    seconds: float
    client_count: int
    is_common: bool
    """Whether so many clients use the server that it is probably a legitimate service."""


@check(THREAT_CHECKS, "large_upload", order=100, kinds=[LARGE_UPLOAD])
def large_uploads(context: ThreatContext) -> Iterator[Finding]:
    create_contacts(context.packets)
    for row in context.packets.select(_Upload, _UPLOADS):
        if is_outside(row.server, row.client):
            yield _upload_finding(context.packets, row)


def _upload_finding(packets: NetworkContext, row: _Upload) -> Finding:
    client, server = packets.describe_ends(row)
    summary = (
        f"{client} sent {size(row.sent)} to {server} on port {row.port} in {row.seconds:.0f} s and "
        f"{counted(row.count, '[connection|connections]')}, and got {size(row.received)} back. "
        f"{counted(row.client_count, '[client uses|clients use]')} that server."
    )
    display_filter = display_filters.between(row.client, row.server)
    evidence = frames_as_evidence(
        row.frames, display_filter, sent_bytes=row.sent, received_bytes=row.received, port=row.port
    )
    severity: Severity = "medium" if row.sent >= MANY_BYTES and not row.is_common else "low"
    return Finding(
        "large_upload", severity, "possible", summary, evidence, _MITRE_EXFILTRATION, packets.hosts(row), row.time
    )
