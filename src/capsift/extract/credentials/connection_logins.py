"""The logins of one connection."""

from collections.abc import Iterator

from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.packets.reassembly.half_stream import HalfStream, Range

from . import binary, commands, services, telnet
from .login import Attempt, Login

_OVER_UDP = (binary.snmp, binary.kerberos)
_OVER_TCP = (commands.attempts, binary.mqtt, binary.ldap, binary.kerberos, binary.socks, *services.FINDERS)


def attempts(connection: Connection) -> Iterator[tuple[int, int, Attempt]]:
    """Each with its lane and its sender. Either side may be the client, where the handshake was not captured."""
    for lane in (lane for lane in (WIRE, TLS) if lane in connection.layers):
        for sender in (0, 1):
            client, server = connection.half_stream(lane, sender), connection.half_stream(lane, 1 - sender)
            if not client:
                continue
            is_udp = connection.transport == "udp"
            found = [a for finder in (_OVER_UDP if is_udp else _OVER_TCP) for a in finder(client, server)]
            if not is_udp and sender == connection.client:
                found += binary.ntlm_carriers(client, server)
                if not found and telnet.is_console(server, connection.ends[1 - sender].port):
                    found += telnet.attempts(client, server)
            yield from ((lane, sender, attempt) for attempt in found)


def logins(connection: Connection) -> Iterator[Login]:
    for lane, sender, attempt in attempts(connection):
        parts = list(connection.half_stream(lane, sender).parts([attempt.extent]))
        client, server = connection.ends[sender], connection.ends[1 - sender]
        login = Login(attempt.protocol, attempt.kind, attempt.user, attempt.secret, attempt.outcome, client.address)
        login.server, login.port, login.encrypted = server.address, server.port, lane == TLS
        login.time, login.frames = min(part.time for part in parts), sorted({part.frame for part in parts})
        login.transport, login.stream = connection.transport, connection.number
        yield login


def secret_ranges(connection: Connection) -> Iterator[tuple[HalfStream, list[Range], str]]:
    """For each login, the byte ranges that carry its secret, and that secret."""
    for lane, sender, attempt in attempts(connection):
        yield connection.half_stream(lane, sender), sorted(attempt.hidden), attempt.secret
