"""Finds out which HTTP a connection speaks, and has that version's framer read it."""

from collections.abc import Iterable, Iterator

from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from . import http1, http2, http2_frames, http3
from .transaction import Transaction


def transactions(connection: Connection) -> Iterator[tuple[int, Transaction]]:
    """Yield each transaction with its layer.

    A CONNECT is on the wire, and what it tunnels is in the decrypted layer.
    """
    if connection.transport == "udp":
        return
    if connection.transport == "quic":
        for transaction in http3.transactions(connection):
            yield transaction.stream_id or 0, transaction
        return
    for layer in (WIRE, TLS):
        if layer in connection.layers:
            for transaction in _in_layer(connection, layer):
                yield layer, transaction


def _in_layer(connection: Connection, layer: int) -> Iterable[Transaction]:
    streams = connection.half_streams(layer)
    client = http1.client_of(streams)
    if client is not None:
        return http1.transactions(streams, client)
    client = http2_frames.client_of(streams, likely=connection.client)
    if client is not None:
        return http2.transactions(streams, client)
    return ()
