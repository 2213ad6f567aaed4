"""The logins in a packet capture. They are found at first need, and kept with its index."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from capsift.packets.capture import PacketCapture
from capsift.registry import FailureLog

from . import cleartext, connection_logins, field_logins
from .extractors import LOGIN_EXTRACTORS
from .login import Login


def logins(packets: PacketCapture) -> list[Login]:
    """Of every protocol but HTTP, inside decrypted TLS too."""

    def find() -> list[Login]:
        found = [login for connection in packets.payloads for login in connection_logins.logins(connection)]
        return [*found, *field_logins.logins(packets.index)]

    return _cached(packets, "logins", find)


def cleartext_logins(packets: PacketCapture) -> list[Login]:
    """Those with a secret that anyone on the path could read, HTTP's too."""
    return _cached(packets, "cleartext-logins", lambda: cleartext.logins(packets.index))


def _cached(packets: PacketCapture, name: str, find: Callable[[], list[Login]]) -> list[Login]:
    def build(draft: Path) -> None:
        with FailureLog() as failures:
            found = find()
        (draft / "logins").write_bytes(msgspec.msgpack.encode((found, failures.notes)))

    # An index that was built before an extractor was added lacks its secrets.
    file = packets.part(name, build, list(LOGIN_EXTRACTORS)) / "logins"
    found, failure_notes = msgspec.msgpack.decode(file.read_bytes(), type=tuple[list[Login], list[str]])
    FailureLog.repeat(failure_notes)
    return found
