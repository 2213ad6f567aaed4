"""Finds out which HTTP a connection speaks."""

from collections.abc import Iterator

from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from . import http1, http2, http3
from .transaction import Transaction


def turns(connection: Connection) -> Iterator[tuple[int, Transaction]]:
    """Each turn with its lane. A CONNECT is on the wire, and what it tunnels in the decrypted lane."""
    if connection.transport == "quic":
        yield from ((turn.stream_id or 0, turn) for turn in http3.turns(connection))
        return
    for lane in (WIRE, TLS) if connection.transport != "udp" else ():
        if lane in connection.lanes:
            flows = connection.both(lane)
            if (client := http1.client_of(flows)) is not None:
                yield from ((lane, turn) for turn in http1.turns(flows, client))
            elif (client := http2.client_of(flows, connection.client)) is not None:
                yield from ((lane, turn) for turn in http2.turns(flows, client))
