"""Tells whether each TLS session was used, or how it ended without data.

TLS 1.3 encrypts its records' types, so without keys only their sizes can be judged. After the Client Hello:

    server   Server Hello ... Finished
    client   [CCS] [Certificate] Finished [close_notify]    the client's *second flight*, or else an alert
    server   tickets and data, or else an alert

Three tables are made, each from those before it: `tls_sessions`, `tls_traffic` and `tls_outcomes`.
"""

from capsift.framing.tcp_flags import FIN, RST
from capsift.packets.index.query_steps import with_tables

from .context import NetworkContext

_AT_ONCE_S = 1
"""A session ended *at once* if it closed this soon after the Server Hello. A browser's spare one stays open longer."""
_MAX_PACKETS = 40
# The sizes of TLS 1.3's records. A Change Cipher Spec (CCS) may come before any other.
_CCS_BYTES = 6
_ALERT_BYTES = 24
_FINISHED_BYTES = 58
_SHA384_FINISHED_BYTES = 74
# A handshake message's type, and a record's content type.
_CLIENT_HELLO = 1
_APPLICATION_DATA = 23

# Each session over TCP that has both Hellos.
_TLS_SESSIONS = f"""
SELECT stream, tls.client, tls.server, tls.server_port, sni, frame, time, cert_frame,
    alert NOT NULL AS has_readable_alert,
    version = 'TLS 1.3' AND NOT decrypted AS has_encrypted_record_types,
    if(cipher LIKE '%SHA384', {_SHA384_FINISHED_BYTES}, {_FINISHED_BYTES}) AS finished_bytes,
    -- It has few packets, and was captured to its end without loss.
    packets <= {_MAX_PACKETS} AND lost_segments = 0 AND state IN ('closed', 'reset') AS is_brief
FROM tls JOIN connections USING (transport, stream)
WHERE transport = 'tcp' AND ja3 NOT NULL AND version NOT NULL
"""

# The packets of the brief sessions.
_BRIEF_PACKETS = f"""
SELECT stream, frame, time, from_client, seq, payload_bytes,
    tcp_flags & {FIN | RST} > 0 AS closes,
    list_contains("tls.handshake.type", '{_CLIENT_HELLO}') AS is_hello,
    -- A packet that the recorder cut short may hold anything.
    list_contains("tls.record.content_type", '{_APPLICATION_DATA}') OR captured_length < length AS may_hold_data
FROM packets LEFT JOIN details USING (frame)
WHERE transport = 'tcp' AND stream IN (SELECT stream FROM tls_sessions WHERE is_brief)
"""

# The data and closing packets among them, without retransmissions.
_FIRST_COPIES = """
FROM brief_packets WHERE payload_bytes > 0 OR closes
QUALIFY row_number() OVER (PARTITION BY stream, from_client, seq, payload_bytes ORDER BY frame) = 1
"""

# Those that came after their session's last Client Hello.
_AFTER_HELLO = "FROM first_copies QUALIFY frame > max(frame) FILTER (is_hello) OVER (PARTITION BY stream)"

# The frame in which each client's second flight begins: its first segment that holds more than a CCS.
_SECOND_FLIGHTS = f"""
SELECT stream, min(frame) AS second_flight_frame
FROM after_hello WHERE from_client AND payload_bytes > {_CCS_BYTES} GROUP BY stream
"""

# What each brief session carried after its last Client Hello.
_TOTALS = """
SELECT stream,
    coalesce(sum(payload_bytes) FILTER (from_client), 0) AS client_bytes_after_hello,
    sum(payload_bytes) FILTER (NOT from_client AND frame > second_flight_frame) AS server_bytes_after_second_flight,
    arg_max(payload_bytes, frame) FILTER (from_client AND payload_bytes > 0) AS last_client_segment_bytes,
    coalesce(bool_or(may_hold_data), false) AS may_hold_data,
    min(frame) FILTER (closes) AS closing_frame,
    arg_min(from_client, frame) FILTER (closes) AS client_closed_first,
    min(time) FILTER (closes) - min(time) FILTER (NOT from_client) AS server_hello_to_close_s
FROM after_hello LEFT JOIN second_flights USING (stream) GROUP BY stream
"""

_TLS_TRAFFIC = with_tables(
    brief_packets=_BRIEF_PACKETS,
    first_copies=_FIRST_COPIES,
    after_hello=_AFTER_HELLO,
    second_flights=_SECOND_FLIGHTS,
    select=_TOTALS,
)

# Each session, with the signs of how it ended. Only brief sessions have a row in `tls_traffic`.
_SIGNS = f"""
SELECT *,
    is_brief AND coalesce(server_hello_to_close_s <= {_AT_ONCE_S}, false) AS ended_at_once,
    client_bytes_after_hello IN (0, {_CCS_BYTES}) AS client_sent_nothing,
    client_bytes_after_hello IN ({_ALERT_BYTES}, {_CCS_BYTES + _ALERT_BYTES}) AS client_sent_only_alert,
    -- Beside the Finished there may be a CCS, a close_notify alert, or both.
    client_bytes_after_hello - finished_bytes IN (0, {_CCS_BYTES}, {_ALERT_BYTES}, {_CCS_BYTES + _ALERT_BYTES})
        AS client_sent_only_finished,
    -- If the client left first, by closing or with a close_notify, the server's alert is just its own close_notify.
    client_closed_first OR last_client_segment_bytes = {_ALERT_BYTES} AS client_left_first,
    server_bytes_after_second_flight = {_ALERT_BYTES} AND NOT client_left_first AS server_sent_only_alert
FROM tls_sessions LEFT JOIN tls_traffic USING (stream)
"""

# Each session with its `outcome`. `create_tls_outcomes` says what each means.
_JUDGED_SESSIONS = """
SELECT client, server, sni, server_port, frame, closing_frame, cert_frame, time,
    CASE WHEN has_readable_alert THEN 'readable_alert'
        WHEN NOT ended_at_once THEN 'used'
        WHEN NOT has_encrypted_record_types THEN if(may_hold_data, 'used', 'no_data')
        WHEN client_sent_only_alert THEN 'client_alert'
        WHEN client_sent_nothing OR client_sent_only_finished THEN 'no_data'
        WHEN server_sent_only_alert THEN 'server_alert'
        ELSE 'used' END AS outcome
FROM signs
"""

_TLS_OUTCOMES = with_tables(signs=_SIGNS, select=_JUDGED_SESSIONS)


def create_tls_outcomes(packets: NetworkContext) -> None:
    """Create the table `tls_outcomes`, with a row for each session. Its `outcome` is one of these:

    - `readable_alert`: it failed, and another check says why.
    - `used`: it carried data, or did not end at once.
    - `client_alert`: the client sent an alert in place of its Finished.
    - `no_data`: the client sent at most its Finished and a close_notify.
    - `server_alert`: the client sent more, such as an empty Certificate, and the server answered with an alert alone.
    """
    packets.create_table("tls_sessions", _TLS_SESSIONS)
    packets.create_table("tls_traffic", _TLS_TRAFFIC)
    packets.create_table("tls_outcomes", _TLS_OUTCOMES)
