"""TLS sessions that ended right after their handshake, with no readable alert to say why.

A client that checks the certificate's name after the handshake just closes, and TLS 1.3 encrypts its alerts. What is
left to go by is the size of the records.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.index.query_steps import with_tables
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow
from .tls_session_outcomes import create_tls_outcomes

# A health check connects several times, at long and even intervals. The ratio is of the shortest to the longest.
_MIN_PROBES = 4
_MIN_PROBE_INTERVAL_S = 0.9
_MIN_INTERVAL_RATIO = 0.8
_ALERT_EXPLANATIONS = {
    "client_alert": "The client sent a record of an alert's size, as when it rejects the certificate.",
    "server_alert": "The server sent a record of an alert's size, as when it wants a client certificate.",
}

# Each session, with what its siblings show: the other sessions of that client with that service.
_WITH_SIBLINGS = """
SELECT *,
    bool_or(outcome = 'used') OVER service AS has_used_sibling,
    time - lag(time) OVER (service ORDER BY time) AS interval_s
FROM tls_outcomes
WINDOW service AS (PARTITION BY client, server, server_port, sni)
"""

# The unused sessions: those that ended with an encrypted alert, and those that just carried no data. The latter are
# left out if a sibling was used, since the client then has nothing against the server.
_UNUSED_SESSIONS = """
FROM with_siblings WHERE outcome IN ('client_alert', 'server_alert') OR (outcome = 'no_data' AND NOT has_used_sibling)
"""

# Those sessions by client, service and outcome.
_GROUPS = """
SELECT client, server, sni AS server_name, server_port AS port, outcome, has_used_sibling,
    count(*) AS count,
    count(cert_frame) > 0 AS has_readable_certificate,
    min(interval_s) AS shortest_interval_s,
    max(interval_s) AS longest_interval_s,
    -- The Client Hello and the closing frame of each of the first few sessions.
    flatten(earliest([frame, closing_frame])) AS frames,
    min(time) AS time
FROM unused_sessions GROUP BY ALL
"""

# The groups to report. A lone session with a readable certificate is left to the check on certificates.
_REPORTED_GROUPS = f"""
SELECT *,
    shortest_interval_s >= {_MIN_INTERVAL_RATIO} * longest_interval_s AS is_evenly_spaced,
    is_evenly_spaced AND count >= {_MIN_PROBES} AND shortest_interval_s >= {_MIN_PROBE_INTERVAL_S} AS is_periodic
FROM session_groups WHERE count > 1 OR NOT has_readable_certificate
ORDER BY count DESC, time
"""

_UNUSED = with_tables(
    with_siblings=_WITH_SIBLINGS, unused_sessions=_UNUSED_SESSIONS, session_groups=_GROUPS, select=_REPORTED_GROUPS
)


@dataclass(frozen=True, kw_only=True)
class _Unused(PairRow):
    port: int
    outcome: str
    """`client_alert`, `server_alert` or `no_data`."""
    has_used_sibling: bool
    """Whether another session of this client with this service was used."""
    count: int
    is_periodic: bool


@check(NETWORK_CHECKS, "tls_unused", order=91, kinds=["tls_failure"])
def unused_sessions(packets: NetworkContext) -> Iterator[Finding]:
    create_tls_outcomes(packets)
    for row in packets.select(_Unused, _UNUSED):
        client, server = packets.describe_ends(row)
        severity, confidence, explanation = _judge(row)
        summary = (
            f"{counted(row.count, 'TLS [session|sessions]')} of {client} with {server} on port {row.port} ended right "
            f"after the handshake. {explanation}"
        )
        display_filter = display_filters.between(row.client, row.server, display_filters.among("tcp.port", [row.port]))
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count)
        yield Finding("tls_failure", severity, confidence, summary, evidence, hosts=packets.hosts(row), time=row.time)


def _judge(row: _Unused) -> tuple[Severity, Confidence, str]:
    """Return the finding's grade, and a sentence on the likely cause."""
    if row.outcome in _ALERT_EXPLANATIONS and row.has_used_sibling:
        return "low", "likely", f"{_ALERT_EXPLANATIONS[row.outcome]} Other sessions between them went on."
    if row.outcome in _ALERT_EXPLANATIONS:
        return "medium", "likely", _ALERT_EXPLANATIONS[row.outcome]
    if row.is_periodic:
        return "info", "possible", "They carried no data and came at even intervals, as health checks do."
    explanation = "No data was sent, as when the client rejects the certificate's name or issuer, or only probes."
    if row.count == 1:
        return "low", "possible", explanation
    return "medium", "likely", explanation
