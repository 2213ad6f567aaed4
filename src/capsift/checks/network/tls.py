"""TLS handshakes that failed, and certificates that a client should refuse."""

from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, CannotCheck, check
from capsift.model import iso_time
from capsift.wording import counted, listed, quoted

from . import filters
from .context import NetworkContext, Record, finding

_ALERTS = """
SELECT client, server, sni AS server_name, alert, alert_from_client, bool_or(alert_fatal) AS fatal, count(*) AS count,
    earliest(alert_frame) AS frames, min(time) AS time
FROM tls WHERE alert NOT NULL AND lower(alert) != 'user canceled' GROUP BY ALL ORDER BY count DESC, time
"""

# A server that went on to send anything did answer, even if the recorder missed its hello. Resets have their own check.
_IGNORED_HELLOS = """
SELECT t.client, t.server, sni AS server_name, count(*) AS count, earliest(frame) AS frames, min(time) AS time
FROM tls t JOIN connections c USING (transport, stream)
WHERE transport = 'tcp' AND ja3 NOT NULL AND alert IS NULL AND server_payload = 0 AND server_packets > 0
    AND (state = 'closed' OR (state = 'open' AND started < $ended - 5))
GROUP BY ALL ORDER BY count DESC, time
"""

_CERTIFICATES = """
SELECT server, sni AS server_name, cert_sha256, cert_subject, cert_names, cert_not_before, cert_not_after,
    cert_self_signed, arg_min(client, time) AS client, count(DISTINCT client) AS clients, min(time) AS time,
    max(time) AS last_time, earliest(cert_frame) AS frames
FROM tls WHERE cert_sha256 NOT NULL AND protocol != 'dtls' GROUP BY ALL ORDER BY time
"""


@check(NETWORK_CHECKS, "tls_failure", order=90, kinds=["tls_failure"])
def failures(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.query(_ALERTS):
        sender, receiver = packets.sender_first(row, row.alert_from_client)
        severity: Severity = "high" if row.count >= 3 else "medium"
        summary = (
            f"{sender} sent {receiver} the {'fatal TLS alert' if row.fatal else 'TLS warning'} {quoted(row.alert)} in "
            f"{counted(row.count, '[session|sessions]')}."
        )
        yield finding(
            "tls_failure",
            (severity if row.fatal else "low", "confirmed"),
            summary,
            row,
            packets.hosts(row),
            filters.between(row.client, row.server, "(tls.alert_message || dtls.alert_message)"),
            alert=row.alert,
            count=row.count,
        )
    for row in packets.query(_IGNORED_HELLOS, ended=packets.ended):
        client, server = packets.ends(row)
        summary = (
            f"{server} accepted {counted(row.count, '[connection|connections]')} of {client} and never answered the "
            "TLS Client Hello."
        )
        shown = filters.between(row.client, row.server, "tls.handshake.type == 1")
        yield finding("tls_failure", ("medium", "likely"), summary, row, packets.hosts(row), shown, count=row.count)


def _covers(pattern: str, name: str) -> bool:
    pattern, name = pattern.lower().rstrip("."), name.lower().rstrip(".")
    return pattern == name or (pattern.startswith("*.") and pattern[2:] == name.partition(".")[2])


def _faults(row: Record) -> Iterator[tuple[Severity, str]]:
    """Judged at the time of the capture."""
    if row.last_time > row.cert_not_after:
        yield "high", f"expired on {(iso_time(row.cert_not_after) or '')[:10]}"
    if row.time < row.cert_not_before:
        yield "high", f"was not valid before {(iso_time(row.cert_not_before) or '')[:10]}"
    if row.server_name and not any(_covers(name, row.server_name) for name in row.cert_names):
        yield "high", f"is for {listed([quoted(name) for name in row.cert_names]) or 'no name'} and not for that name"
    if row.cert_self_signed:
        yield "medium", "is self-signed"


@check(NETWORK_CHECKS, "bad_certificate", order=80, kinds=["bad_certificate"])
def bad_certificates(packets: NetworkContext) -> Iterator[Finding]:
    seen = packets.query(_CERTIFICATES)
    if not seen and packets.query("SELECT 1 AS found FROM tls LIMIT 1"):
        raise CannotCheck("no TLS session shows its certificate; TLS 1.3 does so only with a key log")
    for row in seen:
        if faults := list(_faults(row)):
            client, server = packets.ends(row)
            others = f" and {counted(row.clients - 1, '[other|others]')}" if row.clients > 1 else ""
            yield finding(
                "bad_certificate",
                (faults[0][0], "confirmed"),
                f"The certificate that {server} showed {client}{others} {', and '.join(text for _, text in faults)}.",
                row,
                [row.server, *packets.hosts(row)],
                filters.all_of(filters.host(row.server, "src"), "tls.handshake.certificate"),
                subject=row.cert_subject,
            )
