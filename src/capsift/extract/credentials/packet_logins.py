"""The logins and secrets in a packet capture. One pass over its connections finds both, and they are cached."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from capsift.cache import identity
from capsift.formats import proto
from capsift.packets.capture import PacketCapture
from capsift.redaction.secret import Secret
from capsift.registry import FailureLog
from capsift.store.writer import store_variant

from . import cleartext, connection_logins, field_logins, stream_secrets
from .extractors import LOGIN_EXTRACTORS
from .http_secrets import HttpSecrets
from .login import Login

_LOGINS = "logins"
_SECRETS = "secrets"
_EVIDENT_ACCOUNTS = "accounts"
_FAILURE_NOTES = "failures"


def logins(packets: PacketCapture) -> list[Login]:
    """The logins of every protocol but HTTP, inside decrypted TLS too."""
    return _read_logins(_scanned(packets))


def secrets_file(packets: PacketCapture) -> Path:
    """The file of all the capture's secrets, those of HTTP included. `read_secrets` reads it."""
    return _scanned(packets) / _SECRETS


def read_secrets(file: Path) -> list[Secret]:
    return msgspec.msgpack.decode(file.read_bytes(), type=list[Secret])


def cleartext_logins(packets: PacketCapture) -> list[Login]:
    """The logins with a secret that anyone on the path could read, those of HTTP included, in the order of frames."""

    def build(draft: Path) -> None:
        accounts = msgspec.msgpack.decode(accounts_file.read_bytes(), type=dict[str, str])
        with FailureLog() as failures:
            _write(draft / _LOGINS, list(cleartext.http_logins(packets, accounts)))
        _write(draft / _FAILURE_NOTES, failures.notes)

    accounts_file = _scanned(packets) / _EVIDENT_ACCOUNTS
    folder = packets.part("cleartext-logins", build, list(LOGIN_EXTRACTORS))
    _repeat_failures(folder)
    readable = [login for login in logins(packets) + _read_logins(folder) if _is_readable(login)]
    return sorted(readable, key=lambda login: login.frames)


def _is_readable(login: Login) -> bool:
    return bool(login.secret) and login.kind != "md5" and not login.encrypted


def _scanned(packets: PacketCapture) -> Path:
    """The cached folder with the results of the pass."""
    settings = packets.index.settings
    options = packets.index.options
    schema = None
    schema_identity = None
    if options.proto_file:
        schema = proto.load(settings, options.proto_file, options.proto_root)
        schema_identity = identity(schema.files)

    def build(draft: Path) -> None:
        found: list[Login] = []
        labelled: set[Secret] = set()
        with FailureLog() as failures, ThreadPoolExecutor(1) as background:
            http_secrets = HttpSecrets(settings, schema, background)
            for connection in packets.payloads.reporting("looking for secrets"):
                found += connection_logins.logins(connection)
                labelled.update(stream_secrets.secrets(connection))
                http_secrets.add_connection(connection)
            secrets = http_secrets.finish(lambda: packets.payloads.reporting("weighing forms and tokens"))
            found += field_logins.logins(packets.index)
        login_secrets = {Secret(login.secret) for login in found if login.secret}
        _write(draft / _LOGINS, found)
        _write(draft / _EVIDENT_ACCOUNTS, http_secrets.evident_accounts)
        _write(draft / _SECRETS, sorted(secrets | login_secrets | labelled))
        _write(draft / _FAILURE_NOTES, failures.notes)

    # A pass that was made before an extractor was added lacks its secrets.
    variant = list(LOGIN_EXTRACTORS), store_variant(settings), schema_identity
    folder = packets.part("logins", build, variant)
    _repeat_failures(folder)
    return folder


def _write(file: Path, value: object) -> None:
    file.write_bytes(msgspec.msgpack.encode(value))


def _read_logins(folder: Path) -> list[Login]:
    return msgspec.msgpack.decode((folder / _LOGINS).read_bytes(), type=list[Login])


def _repeat_failures(folder: Path) -> None:
    FailureLog.repeat(msgspec.msgpack.decode((folder / _FAILURE_NOTES).read_bytes(), type=list[str]))
