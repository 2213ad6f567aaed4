"""Makes the tables `commands` and `replies`, on which the summaries of FTP and SMTP are built."""

from collections.abc import Iterator

import msgspec

from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from .ftp_smtp_commands import LineProtocol, Session, opens_with_reply
from .protocol import SummaryInput

# The first frame with the given protocol in each direction of each connection. A frame with a `quoted_src` is an ICMP
# error, which only quotes a packet of the connection.
_FIRST_FRAMES = """
SELECT min(frame) AS first_frame FROM packets WHERE has_layer(protocols, ?) AND quoted_src IS NULL
GROUP BY stream, src, src_port, dst, dst_port ORDER BY first_frame
"""


class _CommandRow(msgspec.Struct):
    connection: int
    stream: int | None
    client: str
    server: str
    position: int
    """Gives the order of commands, even within a packet."""
    frame: int
    verb: str | None
    argument: str | None
    code: int | None
    """The code of the reply."""


class _ReplyRow(msgspec.Struct):
    server: str
    frame: int
    code: int


def _connections(capture: SummaryInput, protocol: LineProtocol) -> Iterator[Connection]:
    """Yield the connections in which Wireshark saw the protocol."""
    seen = set()
    for frame in capture.index.values(_FIRST_FRAMES, [protocol]):
        for connection in capture.packets.payloads.carrying(frame):
            if connection.label not in seen:
                seen.add(connection.label)
                yield connection


def _client_of(connection: Connection) -> int:
    """Return which end is the client, as an index into `connection.ends`: 0 or 1.

    Without a handshake the index could only guess, so an end that opens with a reply counts as the server.
    """
    if opens_with_reply(connection.half_stream(WIRE, connection.client)):
        return 1 - connection.client
    return connection.client


def load_commands(protocol: LineProtocol, capture: SummaryInput) -> None:
    """Make the tables `commands` and `replies`, from the cleartext and from decrypted TLS."""
    tables = _Tables(protocol)
    for number, connection in enumerate(_connections(capture, protocol)):
        for layer in (WIRE, TLS):
            tables.add_session(number, connection, layer)
    capture.index.db.put_structs("commands", _CommandRow, tables.commands)
    capture.index.db.put_structs("replies", _ReplyRow, tables.replies)


class _Tables:
    """Collects the rows of `commands` and `replies`."""

    def __init__(self, protocol: LineProtocol) -> None:
        self._protocol = protocol
        self.commands: list[_CommandRow] = []
        self.replies: list[_ReplyRow] = []

    def add_session(self, number: int, connection: Connection, layer: int) -> None:
        """Add the rows for one layer of a connection. `number` fills their column `connection`."""
        client = _client_of(connection)
        server = 1 - client
        server_address = connection.ends[server].address
        session = Session(self._protocol, connection.half_stream(layer, client), connection.half_stream(layer, server))
        for command in session.commands:
            row = _CommandRow(
                connection=number,
                stream=connection.number if connection.transport == "tcp" else None,
                client=connection.ends[client].address,
                server=server_address,
                position=len(self.commands),
                frame=command.piece.frame,
                verb=command.verb,
                argument=command.argument,
                code=command.code,
            )
            self.commands.append(row)
        self.replies += [_ReplyRow(server_address, reply.frame, reply.code) for reply in session.replies]
