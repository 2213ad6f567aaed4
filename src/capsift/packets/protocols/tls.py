"""TLS and DTLS: the servers with their versions and ciphers, certificates, fingerprints and alerts."""

from .framework.protocol import PROTOCOLS, Protocol

_DATE_MACRO = """
CREATE MACRO date_of(epoch_seconds) AS strftime(make_timestamp(epoch_seconds::BIGINT * 1000000), '%Y-%m-%d')
"""

_TOTALS = r"""
SELECT count(*) AS sessions,
    count(*) FILTER (decrypted) AS decrypted,
    count(*) FILTER (version SIMILAR TO 'SSL.*|D?TLS 1\.[01]') AS below_tls_1_2
FROM tls
"""

# A row for each server and each name (SNI) that clients asked it for. Rows without a name come last.
# The macro `each` lists a column's distinct values.
_SERVERS = """
SELECT sni,
    endpoint(server, server_port) AS server,
    count(*) AS sessions,
    count(*) FILTER (decrypted) AS decrypted,
    each(version) AS versions,
    each(cipher) AS ciphers,
    each(alpn) AS alpn,
    min(frame) AS frame
FROM tls GROUP BY sni, endpoint(server, server_port) ORDER BY sni IS NULL, sessions DESC, frame
"""

_CERTIFICATES = """
SELECT cert_subject AS subject, cert_issuer AS issuer,
    any_value(cert_names) AS names,
    date_of(min(cert_not_before)) AS not_before,
    date_of(min(cert_not_after)) AS not_after,
    bool_and(time BETWEEN cert_not_before AND cert_not_after) AS in_date,
    bool_or(cert_self_signed) AS self_signed,
    cert_sha256 AS sha256,
    min(cert_frame) AS frame
FROM tls WHERE cert_sha256 NOT NULL
GROUP BY cert_subject, cert_issuer, cert_sha256 ORDER BY frame
"""

# Each combination of a client's and a server's fingerprints.
_FINGERPRINTS = """
SELECT ja3, ja4, ja3s,
    count(*) AS sessions,
    each(client) AS clients,
    each(sni) AS sni,
    min(frame) AS frame
FROM tls WHERE ja3 NOT NULL OR ja3s NOT NULL
GROUP BY ja3, ja4, ja3s ORDER BY sessions DESC, frame
"""

# Each kind of alert in the sessions with a server.
_ALERTS = """
SELECT alert, alert_fatal AS fatal,
    if(alert_from_client, 'client', 'server') AS sent_by,
    sni,
    endpoint(server, server_port) AS server,
    count(*) AS sessions,
    min(alert_frame) AS frame
FROM tls WHERE alert NOT NULL
GROUP BY ALL ORDER BY sessions DESC, frame
"""

SUMMARY = Protocol(
    layers=("tls", "dtls"),
    own_columns={"versions", "ciphers", "not_before", "not_after", "sha256", "ja3", "ja3s", "ja4", "alert", "sent_by"},
    setup=_DATE_MACRO,
    facts=_TOTALS,
    views={"servers": _SERVERS, "certificates": _CERTIFICATES, "fingerprints": _FINGERPRINTS, "alerts": _ALERTS},
)
PROTOCOLS.add("tls", SUMMARY, order=70)
