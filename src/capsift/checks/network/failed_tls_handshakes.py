"""TLS handshakes that failed."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted, quoted

from . import display_filters
from .black_holes_table import create_black_holes
from .context import NetworkContext, PairRow

_MANY_ALERTS = 3
_HELLO_TIMEOUT_S = 5

# The sessions between two hosts that had the same alert. The macro `earliest` lists the few lowest frame numbers.
_ALERTS = """
SELECT client, server, alert, alert_from_client,
    sni AS server_name,
    bool_or(alert_fatal) AS is_fatal,
    count(*) AS count,
    earliest(alert_frame) AS frames,
    min(time) AS time
FROM tls WHERE alert NOT NULL AND lower(alert) != 'user canceled' GROUP BY ALL ORDER BY count DESC, time
"""

# The connections that a server accepted without ever sending data. With any data, the capture may have missed just the
# Server Hello. Reset connections and MTU black holes have checks of their own.
_SILENT_CONNECTIONS = f"""
SELECT transport, stream FROM connections ANTI JOIN black_holes USING (stream)
WHERE transport = 'tcp' AND server_packets > 0 AND server_payload = 0
    -- One that is still open counts only if it started well before the capture ended.
    AND (state = 'closed' OR (state = 'open' AND started < $ended - {_HELLO_TIMEOUT_S}))
"""

# The Client Hellos in those connections, for each pair of hosts. A JA3 fingerprint shows that one was sent.
_HELLOS_BY_PAIR = """
SELECT client, server,
    sni AS server_name,
    count(*) AS count,
    earliest(frame) AS frames,
    min(time) AS time
FROM tls JOIN silent_connections USING (transport, stream) WHERE ja3 NOT NULL AND alert IS NULL
GROUP BY client, server, sni ORDER BY count DESC, time
"""

_UNANSWERED_HELLOS = with_tables(silent_connections=_SILENT_CONNECTIONS, select=_HELLOS_BY_PAIR)


@dataclass(frozen=True, kw_only=True)
class _Alerts(PairRow):
    alert: str
    alert_from_client: bool
    is_fatal: bool
    count: int


@dataclass(frozen=True, kw_only=True)
class _UnansweredHellos(PairRow):
    count: int


@check(NETWORK_CHECKS, "tls_failure", order=90, kinds=["tls_failure"])
def tls_failures(packets: NetworkContext) -> Iterator[Finding]:
    for alerts in packets.select(_Alerts, _ALERTS):
        yield _alert_finding(packets, alerts)
    create_black_holes(packets)
    for hellos in packets.select(_UnansweredHellos, _UNANSWERED_HELLOS, ended=packets.ended):
        yield _unanswered_hello_finding(packets, hellos)


def _alert_finding(packets: NetworkContext, row: _Alerts) -> Finding:
    if row.is_fatal:
        severity: Severity = "high" if row.count >= _MANY_ALERTS else "medium"
        level = "fatal TLS alert"
    else:
        severity = "low"
        level = "TLS warning"
    sender, receiver = packets.describe_direction(row, row.alert_from_client)
    sessions = counted(row.count, "[session|sessions]")
    summary = f"{sender} sent {receiver} the {level} {quoted(row.alert)} in {sessions}."
    display_filter = display_filters.between(row.client, row.server, "(tls.alert_message || dtls.alert_message)")
    evidence = frames_as_evidence(row.frames, display_filter, alert=row.alert, count=row.count)
    return Finding("tls_failure", severity, "confirmed", summary, evidence, hosts=packets.hosts(row), time=row.time)


def _unanswered_hello_finding(packets: NetworkContext, row: _UnansweredHellos) -> Finding:
    client, server = packets.describe_ends(row)
    connections = counted(row.count, "[connection|connections]")
    summary = (
        f"{server} accepted {connections} of {client} and never answered the TLS Client Hello. "
        "It hangs, or that port does not speak TLS."
    )
    display_filter = display_filters.between(row.client, row.server, "tls.handshake.type == 1")
    evidence = frames_as_evidence(row.frames, display_filter, count=row.count)
    return Finding("tls_failure", "medium", "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)
