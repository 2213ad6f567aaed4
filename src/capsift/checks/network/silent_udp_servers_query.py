"""The query that finds UDP clients that kept trying a QUIC, OpenVPN, NTP or WireGuard server in vain.

A *try* is a packet that got its sender nowhere. The capture may lack the way back, so a missing answer proves little.
Where the protocol allows, the client's own behaviour must show that it heard nothing.
"""

from dataclasses import dataclass

from capsift.packets.index.query_steps import with_tables

from .context import MANY_HOSTS, PairRow

_MIN_TRIES = 3
_MIN_SPAN_S = 1.9
_NTP_PORT = 123
_WIREGUARD_INITIATION, _WIREGUARD_RESPONSE = 1, 2
# WireGuard repeats a failed handshake after 5 s and some jitter, and renews a good one after two minutes.
_MIN_WIREGUARD_RETRY_S = 4
_MAX_WIREGUARD_RETRY_S = 7
_BACK_OFF_FACTOR = 1.5


@dataclass(frozen=True, kw_only=True)
class SilentServer(PairRow):
    protocol: str
    port: int
    pairs: int
    """How many pairs of hosts fared alike. The other fields are about the first pair."""
    count: int
    """How many tries the client made."""
    span_s: float
    were_answered: bool
    """The capture has answers, which the client did not get or accept."""
    used_tcp: bool
    used_other_server: bool


# The packets of unanswered UDP connections, except those whose way back is known not to be captured (`one_way`).
_UNANSWERED_PACKETS = """
SELECT frame, time, stream, connections.protocol, src, dst, dst_port, payload_bytes
FROM packets JOIN connections USING (transport, stream)
WHERE transport = 'udp' AND connections.protocol IN ('quic', 'openvpn', 'ntp') AND state = 'unanswered' AND NOT one_way
"""

# The tries of QUIC. A client changes to the server's connection id as soon as it hears from the server.
# A session has a `ja3` fingerprint only if its ClientHello, and so its beginning, was captured.
_QUIC_TRIES = """
SELECT frame FROM unanswered_packets LEFT JOIN details USING (frame)
WHERE stream IN (SELECT stream FROM tls WHERE protocol = 'quic' AND ja3 NOT NULL)
QUALIFY count(DISTINCT "quic.dcid"[1]) OVER (PARTITION BY stream) = 1
"""

# The unanswered packets of OpenVPN, each with the pause before it.
_OPENVPN_PACKETS = """
SELECT *, time - lag(time) OVER (PARTITION BY stream ORDER BY frame) AS pause
FROM unanswered_packets WHERE protocol = 'openvpn'
"""

# The tries of OpenVPN, which repeats its first packet after ever longer pauses. Keep-alives are evenly spaced.
_OPENVPN_TRIES = f"""
SELECT frame FROM openvpn_packets
WINDOW same_stream AS (PARTITION BY stream)
QUALIFY count(DISTINCT payload_bytes) OVER same_stream = 1
    AND max(pause) OVER same_stream >= {_BACK_OFF_FACTOR} * min(pause) OVER same_stream
"""

# The tries of NTP. A client may take a new port for each request, so the server must be silent on all of them.
_NTP_TRIES = f"""
SELECT frame FROM unanswered_packets
WHERE protocol = 'ntp' AND dst_port = {_NTP_PORT}
    AND (dst, src) NOT IN (SELECT (src, dst) FROM packets WHERE transport = 'udp' AND src_port = {_NTP_PORT})
"""

# The handshake messages of WireGuard. Either peer may begin a handshake, also in a tunnel that worked before.
_WIREGUARD_MESSAGES = f"""
SELECT frame, time, stream, from_client,
    "wg.type"[1] AS kind,
    lead(kind) OVER (PARTITION BY stream ORDER BY frame) = '{_WIREGUARD_RESPONSE}' AS was_answered
FROM details JOIN packets USING (frame) WHERE kind IN ('{_WIREGUARD_INITIATION}', '{_WIREGUARD_RESPONSE}')
"""

# The messages that begin a handshake. One that its sender soon repeated did not succeed.
_WIREGUARD_INITIATIONS = f"""
SELECT *,
    lead(time) OVER (PARTITION BY stream, from_client ORDER BY frame) - time AS until_next_s,
    coalesce(until_next_s BETWEEN {_MIN_WIREGUARD_RETRY_S} AND {_MAX_WIREGUARD_RETRY_S}, false) AS was_repeated
FROM wireguard_messages WHERE kind = '{_WIREGUARD_INITIATION}'
"""

# Each initiation with its `run`, a number that consecutive repeated ones share:
#     was_repeated   yes  yes  no  yes
#     run             0    0    1   1
_WIREGUARD_RUNS = """
SELECT *, count_if(NOT was_repeated) OVER (PARTITION BY stream, from_client ORDER BY frame) AS run
FROM wireguard_initiations
"""

# The tries of WireGuard: the initiations that failed several times in a row.
_WIREGUARD_TRIES = f"""
SELECT frame, was_answered FROM wireguard_runs WHERE was_repeated
QUALIFY count(*) OVER (PARTITION BY stream, from_client, run) >= {_MIN_TRIES}
"""

# The tries of all four protocols.
_TRIES = """
SELECT frame, false AS was_answered FROM quic_tries
UNION ALL SELECT frame, false FROM openvpn_tries
UNION ALL SELECT frame, false FROM ntp_tries
UNION ALL SELECT frame, was_answered FROM wireguard_tries
"""

# The clients and services with an ICMP error, which has its own finding.
# The `quoted_` columns of an ICMP error describe the packet that caused the error.
_REFUSED_BY_ICMP = """
SELECT quoted_src AS src, quoted_dst AS dst, quoted_dst_port AS dst_port FROM packets WHERE quoted_src NOT NULL
"""

# The tries at a single host that no ICMP error explains.
_UNEXPLAINED_TRIES = """
SELECT frame, time, was_answered, connections.protocol, src, dst, dst_port, server_name
FROM tries JOIN packets USING (frame) JOIN connections USING (transport, stream)
ANTI JOIN refused_by_icmp USING (src, dst, dst_port)
WHERE connections.protocol IN ('quic', 'openvpn', 'ntp', 'wg') AND NOT is_multicast_or_broadcast(dst)
"""

# Each client that kept trying one port of one server.
_FAILURES = f"""
SELECT protocol, src AS client, dst AS server, dst_port AS port,
    mode(server_name) AS server_name,
    count(*) AS count,
    count(*) FILTER (was_answered) > count(*) / 2 AS were_answered,
    max(time) - min(time) AS span_s,
    min(frame) AS frame,
    min(time) AS time
FROM unexplained_tries GROUP BY protocol, src, dst, dst_port
HAVING count >= {_MIN_TRIES} AND span_s >= {_MIN_SPAN_S}
"""

# The clients and services whose server sent data over TCP.
_TCP_SERVICES = "SELECT (client, server, server_port) FROM connections WHERE transport = 'tcp' AND server_payload > 0"

# The clients that some time server answered.
_NTP_CLIENTS = "SELECT client FROM connections WHERE protocol = 'ntp' AND state = 'answered'"

# Each failure, with whether its client found another way.
_JUDGED_FAILURES = f"""
SELECT *,
    protocol = 'quic' AND (client, server, port) IN (FROM tcp_services) AS used_tcp,
    protocol = 'ntp' AND client IN (FROM ntp_clients) AS used_other_server,
    -- A firewall that drops a port does so for every pair of hosts, so many pairs are one finding.
    count(*) OVER (PARTITION BY protocol, port) > {MANY_HOSTS} AS is_widespread,
    if(is_widespread, NULL, [client, server]) AS pair_unless_widespread
FROM failures
"""

# A row for each failure, except that the widespread ones of a port share a row, which describes the first.
_MERGED_FAILURES = """
SELECT protocol, port, used_tcp, used_other_server, were_answered,
    count(*) AS pairs,
    arg_min(client, frame) AS client,
    arg_min(server, frame) AS server,
    arg_min_null(server_name, frame) AS server_name,
    arg_min(count, frame) AS count,
    arg_min(span_s, frame) AS span_s,
    earliest(frame) AS frames,
    min(time) AS time
FROM judged_failures
GROUP BY protocol, port, used_tcp, used_other_server, were_answered, pair_unless_widespread
ORDER BY min(frame)
"""

SILENT_SERVERS = with_tables(
    unanswered_packets=_UNANSWERED_PACKETS,
    quic_tries=_QUIC_TRIES,
    openvpn_packets=_OPENVPN_PACKETS,
    openvpn_tries=_OPENVPN_TRIES,
    ntp_tries=_NTP_TRIES,
    wireguard_messages=_WIREGUARD_MESSAGES,
    wireguard_initiations=_WIREGUARD_INITIATIONS,
    wireguard_runs=_WIREGUARD_RUNS,
    wireguard_tries=_WIREGUARD_TRIES,
    tries=_TRIES,
    refused_by_icmp=_REFUSED_BY_ICMP,
    unexplained_tries=_UNEXPLAINED_TRIES,
    failures=_FAILURES,
    tcp_services=_TCP_SERVICES,
    ntp_clients=_NTP_CLIENTS,
    judged_failures=_JUDGED_FAILURES,
    select=_MERGED_FAILURES,
)
"""The query for rows of `SilentServer`."""
