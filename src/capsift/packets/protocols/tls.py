"""TLS and DTLS: the servers with their versions and ciphers, certificates, fingerprints and alerts."""

from .framework.protocol import PROTOCOLS, Protocol

# SQL for the date of a time in seconds since the epoch.
_DAY = "strftime(make_timestamp(({})::BIGINT * 1000000), '%Y-%m-%d')"

SUMMARY = Protocol(
    layers=("tls", "dtls"),
    own_columns={"versions", "ciphers", "not_before", "not_after", "sha256", "ja3", "ja3s", "ja4", "alert", "sent_by"},
    facts="""
        SELECT count(*) AS sessions, count(*) FILTER (decrypted) AS decrypted,
            count(*) FILTER (version SIMILAR TO 'SSL.*|D?TLS 1\\.[01]') AS below_tls_1_2 FROM tls""",
    views={
        "servers": """
            SELECT sni, endpoint(server, server_port) AS server, count(*) AS sessions,
                count(*) FILTER (decrypted) AS decrypted, each(version) AS versions, each(cipher) AS ciphers,
                each(alpn) AS alpn, min(frame) AS frame
            FROM tls GROUP BY 1, 2 ORDER BY sni IS NULL, sessions DESC, frame""",
        "certificates": f"""
            SELECT cert_subject AS subject, cert_issuer AS issuer, any_value(cert_names) AS names,
                {_DAY.format("min(cert_not_before)")} AS not_before, {_DAY.format("min(cert_not_after)")} AS not_after,
                bool_and(time BETWEEN cert_not_before AND cert_not_after) AS in_date,
                bool_or(cert_self_signed) AS self_signed, cert_sha256 AS sha256, min(cert_frame) AS frame
            FROM tls WHERE cert_sha256 NOT NULL GROUP BY 1, 2, cert_sha256 ORDER BY frame""",
        "fingerprints": """
            SELECT ja3, ja4, ja3s, count(*) AS sessions, each(client) AS clients, each(sni) AS sni, min(frame) AS frame
            FROM tls WHERE coalesce(ja3, ja3s) NOT NULL GROUP BY 1, 2, 3 ORDER BY sessions DESC, frame""",
        "alerts": """
            SELECT alert, alert_fatal AS fatal, if(alert_from_client, 'client', 'server') AS sent_by, sni,
                endpoint(server, server_port) AS server, count(*) AS sessions, min(alert_frame) AS frame
            FROM tls WHERE alert NOT NULL GROUP BY 1, 2, 3, 4, 5 ORDER BY sessions DESC, frame""",
    },
)
PROTOCOLS.add("tls", SUMMARY, order=70)
