"""The query for the working table `handshakes`: a row for each stream with a TLS handshake, alert or decrypted data."""

from .query_steps import with_tables

# The types of handshake messages.
_CLIENT_HELLO = 1
_SERVER_HELLO = 2
_FINISHED = 20
_APPLICATION_DATA = 23  # a type of record
_CLOSE_NOTIFY = 0  # the alert for the orderly end of a session

# What each frame of those streams tells. Each tshark field is a list, so `[1]` is its first value in the frame.
_TLS_FRAMES = f"""
SELECT frame, transport, stream, from_client,
    list_contains("tls.handshake.type", '{_CLIENT_HELLO}') AS is_client_hello,
    list_contains("tls.handshake.type", '{_SERVER_HELLO}') AS is_server_hello,
    "tls.handshake.extensions_server_name"[1] AS sni,
    replace("tls.handshake.random"[1], ':', '') AS random,
    "tls.handshake.ja3"[1] AS ja3,
    "tls.handshake.ja3s"[1] AS ja3s,
    "tls.handshake.ja4"[1] AS ja4,
    "tls.handshake.extensions_alpn_str"[1] AS alpn,
    coalesce("tls.handshake.extensions.supported_version", "tls.handshake.version")[1] AS version,
    "tls.handshake.ciphersuite"[1] AS cipher,
    md5("tls.handshake.certificate"[1]) AS certificate_digest,
    "tls.alert_message.desc"[1] AS alert_code,
    "tls.alert_message.level"[1] AS alert_level,
    -- These can be read only with the keys: Finished, the inner type of a TLS 1.3 record, and QUIC's key phase.
    list_contains("tls.handshake.type", '{_FINISHED}') AS has_finished,
    "tls.record.opaque_type" NOT NULL
        AND list_contains("tls.record.content_type", '{_APPLICATION_DATA}') AS has_tls13_data,
    "quic.key_phase" NOT NULL AS has_quic_data
FROM details JOIN packets USING (frame)
WHERE "tls.handshake.type" NOT NULL OR "tls.alert_message.desc" NOT NULL
    OR "quic.key_phase" NOT NULL OR "tls.record.opaque_type" NOT NULL
"""

# Those frames, summed up for each stream. `arg_min(x, frame)` is the earliest x, and `arg_max(x, frame)` the latest.
_BY_STREAM = f"""
SELECT transport, stream,
    -- What the client offered.
    min(frame) FILTER (is_client_hello) AS hello_frame,
    arg_min(random, frame) FILTER (is_client_hello) AS random,
    arg_min(sni, frame) AS sni,
    arg_min(ja3, frame) AS ja3,
    arg_min(ja4, frame) AS ja4,
    -- What the server chose.
    bool_or(is_server_hello) AS answered,
    arg_max(ja3s, frame) AS ja3s,
    arg_min(alpn, frame) FILTER (NOT is_client_hello) AS alpn,
    TRY_CAST(arg_max(version, frame) FILTER (is_server_hello) AS INTEGER) AS version_code,
    TRY_CAST(arg_max(cipher, frame) FILTER (is_server_hello) AS INTEGER) AS cipher_code,
    -- The server's certificate. `digest` is its key in the table `certificates`.
    min(frame) FILTER (NOT from_client AND certificate_digest NOT NULL) AS cert_frame,
    arg_min(certificate_digest, frame) FILTER (NOT from_client) AS digest,
    -- How the session went on.
    arg_min(struct_pack(frame, alert_code, alert_level, from_client), frame)
        FILTER (alert_code != '{_CLOSE_NOTIFY}') AS first_alert,
    bool_or(has_finished) AS read_finished,
    bool_or(has_quic_data OR has_tls13_data) AS read_data
FROM tls_frames WHERE stream NOT NULL GROUP BY transport, stream
"""

HANDSHAKES = with_tables(tls_frames=_TLS_FRAMES, select=_BY_STREAM)
