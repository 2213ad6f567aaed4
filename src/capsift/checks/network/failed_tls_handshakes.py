"""TLS handshakes that failed."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted, quoted

from . import display_filters
from .context import NetworkContext, PairRow
from .mtu import create_black_holes

_MANY_ALERTS = 3
_HELLO_TIMEOUT_S = 5

_ALERTS = """
SELECT client, server, sni AS server_name, alert, alert_from_client, bool_or(alert_fatal) AS is_fatal,
    count(*) AS count, earliest(alert_frame) AS frames, min(time) AS time
FROM tls WHERE alert NOT NULL AND lower(alert) != 'user canceled' GROUP BY ALL ORDER BY count DESC, time
"""

# A JA3 fingerprint shows that a Client Hello was sent. It is unanswered only if the server sent no data at all, since
# the capture may have missed the Server Hello. Reset connections and MTU black holes have checks of their own.
# A connection that is still open counts only if it started over `_HELLO_TIMEOUT_S` before the capture ended.
_UNANSWERED_HELLOS = f"""
SELECT t.client, t.server, sni AS server_name, count(*) AS count, earliest(frame) AS frames, min(time) AS time
FROM tls t JOIN connections c USING (transport, stream) ANTI JOIN black_holes USING (stream)
WHERE transport = 'tcp' AND ja3 NOT NULL AND alert IS NULL AND server_payload = 0 AND server_packets > 0
    AND (state = 'closed' OR (state = 'open' AND started < $ended - {_HELLO_TIMEOUT_S}))
GROUP BY ALL ORDER BY count DESC, time
"""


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
