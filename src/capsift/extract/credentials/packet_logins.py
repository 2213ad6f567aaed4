"""The logins in a packet capture. They are found at first need, and kept with its index."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from capsift.packets.capture import PacketCapture

from . import cleartext, connection_logins, fields
from .login import Login


def logins(packets: PacketCapture) -> list[Login]:
    """Of every protocol but HTTP, inside decrypted TLS too."""

    def find() -> list[Login]:
        found = [login for connection in packets.payloads for login in connection_logins.logins(connection)]
        return [*found, *fields.logins(packets.index)]

    return _cached(packets, "logins", find)


def cleartext_logins(packets: PacketCapture) -> list[Login]:
    """Those with a secret that anyone on the path could read, HTTP's too."""
    return _cached(packets, "cleartext-logins", lambda: cleartext.logins(packets.index))


def _cached(packets: PacketCapture, name: str, find: Callable[[], list[Login]]) -> list[Login]:
    def build(draft: Path) -> None:
        (draft / "logins").write_bytes(msgspec.msgpack.encode(find()))

    return msgspec.msgpack.decode((packets.part(name, build) / "logins").read_bytes(), type=list[Login])
