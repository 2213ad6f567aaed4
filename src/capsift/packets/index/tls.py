"""The `tls` table: each TLS, DTLS and QUIC session, its certificate, and whether it was decrypted or why not."""

import re
from collections.abc import Sequence
from pathlib import Path

from capsift.packets.tshark import field_catalogue
from capsift.settings import Settings

from . import stored_tables
from .certificates import Certificate, parse_certificate
from .database import Database
from .query_steps import with_tables
from .tls_handshakes import HANDSHAKES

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

_TLS_1_3 = 0x0304
_FATAL = 2  # an alert's level

# The streams with TLS, DTLS or QUIC, and which of these each has.
_CARRIERS = """
SELECT transport, stream,
    CASE WHEN transport = 'tcp' THEN 'tls'
        WHEN bool_or(contains(protocols, ':quic')) THEN 'quic'
        ELSE 'dtls' END AS protocol
FROM packets WHERE encrypted AND stream NOT NULL AND protocols SIMILAR TO '.*:(d?tls|quic)(:.*)?'
GROUP BY transport, stream
"""

# Each session, with what was captured of its handshake.
_WITH_HANDSHAKE = """
SELECT transport, stream, carriers.protocol, first_frame, started, client, server, server_port,
    handshakes.* EXCLUDE (transport, stream)
FROM carriers JOIN connections USING (transport, stream) LEFT JOIN handshakes USING (transport, stream)
WHERE (connections.encrypted AND connections.protocol != 'ssh') OR hello_frame NOT NULL
"""

# Each session, with whether it was decrypted. `logged` holds the client randoms that the key logs name.
# `read_finished` and `read_data` say that tshark could read a Finished, or TLS 1.3 or QUIC data, which takes the keys.
# `answered` says that there is a Server Hello.
_WITH_SIGNS = f"""
SELECT with_handshake.*,
    logged.random NOT NULL AS is_in_keylog,
    -- In TLS 1.3 the handshake has keys of its own, so a Finished counts only if a secret for the data was logged too.
    read_finished AND (version_code != {_TLS_1_3} OR is_in_keylog) AS has_data_keys,
    coalesce(read_data OR has_data_keys, false) AS decrypted,
    first_alert.alert_level = '{_FATAL}' AS alert_fatal,
    NOT answered OR alert_fatal AS is_unfinished
FROM with_handshake LEFT JOIN logged ON logged.random = with_handshake.random
"""

# Each session, with why it was not decrypted. `save_sessions` fills in `has_keys`: whether there is any key log.
_WITH_REASON = f"""
SELECT *,
    CASE WHEN decrypted THEN NULL
        WHEN hello_frame IS NULL THEN '{NO_HANDSHAKE}'
        WHEN is_unfinished THEN '{UNFINISHED}'
        WHEN is_in_keylog THEN '{KEYS_FAILED}'
        WHEN {{has_keys}} THEN '{NOT_IN_KEYLOG}'
        ELSE '{NO_KEYS}' END AS not_decrypted
FROM with_signs
"""

# Each session in the table's columns, with its certificate, and with the names of the `_NAME_TABLES` for its numbers.
_COLUMNS = """
SELECT transport, stream, protocol,
    coalesce(hello_frame, first_frame) AS frame,
    started AS time,
    client, server, server_port, sni,
    coalesce(versions.name, printf('0x%04x', version_code)) AS version,
    coalesce(ciphers.name, printf('0x%04x', cipher_code)) AS cipher,
    alpn, ja3, ja3s, ja4, cert_frame, certificates.* EXCLUDE (digest),
    coalesce(alerts.name, first_alert.alert_code) AS alert,
    alert_fatal,
    first_alert.from_client AS alert_from_client,
    first_alert.frame AS alert_frame,
    decrypted, not_decrypted
FROM with_reason
LEFT JOIN certificates USING (digest)
LEFT JOIN versions ON versions.code = version_code
LEFT JOIN ciphers ON ciphers.code = cipher_code
LEFT JOIN alerts ON alerts.code = TRY_CAST(first_alert.alert_code AS INTEGER)
ORDER BY first_frame
"""

_SESSIONS = with_tables(
    carriers=_CARRIERS,
    with_handshake=_WITH_HANDSHAKE,
    with_signs=_WITH_SIGNS,
    with_reason=_WITH_REASON,
    select=_COLUMNS,
)

_SERVER_CERTIFICATES = """
SELECT DISTINCT md5("tls.handshake.certificate"[1]), "tls.handshake.certificate"[1]
FROM details WHERE frame IN (SELECT cert_frame FROM handshakes)
"""


def save_sessions(settings: Settings, db: Database, keylogs: Sequence[Path], folder: Path) -> None:
    """Write the table. The other tables must be attached to the database."""
    db.execute(f"CREATE TABLE handshakes AS {HANDSHAKES}")
    _put_name_tables(settings, db)
    db.put("logged", {"random": "VARCHAR"}, [[random] for random in _logged_randoms(keylogs)])
    certificates = []
    for digest, hex_text in db.rows(_SERVER_CERTIFICATES):
        certificate = parse_certificate(digest, hex_text)
        if certificate:  # otherwise the session keeps only its cert_frame, for get_packet
            certificates.append(certificate)
    db.put_structs("certificates", Certificate, certificates)
    stored_tables.save(db, folder, "tls", _SESSIONS.format(has_keys=bool(keylogs)))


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
