"""The client and the server of each connection, which every transaction on it names."""

from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex

_ENDS = "SELECT transport, stream, client, client_port, server, server_port FROM connections"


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


def ends_of_connections(index: PacketIndex) -> dict[tuple[str, int], Ends]:
    """Return the ends of each connection, by its transport and stream."""
    return {(ends.transport, ends.stream): ends for ends in index.select(Ends, _ENDS)}
