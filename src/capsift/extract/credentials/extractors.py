"""The registry of login extractors, and their three kinds.

Registering an extractor is all that a protocol needs. Its logins are then listed by extract_credentials, masked in
every reply and packet view, reported by the `cleartext_login` check, and suggested when a capture is opened.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from capsift.model import Exchange
from capsift.registry import LAST, Registry

from .dialogue import Dialogue
from .login import Attempt, Login

FindAttempts = Callable[[Dialogue], Iterable[Attempt]]
LONGEST_PREFIX = 64


@dataclass(frozen=True)
class StreamExtractor:
    """Reads logins from the bytes of a connection. `stream_extractor` describes the fields."""

    find: FindAttempts
    layer: str
    transports: tuple[str, ...]
    starts_with: tuple[bytes, ...]
    only_from_client: bool
    is_last_resort: bool


@dataclass(frozen=True)
class FieldExtractor:
    """Takes logins from the fields that tshark dissects, for a protocol that capsift does not parse itself."""

    layer: str
    """Wireshark's name for the protocol."""
    user_field: str
    """Empty if the packet with the password names no user."""
    password_field: str
    carrier: str = ""
    """If given, the protocol is read only where it lies directly inside this layer."""


@dataclass(frozen=True)
class ExchangeExtractor:
    """Reads logins from an HTTP exchange. It gives no byte ranges: `redaction` finds the secrets of HTTP itself."""

    find: Callable[[Exchange], Iterable[Login]]


LoginExtractor = StreamExtractor | FieldExtractor | ExchangeExtractor


class _LoginExtractors(Registry[LoginExtractor]):
    def __init__(self) -> None:
        consequence = "The secrets of the logins that it missed are unknown, and may not be masked."
        super().__init__("login extractor", "capsift.extract.credentials.protocols", consequence=consequence)
        self._by_transport: dict[str, dict[str, StreamExtractor]] = {}

    def for_transport(self, transport: str) -> dict[str, StreamExtractor]:
        """Return the stream extractors for `tcp` or `udp`. The answer is kept, since every connection needs it."""
        if transport not in self._by_transport:
            chosen = {}
            for name, extractor in self.items():
                if isinstance(extractor, StreamExtractor) and transport in extractor.transports:
                    chosen[name] = extractor
            self._by_transport[transport] = chosen
        return self._by_transport[transport]

    def add(self, name: str, component: LoginExtractor, order: float = LAST) -> None:
        super().add(name, component, order)
        self._by_transport.clear()

    def remove(self, name: str) -> None:
        super().remove(name)
        self._by_transport.clear()


LOGIN_EXTRACTORS = _LoginExtractors()


def stream_extractor(
    name: str,
    *,
    order: float = LAST,
    layer: str = "",
    transports: tuple[str, ...] = ("tcp",),
    starts_with: tuple[bytes, ...] = (b"",),
    only_from_client: bool = False,
    is_last_resort: bool = False,
) -> Callable[[FindAttempts], FindAttempts]:
    """Register a function that yields the logins of a dialogue.

    It is called for both directions of every connection, on any port, so it must turn other protocols away by their
    first bytes.

    layer: Wireshark's name for the protocol, if that is not `name`.
    starts_with: Call it only if the client starts with one of these, each of at most `LONGEST_PREFIX` bytes.
    only_from_client: Call it only for the direction that starts at the connection's client.
    is_last_resort: Call it only if the extractors before it found nothing.
    """

    def register(find: FindAttempts) -> FindAttempts:
        extractor = StreamExtractor(find, layer or name, transports, starts_with, only_from_client, is_last_resort)
        LOGIN_EXTRACTORS.add(name, extractor, order)
        return find

    return register


def login_layers() -> set[str]:
    """Return Wireshark's names of the protocols, other than HTTP, whose logins can be extracted."""
    layers = set()
    for extractor in LOGIN_EXTRACTORS.values():
        if isinstance(extractor, StreamExtractor | FieldExtractor):
            layers.add(extractor.layer)
    return layers
