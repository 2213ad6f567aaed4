"""The logins and secrets in a packet capture. One pass over its connections finds both, and they are cached."""

from pathlib import Path

import msgspec

from capsift.cache import identity
from capsift.component_failures import FailureLog
from capsift.formats import proto_schema
from capsift.packets.capture import PacketCapture
from capsift.redaction.secret import Secret
from capsift.store.store_settings import store_variant

from . import cleartext_http_logins, tshark_field_logins
from .extractors import LOGIN_EXTRACTORS
from .login import Login
from .secret_scan import scan_for_secrets

_LOGINS = "logins"
_SECRETS = "secrets"
_ACCOUNT_BY_PASSWORD = "accounts"
_FAILURE_NOTES = "failures"


def logins(packets: PacketCapture) -> list[Login]:
    """Return the logins of every protocol but HTTP, including those inside decrypted TLS."""
    return _read_logins(_scan_folder(packets))


def secrets_file(packets: PacketCapture) -> Path:
    """Return the cached file with all of the capture's secrets, including HTTP's. `read_secrets` reads it."""
    return _scan_folder(packets) / _SECRETS


def read_secrets(file: Path) -> list[Secret]:
    return msgspec.msgpack.decode(file.read_bytes(), type=list[Secret])


def cleartext_logins(packets: PacketCapture) -> list[Login]:
    """Return the logins whose secret anyone on the path could read, including HTTP's, in frame order."""
    accounts_file = _scan_folder(packets) / _ACCOUNT_BY_PASSWORD

    def build(draft: Path) -> None:
        # The scan knew these passwords by their context, so their fields' names would not give them away.
        account_by_password = msgspec.msgpack.decode(accounts_file.read_bytes(), type=dict[str, str])
        with FailureLog() as failures:
            _write(draft / _LOGINS, list(cleartext_http_logins.logins(packets, account_by_password)))
        _write(draft / _FAILURE_NOTES, failures.notes)

    folder = packets.index.part("cleartext-logins", build, list(LOGIN_EXTRACTORS))
    _repeat_failures(folder)
    readable = [login for login in logins(packets) + _read_logins(folder) if _exposes_secret(login)]
    return sorted(readable, key=lambda login: login.frames)


def _exposes_secret(login: Login) -> bool:
    is_hashed = login.kind == "md5"  # PostgreSQL's answer to a challenge
    return bool(login.secret) and not is_hashed and not login.encrypted


def _scan_folder(packets: PacketCapture) -> Path:
    """Return the cache folder with the capture's logins and secrets, scanning its connections first if necessary."""
    settings = packets.index.settings
    options = packets.index.options
    schema = None
    schema_identity = None
    if options.proto_file:
        schema = proto_schema.load(settings, options.proto_file, options.proto_root)
        schema_identity = identity(schema.files)

    # The extractors' names are part of the cache key, so adding one causes a new scan.
    variant = list(LOGIN_EXTRACTORS), store_variant(settings), schema_identity
    folder = packets.index.part("logins", lambda draft: _scan_into(draft, packets, schema), variant)
    _repeat_failures(folder)
    return folder


def _scan_into(folder: Path, packets: PacketCapture, schema: proto_schema.Schema | None) -> None:
    """Read every connection, and write the logins and secrets to the folder."""
    with FailureLog() as failures:
        scanned = scan_for_secrets(packets, schema)
        all_logins = [*scanned.logins, *tshark_field_logins.logins(packets.index)]
    login_secrets = {Secret(login.secret) for login in all_logins if login.secret}
    _write(folder / _LOGINS, all_logins)
    _write(folder / _ACCOUNT_BY_PASSWORD, scanned.account_by_password)
    _write(folder / _SECRETS, sorted(scanned.secrets | login_secrets))  # by value, so every scan writes the same
    _write(folder / _FAILURE_NOTES, failures.notes)


def _write(file: Path, value: object) -> None:
    file.write_bytes(msgspec.msgpack.encode(value))


def _read_logins(folder: Path) -> list[Login]:
    return msgspec.msgpack.decode((folder / _LOGINS).read_bytes(), type=list[Login])


def _repeat_failures(folder: Path) -> None:
    """Report again the extractors that failed when the folder was built, since its results are still incomplete."""
    FailureLog.repeat(msgspec.msgpack.decode((folder / _FAILURE_NOTES).read_bytes(), type=list[str]))
