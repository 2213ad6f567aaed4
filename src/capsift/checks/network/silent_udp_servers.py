"""QUIC, VPN and time servers that stayed silent while a client kept trying to reach them over UDP."""

from collections.abc import Iterator
from dataclasses import dataclass

from capsift.checks.evidence import frames_as_evidence
from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import NETWORK_CHECKS, check
from capsift.wording import counted

from . import display_filters
from .context import MANY_HOSTS, NetworkContext, PairRow

_MIN_TRIES = 3
_MIN_SPAN_S = 1.9
_NTP_PORT = 123
_WIREGUARD_INITIATION, _WIREGUARD_RESPONSE = 1, 2
# WireGuard repeats a failed handshake after 5 s and some jitter, and renews a good one after two minutes.
_MIN_WIREGUARD_RETRY_S = 4
_MAX_WIREGUARD_RETRY_S = 7
_BACK_OFF_FACTOR = 1.5

# By protocol: what the client sent, and what may explain the silence.
_WORDING = {
    "quic": ("packets of a QUIC handshake", "A firewall drops UDP, or the server does not speak QUIC."),
    "wg": (
        "WireGuard handshakes",
        "The peer is down, a firewall drops the packets, or a key is wrong, which WireGuard does not report.",
    ),
    "openvpn": (
        "packets of an OpenVPN handshake",
        "The server is down, a firewall drops the packets, or the tls-auth or tls-crypt key is wrong.",
    ),
    "ntp": ("NTP requests", "The server is down or does not serve this client, or a firewall drops the packets."),
}

# Each of the next four queries returns the `frame` of every try that failed. The capture may lack the way back, so
# where the protocol allows, the client's own behaviour must show that it heard nothing.
# They are parts of `_SILENT_SERVERS`, whose `to_silent_servers` holds the packets of unanswered UDP connections.

# A QUIC client changes to the server's connection id as soon as it hears from it.
_QUIC_TRIES = """
SELECT unnest(list(frame)) AS frame FROM to_silent_servers LEFT JOIN details USING (frame)
WHERE stream IN (SELECT stream FROM tls WHERE protocol = 'quic' AND ja3 NOT NULL)
GROUP BY stream HAVING count(DISTINCT "quic.dcid"[1]) = 1
"""
# Either peer may begin a handshake, also in a tunnel that worked before. One that it soon repeats did not succeed.
# This also returns `was_answered`, which is NULL for the tries of the other protocols.
_WIREGUARD_TRIES = f"""
WITH handshakes AS (
    SELECT frame, time, stream, from_client, "wg.type"[1] AS kind,
        coalesce(lead(kind) OVER (PARTITION BY stream ORDER BY frame) = '{_WIREGUARD_RESPONSE}', false) AS was_answered
    FROM details JOIN packets USING (frame) WHERE kind IN ('{_WIREGUARD_INITIATION}', '{_WIREGUARD_RESPONSE}')
), initiations AS (
    SELECT *, coalesce(lead(time) OVER (PARTITION BY stream, from_client ORDER BY frame) - time
        BETWEEN {_MIN_WIREGUARD_RETRY_S} AND {_MAX_WIREGUARD_RETRY_S}, false) AS was_repeated
    FROM handshakes WHERE kind = '{_WIREGUARD_INITIATION}'
), in_runs AS (
    -- Consecutive repeated initiations share a `run`, since only one that was not repeated raises the count.
    SELECT *, count_if(NOT was_repeated) OVER (PARTITION BY stream, from_client ORDER BY frame) AS run FROM initiations
)
SELECT frame, was_answered FROM in_runs WHERE was_repeated
QUALIFY count(*) OVER (PARTITION BY stream, from_client, run) >= {_MIN_TRIES}
"""
# OpenVPN repeats its first packet after ever longer pauses. Its keep-alives are of one size too, but evenly spaced.
_OPENVPN_TRIES = f"""
WITH with_pauses AS (
    SELECT *, time - lag(time) OVER (PARTITION BY stream ORDER BY frame) AS pause
    FROM to_silent_servers WHERE protocol = 'openvpn'
)
SELECT unnest(list(frame)) AS frame FROM with_pauses
GROUP BY stream HAVING count(DISTINCT payload_bytes) = 1 AND max(pause) >= {_BACK_OFF_FACTOR} * min(pause)
"""
# An NTP client may take a new port for each request, so the server must be silent on all of them.
_NTP_TRIES = f"""
SELECT frame FROM to_silent_servers WHERE protocol = 'ntp' AND dst_port = {_NTP_PORT}
    AND (dst, src) NOT IN (SELECT (src, dst) FROM packets WHERE transport = 'udp' AND src_port = {_NTP_PORT})
"""

_SILENT_SERVERS = f"""
WITH to_silent_servers AS (
    SELECT frame, time, stream, c.protocol, src, dst, dst_port, payload_bytes
    FROM packets JOIN connections c USING (transport, stream)
    WHERE transport = 'udp' AND c.protocol IN ('quic', 'openvpn', 'ntp') AND state = 'unanswered' AND NOT one_way
), tries AS (
    ({_QUIC_TRIES}) UNION ALL ({_OPENVPN_TRIES}) UNION ALL ({_NTP_TRIES}) UNION ALL BY NAME ({_WIREGUARD_TRIES})
), by_service AS (
    -- A row for each client that kept trying one port of one server.
    SELECT c.protocol, src AS client, dst AS server, dst_port AS port, mode(server_name) AS server_name,
        count(*) AS count, min(time) AS time, max(time) AS ended, min(frame) AS frame,
        count(*) FILTER (was_answered) > count(*) / 2 AS were_answered
    FROM tries JOIN packets USING (frame) JOIN connections c USING (transport, stream)
    WHERE c.protocol IN {tuple(_WORDING)} AND NOT is_multicast_or_broadcast(dst)
        -- An ICMP error has its own finding.
        AND NOT EXISTS (FROM packets e
            WHERE (e.quoted_src, e.quoted_dst, e.quoted_dst_port) = (packets.src, packets.dst, packets.dst_port))
    GROUP BY ALL HAVING count(*) >= {_MIN_TRIES} AND ended - min(packets.time) >= {_MIN_SPAN_S}
), judged AS (
    -- Whether many pairs of hosts failed on this port, and whether the client found another way.
    SELECT *, count(*) OVER (PARTITION BY protocol, port) > {MANY_HOSTS} AS is_widespread,
        protocol = 'quic' AND EXISTS (FROM connections c WHERE c.transport = 'tcp' AND server_payload > 0
            AND (c.client, c.server, c.server_port) = (s.client, s.server, s.port)) AS used_tcp,
        protocol = 'ntp' AND EXISTS (FROM connections c
            WHERE c.protocol = 'ntp' AND state = 'answered' AND c.client = s.client) AS used_other_server
    FROM by_service s
)
-- A firewall that drops a port does so for every pair of hosts. Many pairs are one finding, which names the first.
SELECT protocol, port, used_tcp, used_other_server, were_answered, count(*) AS pairs, arg_min(client, frame) AS client,
    arg_min(server, frame) AS server, arg_min_null(server_name, frame) AS server_name, arg_min(count, frame) AS count,
    arg_min(ended - time, frame) AS span_s, earliest(frame) AS frames, min(time) AS time
FROM judged
GROUP BY protocol, port, used_tcp, used_other_server, were_answered,
    if(is_widespread, NULL, [judged.client, judged.server])
ORDER BY min(frame)
"""


@dataclass(frozen=True, kw_only=True)
class _SilentServer(PairRow):
    protocol: str
    port: int
    pairs: int
    """How many pairs of hosts fared alike. The other fields are about the first."""
    count: int
    span_s: float
    were_answered: bool
    """The capture has answers, which the client did not get or accept."""
    used_tcp: bool
    used_other_server: bool


@check(NETWORK_CHECKS, "silent_udp_servers", order=26, kinds=["no_response"])
def silent_udp_servers(packets: NetworkContext) -> Iterator[Finding]:
    for row in packets.select(_SilentServer, _SILENT_SERVERS):
        summary = _describe_tries(packets, row)
        if row.used_tcp:
            summary += " The client reached it over TCP."
        if row.used_other_server:
            summary += " Another time server answered."
        display_filter = f"udp.dstport == {row.port}"
        if row.pairs == 1:
            display_filter = display_filters.between(row.client, row.server, display_filter)
        else:
            summary += f" The same happened between {counted(row.pairs - 1, 'other [pair|pairs]')} of hosts."
        severity: Severity = "low" if row.used_tcp or row.used_other_server else "medium"
        evidence = frames_as_evidence(row.frames, display_filter, count=row.count, span_s=row.span_s, port=row.port)
        yield Finding("no_response", severity, "likely", summary, evidence, hosts=packets.hosts(row), time=row.time)


def _describe_tries(packets: NetworkContext, row: _SilentServer) -> str:
    """Return what the client kept sending, and what may explain that."""
    client, server = packets.describe_ends(row)
    sent, explanation = _WORDING[row.protocol]
    tries = f"{row.count} {sent} that {client} sent to UDP port {row.port} in {row.span_s:.1f} s"
    if row.were_answered:
        return f"{server} answered {tries}, but that peer kept trying. The answers do not reach it, or a key is wrong."
    return f"{server} did not answer {tries}. {explanation}"
