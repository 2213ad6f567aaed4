"""QUIC: each session with its version, server name and connection id."""

from .framework.protocol import PROTOCOLS, Protocol

SUMMARY = Protocol(
    layers=("quic",),
    own_columns={"connection_id"},
    facts="SELECT count(*) AS sessions, count(*) FILTER (decrypted) AS decrypted FROM tls WHERE protocol = 'quic'",
    views={
        "sessions": """
            WITH headers AS (
                SELECT transport, stream, arg_max(num("quic.version"), frame) AS quic_version,
                    arg_min("quic.dcid"[1], frame) AS connection_id, max(num("quic.cc.error_code")) AS close_error
                FROM packet_details WHERE coalesce("quic.version", "quic.dcid", "quic.key_phase") NOT NULL GROUP BY 1, 2
            )
            SELECT stream AS udp_stream, c.client, endpoint(c.server, c.server_port) AS server, sni,
                quic_version AS "version@quic.version", alpn, connection_id, packets, bytes, decrypted,
                close_error AS "close_error@quic.cc.error_code", first_frame AS frame
            FROM tls JOIN connections c USING (transport, stream) LEFT JOIN headers USING (transport, stream)
            WHERE tls.protocol = 'quic' ORDER BY first_frame""",
    },
)
PROTOCOLS.add("quic", SUMMARY, order=80)
