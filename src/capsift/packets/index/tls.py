"""The `tls` table: each TLS, DTLS and QUIC session, its certificate, and whether it was decrypted or why not."""

import re
from collections.abc import Sequence
from pathlib import Path

from capsift.packets.tshark import field_catalogue
from capsift.settings import Settings

from . import table_builder
from .certificates import Certificate, parse_certificate
from .database import Database

NO_HANDSHAKE = "the handshake is not in the capture"
UNFINISHED = "the handshake did not finish"
NO_KEYS = "no key log was given"
NOT_IN_KEYLOG = "the key log has no matching secret"
KEYS_FAILED = "the logged secret is wrong, or packets are missing"

# A key log's line that decrypts a session's data. It captures the client random, which names the session.
_TRAFFIC_SECRET = re.compile(rb"^(?:CLIENT_RANDOM|\w+_TRAFFIC_SECRET_0) ([0-9a-fA-F]{64}) ", re.MULTILINE)
# Tables of Wireshark's names, and the fields whose numbers they name.
_NAME_TABLES = {
    "versions": "tls.handshake.version",
    "ciphers": "tls.handshake.ciphersuite",
    "alerts": "tls.alert_message.desc",
}

# A row for each stream with a handshake, an alert or decrypted data. Each tshark field is a list, so `[1]` is its first
# value in a frame. `arg_min(x, frame)` is the earliest x in the stream, and `arg_max` the latest.
# Handshake type 1 is the Client Hello, 2 the Server Hello and 20 Finished. Record type 23 is application data.
_HANDSHAKES = """
CREATE TABLE handshakes AS
WITH frames AS (
    SELECT frame, transport, stream, from_client, d.* EXCLUDE (frame),
        list_contains("tls.handshake.type", '1') AS client_hello,
        list_contains("tls.handshake.type", '2') AS server_hello
    FROM details d JOIN packets USING (frame)
    WHERE "tls.handshake.type" NOT NULL OR "tls.alert_message.desc" NOT NULL OR "quic.key_phase" NOT NULL
        OR "tls.record.opaque_type" NOT NULL
)
SELECT transport, stream, min(frame) FILTER (client_hello) AS hello_frame, bool_or(server_hello) AS answered,
    arg_min("tls.handshake.extensions_server_name"[1], frame) AS sni,
    arg_min(replace("tls.handshake.random"[1], ':', ''), frame) FILTER (client_hello) AS random,
    arg_min("tls.handshake.ja3"[1], frame) AS ja3, arg_max("tls.handshake.ja3s"[1], frame) AS ja3s,
    arg_min("tls.handshake.ja4"[1], frame) AS ja4,
    arg_min("tls.handshake.extensions_alpn_str"[1], frame) FILTER (NOT client_hello) AS alpn,
    TRY_CAST(arg_max(coalesce("tls.handshake.extensions.supported_version", "tls.handshake.version")[1], frame)
        FILTER (server_hello) AS INTEGER) AS version_code,
    TRY_CAST(arg_max("tls.handshake.ciphersuite"[1], frame) FILTER (server_hello) AS INTEGER) AS cipher_code,
    min(frame) FILTER (NOT from_client AND "tls.handshake.certificate" NOT NULL) AS cert_frame,
    -- The key of the server's certificate in `certificates`.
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

_TLS_1_3 = 0x0304
# A row for each session. Beside the index's tables, it reads those that `save_sessions` makes: `handshakes`,
# `certificates`, the `_NAME_TABLES`, and `logged`, which holds the client randoms that the key logs name.
# A session is decrypted if its data or its Finished could be read. In TLS 1.3 the handshake has keys of its own, so
# there a Finished counts only if a secret for the data was logged too. Alert level 2 is fatal.
_SESSIONS = f"""
WITH carriers AS (
    -- The streams with TLS, DTLS or QUIC, and which of these each has.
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
    coalesce(read_data OR (read_finished AND (version_code != {_TLS_1_3} OR logged.random NOT NULL)), false)
        AS decrypted,
    CASE WHEN decrypted THEN NULL
        WHEN hello_frame IS NULL THEN '{NO_HANDSHAKE}'
        WHEN NOT answered OR alert_fatal THEN '{UNFINISHED}'
        WHEN logged.random NOT NULL THEN '{KEYS_FAILED}'
        WHEN {{has_keys}} THEN '{NOT_IN_KEYLOG}' ELSE '{NO_KEYS}' END AS not_decrypted
FROM carriers JOIN connections c USING (transport, stream) LEFT JOIN handshakes h USING (transport, stream)
LEFT JOIN certificates USING (digest) LEFT JOIN logged ON logged.random = h.random
LEFT JOIN versions ON versions.code = version_code LEFT JOIN ciphers ON ciphers.code = cipher_code
LEFT JOIN alerts ON alerts.code = TRY_CAST(first_alert.code AS INTEGER)
WHERE (c.encrypted AND c.protocol != 'ssh') OR hello_frame NOT NULL
ORDER BY first_frame
"""

_SERVER_CERTIFICATES = """
SELECT DISTINCT md5("tls.handshake.certificate"[1]), "tls.handshake.certificate"[1]
FROM details WHERE frame IN (SELECT cert_frame FROM handshakes)
"""


def save_sessions(settings: Settings, db: Database, keylogs: Sequence[Path], folder: Path) -> None:
    """Write the table. The other tables must be attached to the database."""
    db.execute(_HANDSHAKES)
    _put_name_tables(settings, db)
    db.put("logged", {"random": "VARCHAR"}, [[random] for random in _logged_randoms(keylogs)])
    certificates = []
    for digest, hex_text in db.rows(_SERVER_CERTIFICATES):
        certificate = parse_certificate(digest, hex_text)
        if certificate:  # otherwise the session keeps only its cert_frame, for get_packet
            certificates.append(certificate)
    db.put_structs("certificates", Certificate, certificates)
    table_builder.save(db, folder, "tls", _SESSIONS.format(has_keys=bool(keylogs)))


def _put_name_tables(settings: Settings, db: Database) -> None:
    """Make the `_NAME_TABLES`. They stay empty if no session needs them, since asking tshark is slow at first."""
    are_needed = db.rows("SELECT 1 FROM handshakes WHERE answered OR first_alert NOT NULL LIMIT 1")
    for table, field in _NAME_TABLES.items():
        names = field_catalogue.value_names(settings, field) if are_needed else {}
        db.put(table, {"code": "INTEGER", "name": "VARCHAR"}, names.items())


def _logged_randoms(keylogs: Sequence[Path]) -> set[str]:
    randoms = set()
    for keylog in keylogs:
        for random in _TRAFFIC_SECRET.findall(keylog.read_bytes()):
            randoms.add(random.decode().lower())
    return randoms
