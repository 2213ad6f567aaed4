"""TLS sessions that ended right after their handshake, with no readable alert to say why.

A client that checks the certificate's name after the handshake just closes, and TLS 1.3 encrypts its alerts. What is
left to go by is the size of the records.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.packets.tcp_flags import FIN, RST
from capsift.wording import counted

from . import display_filters
from .context import NetworkContext, PairRow

_AT_ONCE_S = 1
"""A browser's spare connection stays open for longer than this."""
_MAX_PACKETS = 40
# The sizes of TLS 1.3's records. Any of them may follow a Change Cipher Spec (CCS).
_CCS_BYTES = 6
_ALERT_BYTES = 24
_FINISHED_BYTES = "if(cipher LIKE '%SHA384', 74, 58)"
# A handshake message's type, and a record's content type.
_CLIENT_HELLO = 1
_APPLICATION_DATA = 23
# A health check connects several times, at long and even intervals. The ratio is of the shortest to the longest.
_MIN_PROBES = 4
_MIN_PROBE_INTERVAL_S = 0.9
_MIN_INTERVAL_RATIO = 0.8
_ALERT_EXPLANATIONS = {
    "client_alert": "The client sent a record of an alert's size, as when it rejects the certificate.",
    "server_alert": "The server sent a record of an alert's size, as when it wants a client certificate.",
}

# Each TLS session. `is_opaque` says that its records' types are encrypted, so only their sizes can be judged.
# `is_brief` says that it has few packets, and was captured to its end without loss.
_SESSIONS = f"""
SELECT stream, t.client, t.server, sni, t.server_port, t.frame, t.time, cipher, cert_frame,
    version = 'TLS 1.3' AND NOT decrypted AS is_opaque, alert NOT NULL AS has_readable_alert,
    packets <= {_MAX_PACKETS} AND lost_segments = 0 AND state IN ('closed', 'reset') AS is_brief
FROM tls t JOIN connections USING (transport, stream) WHERE transport = 'tcp' AND ja3 NOT NULL AND version NOT NULL
"""

# What each brief session carried after its Client Hello. `lasted_s` runs from the server's first packet to the close.
_TRAFFIC_AFTER_HELLO = f"""
-- The data and closing packets. Only the first copy of a segment counts.
WITH segments AS (
    SELECT stream, frame, time, from_client, seq, payload_bytes, tcp_flags & {FIN | RST} > 0 AS closes,
        captured_length < length OR list_contains("tls.record.content_type", '{_APPLICATION_DATA}') AS may_hold_data,
        list_contains("tls.handshake.type", '{_CLIENT_HELLO}') AS is_hello,
        frame > max(frame) FILTER (is_hello) OVER (PARTITION BY stream) AS follows_hello
    FROM (FROM packets WHERE transport = 'tcp') SEMI JOIN (FROM tls_sessions WHERE is_brief) USING (stream)
    LEFT JOIN details USING (frame) WHERE payload_bytes > 0 OR closes
    QUALIFY row_number() OVER (PARTITION BY stream, from_client, seq, payload_bytes ORDER BY frame) = 1
),
-- `second_flight` is the frame in which the client goes on with its handshake.
after_hello AS (
    SELECT *, min(frame) FILTER (from_client AND payload_bytes > {_CCS_BYTES}) OVER session AS second_flight
    FROM segments WHERE follows_hello WINDOW session AS (PARTITION BY stream)
)
SELECT stream, coalesce(sum(payload_bytes) FILTER (from_client), 0) AS client_bytes_after_hello,
    sum(payload_bytes) FILTER (NOT from_client AND frame > second_flight) AS server_bytes_after_second_flight,
    arg_max(payload_bytes, frame) FILTER (from_client AND payload_bytes > 0) AS last_client_segment_bytes,
    coalesce(bool_or(may_hold_data), false) AS may_hold_data, min(frame) FILTER (closes) AS closing_frame,
    arg_min(from_client, frame) FILTER (closes) AS client_closed,
    min(time) FILTER (closes) - min(time) FILTER (NOT from_client) AS lasted_s
FROM after_hello GROUP BY ALL
"""

# Each session with its `outcome`:
# - readable_alert: it failed, and another check says why;
# - used: it carried data, or did not end at once;
# - client_alert: the client sent an alert in place of its Finished;
# - no_data: the client sent at most its Finished and a close_notify;
# - server_alert: the client sent more, such as an empty Certificate, and the server answered with an alert alone.
_OUTCOMES = f"""
SELECT *,
    is_brief AND coalesce(lasted_s <= {_AT_ONCE_S}, false) AS ended_at_once,
    {_FINISHED_BYTES} AS finished_bytes,
    client_bytes_after_hello IN (0, {_CCS_BYTES}) AS client_sent_nothing,
    client_bytes_after_hello IN ({_ALERT_BYTES}, {_CCS_BYTES + _ALERT_BYTES}) AS client_sent_only_alert,
    -- Beside the Finished there may be a CCS, a close_notify alert, or both.
    client_bytes_after_hello - finished_bytes IN (0, {_CCS_BYTES}, {_ALERT_BYTES}, {_CCS_BYTES + _ALERT_BYTES})
        AS client_sent_only_finished,
    -- If the client left first, by closing or with a close_notify, the server's alert is just its own close_notify.
    client_closed OR last_client_segment_bytes = {_ALERT_BYTES} AS client_left_first,
    server_bytes_after_second_flight = {_ALERT_BYTES} AND NOT client_left_first AS server_sent_only_alert,
    CASE WHEN has_readable_alert THEN 'readable_alert'
        WHEN NOT ended_at_once THEN 'used'
        WHEN NOT is_opaque THEN if(may_hold_data, 'used', 'no_data')
        WHEN client_sent_only_alert THEN 'client_alert'
        WHEN client_sent_nothing OR client_sent_only_finished THEN 'no_data'
        WHEN server_sent_only_alert THEN 'server_alert'
        ELSE 'used' END AS outcome
FROM tls_sessions LEFT JOIN ({_TRAFFIC_AFTER_HELLO}) USING (stream)
"""

# The unused sessions, grouped by client, service and outcome.
_UNUSED = f"""
-- A session's siblings are the other sessions of that client with that service.
WITH with_siblings AS (
    SELECT *, bool_or(outcome = 'used') OVER service AS has_used_sibling,
        time - lag(time) OVER (service ORDER BY time) AS interval_s
    FROM tls_outcomes WINDOW service AS (PARTITION BY client, server, server_port, sni)
),
-- If a sibling was used, the client has nothing against the server, and only an alert still counts.
unused AS (
    FROM with_siblings
    WHERE outcome IN ('client_alert', 'server_alert') OR (outcome = 'no_data' AND NOT has_used_sibling)
)
SELECT client, server, sni AS server_name, server_port AS port, outcome, has_used_sibling, count(*) AS count,
    count(*) >= {_MIN_PROBES} AND min(interval_s) >= {_MIN_PROBE_INTERVAL_S}
        AND min(interval_s) >= {_MIN_INTERVAL_RATIO} * max(interval_s) AS is_periodic,
    flatten(earliest([frame, closing_frame])) AS frames, min(time) AS time
FROM unused GROUP BY ALL
-- A lone session is reported only if its certificate is unreadable. A readable one has a check of its own.
HAVING count(*) > 1 OR count(cert_frame) = 0 ORDER BY count DESC, time
"""


@dataclass(frozen=True, kw_only=True)
class _Unused(PairRow):
    port: int
    outcome: str
    has_used_sibling: bool
    """Whether another session of this client with this service was used."""
    count: int
    is_periodic: bool


@check(NETWORK_CHECKS, "tls_unused", order=91, kinds=["tls_failure"])
def unused_sessions(packets: NetworkContext) -> Iterator[Finding]:
    packets.create_table("tls_sessions", _SESSIONS)
    packets.create_table("tls_outcomes", _OUTCOMES)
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
        return "low", "likely", f"{_ALERT_EXPLANATIONS[row.outcome]} Other sessions between them carried data."
    if row.outcome in _ALERT_EXPLANATIONS:
        return "medium", "likely", _ALERT_EXPLANATIONS[row.outcome]
    if row.is_periodic:
        return "info", "possible", "They carried no data and came at even intervals, as health checks do."
    explanation = "No data was sent, as when the client rejects the certificate's name or issuer, or only probes."
    if row.count == 1:
        return "low", "possible", explanation
    return "medium", "likely", explanation
