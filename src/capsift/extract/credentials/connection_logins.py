"""Finds the logins in one connection, by running every registered `StreamExtractor` on its bytes."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct

from capsift.framing.half_stream import HalfStream, Range
from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from . import labelled_secrets, proxy_tunnel
from .dialogue import Dialogue
from .extractors import LOGIN_EXTRACTORS, LONGEST_PREFIX
from .login import Attempt, Login


class _SentAttempt(NamedTuple):
    layer: int
    """WIRE or TLS."""
    sender: int
    """Which of the connection's two ends sent it: 0 or 1."""
    attempt: Attempt


class FoundLogins(Struct):
    """The logins of some connections, by `Attempt.evidence`.

    A `possible` login could be other data. A *demand* is not a login: it records that a server asks for one.
    """

    proven: list[Login] = []
    possible: list[Login] = []
    demands: list[Login] = []

    def __bool__(self) -> bool:
        return bool(self.proven or self.possible or self.demands)

    def extend(self, other: "FoundLogins") -> None:
        self.proven += other.proven
        self.possible += other.possible
        self.demands += other.demands

    def confirmed(self) -> list[Login]:
        """Return the possible logins whose server demands a login."""
        demanding_services = set(map(_service_of, self.demands))
        return [login for login in self.possible if _service_of(login) in demanding_services]


def _service_of(login: Login) -> tuple[str, str, int]:
    return login.protocol, login.server, login.port


def logins(connection: Connection) -> FoundLogins:
    found = FoundLogins()
    by_evidence = {"proven": found.proven, "possible": found.possible, "demand": found.demands}
    for layer, sender, attempt in _find_attempts(connection):
        by_evidence[attempt.evidence].append(_login(connection, layer, sender, attempt))
    return found


def secret_ranges(connection: Connection) -> Iterator[tuple[HalfStream, list[Range], str]]:
    """Yield each secret that a search for its text could miss: its half stream, its byte ranges, and the secret.

    These are the secrets of logins, and the labelled secrets that are sent in UTF-16, as in SQL Server's statements.
    """
    for layer, sender, attempt in _find_attempts(connection):
        if attempt.evidence == "proven":
            yield connection.half_stream(layer, sender), sorted(attempt.secret_ranges), attempt.secret
    yield from labelled_secrets.secret_ranges(connection)


def _find_attempts(connection: Connection) -> Iterator[_SentAttempt]:
    """Yield the login attempts in the connection, on the wire and inside decrypted TLS.

    Each side is tried as the client, since the roles are only a guess if the handshake was not captured.
    """
    for layer in (WIRE, TLS):
        if layer in connection.layers:
            yield from _attempts_sent(connection, layer, sender=0)
            yield from _attempts_sent(connection, layer, sender=1)


def _attempts_sent(connection: Connection, layer: int, sender: int) -> Iterator[_SentAttempt]:
    sent = connection.half_stream(layer, sender)
    if not sent:
        return
    receiver = 1 - sender
    dialogue = Dialogue(sent, connection.half_stream(layer, receiver), connection.ends[receiver].port)
    # Any transport but UDP, such as Wireshark's exported PDUs, is read as a stream of bytes like TCP.
    transport = "udp" if connection.transport == "udp" else "tcp"
    is_from_client = sender == connection.client
    attempts = _run_extractors(dialogue, transport, is_from_client)
    if transport == "tcp" and sent.data[:LONGEST_PREFIX].startswith(proxy_tunnel.HANDSHAKE_OPENINGS):
        attempts = _with_tunnelled_attempts(attempts, dialogue, is_from_client)
    for attempt in attempts:
        yield _SentAttempt(layer, sender, attempt)


def _with_tunnelled_attempts(attempts: list[Attempt], dialogue: Dialogue, is_from_client: bool) -> list[Attempt]:
    """Add the attempts that follow a proxy's handshake, which hides the first bytes that tell a protocol."""
    tunnel = proxy_tunnel.tunnel_in(dialogue)
    if not tunnel:
        return attempts
    tunnelled = [tunnel.in_connection(attempt) for attempt in _run_extractors(tunnel.dialogue, "tcp", is_from_client)]
    # Some extractors find a login in spite of the handshake. It is listed once, as it was read inside the tunnel.
    found_again = {attempt.extent for attempt in tunnelled}
    return [attempt for attempt in attempts if attempt.extent not in found_again] + tunnelled


def _run_extractors(dialogue: Dialogue, transport: str, is_from_client: bool) -> list[Attempt]:
    """Return what the extractors find. If one raises, its results so far are kept, so that those secrets are masked."""
    attempts: list[Attempt] = []
    prefix = dialogue.client.data[:LONGEST_PREFIX]
    for name, extractor in LOGIN_EXTRACTORS.for_transport(transport).items():
        if not prefix.startswith(extractor.starts_with):
            continue
        if extractor.only_from_client and not is_from_client:
            continue
        if extractor.is_last_resort and attempts:
            continue
        try:
            attempts.extend(extractor.find(dialogue))
        except Exception as error:
            LOGIN_EXTRACTORS.report_failure(name, error)
    return attempts


def _login(connection: Connection, layer: int, sender: int, attempt: Attempt) -> Login:
    pieces = list(connection.half_stream(layer, sender).parts([attempt.extent]))
    receiver = 1 - sender
    server = connection.ends[receiver]
    return Login(
        attempt.protocol,
        attempt.kind,
        attempt.user,
        attempt.secret,
        attempt.outcome,
        client=connection.ends[sender].address,
        server=server.address,
        port=server.port,
        encrypted=layer == TLS and not connection.has_null_cipher,
        time=min((piece.time for piece in pieces), default=None),
        frames=sorted({piece.frame for piece in pieces}),
        transport=connection.transport,
        stream=connection.number,
    )
