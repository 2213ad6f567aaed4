"""The client and the server of each connection, which every transaction on it names."""

from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex

from .protocol_reader import Request
from .transaction import Transaction

_ENDS = "SELECT transport, stream, client, client_port, server, server_port FROM connections"
_LONGEST_STATEMENT = 2000


class Ends(NamedTuple):
    """The two ends of a connection."""

    transport: str
    stream: int
    client: str
    client_port: int
    server: str
    server_port: int

    def reversed(self) -> "Ends":
        return Ends(self.transport, self.stream, self.server, self.server_port, self.client, self.client_port)

    def transaction(self, protocol: str, request: Request, time: float, frame: int) -> Transaction:
        """Return the transaction for a request of the client, as yet without an answer."""
        return Transaction(
            protocol,
            self.transport,
            self.stream,
            self.client,
            self.server,
            self.server_port,
            request.operation,
            request.statement,
            time,
            frame,
            may_block=request.may_block,
            full_statement=request.full_statement[:_LONGEST_STATEMENT],
        )


def ends_of_connections(index: PacketIndex) -> dict[tuple[str, int], Ends]:
    """Return the ends of each connection, by its transport and stream."""
    return {(ends.transport, ends.stream): ends for ends in index.select(Ends, _ENDS)}
