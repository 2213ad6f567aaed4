"""Finds out which HTTP a connection speaks."""

from collections.abc import Iterator

from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from . import http1, http2, http3
from .transaction import Transaction


def transactions(connection: Connection) -> Iterator[tuple[int, Transaction]]:
    """Each transaction with its layer. A CONNECT is on the wire, and what it tunnels in the decrypted layer."""
    if connection.transport == "quic":
        yield from ((transaction.stream_id or 0, transaction) for transaction in http3.transactions(connection))
        return
    for layer in (WIRE, TLS) if connection.transport != "udp" else ():
        if layer in connection.layers:
            flows = connection.half_streams(layer)
            if (client := http1.client_of(flows)) is not None:
                yield from ((layer, transaction) for transaction in http1.transactions(flows, client))
            elif (client := http2.client_of(flows, connection.client)) is not None:
                yield from ((layer, transaction) for transaction in http2.transactions(flows, client))
