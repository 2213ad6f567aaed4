"""QUIC: each session with its version, server name and connection id."""

from capsift.packets.index.query_steps import with_tables

from .framework.protocol import PROTOCOLS, Protocol

# For each connection, from its QUIC packets: the last version, the first connection id, and the highest error code
# with which it was closed. `num` gives a field's first value as a number.
_HEADERS = """
SELECT transport, stream,
    arg_max(num("quic.version"), frame) AS quic_version,
    arg_min("quic.dcid"[1], frame) AS connection_id,
    max(num("quic.cc.error_code")) AS close_error
FROM packet_details WHERE coalesce("quic.version", "quic.dcid", "quic.key_phase") NOT NULL
GROUP BY transport, stream
"""

# Each session, with the facts from its headers and from its TLS handshake. A column named `label@field` is shown as
# `label`, with Wireshark's names in place of that field's numbers.
_SESSIONS = """
SELECT stream AS udp_stream,
    connections.client,
    endpoint(connections.server, connections.server_port) AS server,
    tls.sni,
    headers.quic_version AS "version@quic.version",
    tls.alpn, headers.connection_id, connections.packets, connections.bytes, tls.decrypted,
    headers.close_error AS "close_error@quic.cc.error_code",
    connections.first_frame AS frame
FROM tls JOIN connections USING (transport, stream) LEFT JOIN headers USING (transport, stream)
WHERE tls.protocol = 'quic' ORDER BY connections.first_frame
"""

SUMMARY = Protocol(
    layers=("quic",),
    own_columns={"connection_id"},
    facts="SELECT count(*) AS sessions, count(*) FILTER (decrypted) AS decrypted FROM tls WHERE protocol = 'quic'",
    views={"sessions": with_tables(headers=_HEADERS, select=_SESSIONS)},
)
PROTOCOLS.add("quic", SUMMARY, order=80)
