"""The `tls` table: each TLS, DTLS and QUIC session, its certificate, and whether it was decrypted or why not."""

import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from capsift.packets.tshark import fields
from capsift.settings import Settings

from . import tables
from .database import Database

NO_HANDSHAKE = "the handshake is not in the capture"
UNFINISHED = "the handshake did not finish"
NO_KEYS = "no key log was given"
NOT_IN_KEYLOG = "the key log has no matching secret"
KEYS_FAILED = "the logged secret is wrong, or packets are missing"

_TRAFFIC_SECRET = re.compile(rb"^(?:CLIENT_RANDOM|\w+_TRAFFIC_SECRET_0) ([0-9a-fA-F]{64}) ", re.MULTILINE)
_CERTIFICATE = {
    "digest": "VARCHAR",
    "cert_sha256": "VARCHAR",
    "cert_subject": "VARCHAR",
    "cert_issuer": "VARCHAR",
    "cert_names": "VARCHAR[]",
    "cert_not_before": "DOUBLE",
    "cert_not_after": "DOUBLE",
    "cert_self_signed": "BOOLEAN",
}
_NAMED = {
    "versions": "tls.handshake.version",
    "ciphers": "tls.handshake.ciphersuite",
    "alerts": "tls.alert_message.desc",
}

_HANDSHAKES = """
CREATE TABLE handshakes AS
WITH frames AS (
    SELECT frame, transport, stream, from_client, d.* EXCLUDE (frame),
        list_contains("tls.handshake.type", '1') AS hello, list_contains("tls.handshake.type", '2') AS answer
    FROM details d JOIN packets USING (frame)
    WHERE "tls.handshake.type" NOT NULL OR "tls.alert_message.desc" NOT NULL OR "quic.key_phase" NOT NULL
        OR "tls.record.opaque_type" NOT NULL
)
SELECT transport, stream, min(frame) FILTER (hello) AS hello_frame, bool_or(answer) AS answered,
    arg_min("tls.handshake.extensions_server_name"[1], frame) AS sni,
    arg_min(replace("tls.handshake.random"[1], ':', ''), frame) FILTER (hello) AS random,
    arg_min("tls.handshake.ja3"[1], frame) AS ja3, arg_max("tls.handshake.ja3s"[1], frame) AS ja3s,
    arg_min("tls.handshake.ja4"[1], frame) AS ja4,
    arg_min("tls.handshake.extensions_alpn_str"[1], frame) FILTER (NOT hello) AS alpn,
    TRY_CAST(arg_max(coalesce("tls.handshake.extensions.supported_version", "tls.handshake.version")[1], frame)
        FILTER (answer) AS INTEGER) AS version_code,
    TRY_CAST(arg_max("tls.handshake.ciphersuite"[1], frame) FILTER (answer) AS INTEGER) AS cipher_code,
    min(frame) FILTER (NOT from_client AND "tls.handshake.certificate" NOT NULL) AS cert_frame,
    arg_min(md5("tls.handshake.certificate"[1]), frame) FILTER (NOT from_client) AS digest,
    -- Alert 0 is the orderly end of a session.
    arg_min({frame: frame, code: "tls.alert_message.desc"[1], level: "tls.alert_message.level"[1],
        client: from_client}, frame) FILTER ("tls.alert_message.desc"[1] != '0') AS first_alert,
    -- These can be read only with the keys: Finished, the inner type of a TLS 1.3 record, and QUIC's key phase.
    bool_or(list_contains("tls.handshake.type", '20')) AS read_finished,
    bool_or("quic.key_phase" NOT NULL
        OR ("tls.record.opaque_type" NOT NULL AND list_contains("tls.record.content_type", '23'))) AS read_data
FROM frames WHERE stream IS NOT NULL GROUP BY ALL
"""

_SESSIONS = f"""
WITH carriers AS (
    SELECT transport, stream,
        CASE WHEN transport = 'tcp' THEN 'tls' WHEN bool_or(contains(protocols, ':quic')) THEN 'quic' ELSE 'dtls' END
            AS protocol
    FROM packets WHERE encrypted AND stream IS NOT NULL AND protocols SIMILAR TO '.*:(d?tls|quic)(:.*)?'
    GROUP BY transport, stream
)
SELECT transport, stream, carriers.protocol, coalesce(hello_frame, first_frame) AS frame, started AS time, client,
    server, server_port, sni, coalesce(versions.name, printf('0x%04x', version_code)) AS version,
    coalesce(ciphers.name, printf('0x%04x', cipher_code)) AS cipher, alpn, ja3, ja3s, ja4,
    cert_frame, certificates.* EXCLUDE (digest),
    coalesce(alerts.name, first_alert.code) AS alert, first_alert.level = '2' AS alert_fatal,
    first_alert.client AS alert_from_client, first_alert.frame AS alert_frame,
    coalesce(read_data OR (read_finished AND (version_code != 772 OR logged.random NOT NULL)), false) AS decrypted,
    CASE WHEN decrypted THEN NULL
        WHEN hello_frame IS NULL THEN '{NO_HANDSHAKE}'
        WHEN NOT answered OR alert_fatal THEN '{UNFINISHED}'
        WHEN logged.random NOT NULL THEN '{KEYS_FAILED}'
        WHEN {{has_keys}} THEN '{NOT_IN_KEYLOG}' ELSE '{NO_KEYS}' END AS not_decrypted
FROM carriers JOIN connections c USING (transport, stream) LEFT JOIN handshakes h USING (transport, stream)
LEFT JOIN certificates USING (digest) LEFT JOIN logged ON logged.random = h.random
LEFT JOIN versions ON versions.code = version_code LEFT JOIN ciphers ON ciphers.code = cipher_code
LEFT JOIN alerts ON alerts.code = TRY_CAST(first_alert.code AS INTEGER)
WHERE c.encrypted AND c.protocol != 'ssh' OR hello_frame NOT NULL
ORDER BY first_frame
"""


def save_sessions(settings: Settings, db: Database, keylogs: Sequence[Path], folder: Path) -> None:
    db.rows(_HANDSHAKES)
    has_names = db.rows("SELECT 1 FROM handshakes WHERE answered OR first_alert NOT NULL LIMIT 1")
    for table, field in _NAMED.items():
        names = fields.value_names(settings, field) if has_names else {}
        db.put(table, {"code": "INTEGER", "name": "VARCHAR"}, names.items())
    randoms = {found.decode().lower() for keylog in keylogs for found in _TRAFFIC_SECRET.findall(keylog.read_bytes())}
    db.put("logged", {"random": "VARCHAR"}, ((random,) for random in randoms))
    leaves = db.rows(
        'SELECT DISTINCT md5("tls.handshake.certificate"[1]) AS digest, "tls.handshake.certificate"[1] FROM details '
        "WHERE frame IN (SELECT cert_frame FROM handshakes)"
    )
    db.put("certificates", _CERTIFICATE, _certificates(leaves) if leaves else ())
    tables.save(db, folder, "tls", _SESSIONS.format(has_keys=bool(keylogs)))


def _certificates(leaves: list[tuple[Any, ...]]) -> Iterator[tuple[Any, ...]]:
    """tshark prints the names of a whole chain as one flat list, so the server's own certificate is parsed here."""
    from cryptography import x509
    from cryptography.hazmat.primitives.hashes import SHA256

    def describe(der: bytes) -> tuple[Any, ...]:
        certificate = x509.load_der_x509_certificate(der)
        alternatives = (e.value for e in certificate.extensions if isinstance(e.value, x509.SubjectAlternativeName))
        names = [str(n.value) for found in alternatives for n in found if isinstance(n, x509.DNSName | x509.IPAddress)]
        common = [str(name.value) for name in certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
        return (
            certificate.fingerprint(SHA256()).hex(),
            certificate.subject.rfc4514_string(),
            certificate.issuer.rfc4514_string(),
            names or common,
            certificate.not_valid_before_utc.timestamp(),
            certificate.not_valid_after_utc.timestamp(),
            certificate.subject == certificate.issuer,
        )

    for digest, printed in leaves:
        try:
            with warnings.catch_warnings(action="ignore"):
                described = describe(bytes.fromhex(printed.replace(":", "")))
        except (ValueError, TypeError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
            continue  # the session keeps its cert_frame, for get_packet
        yield digest, *described
