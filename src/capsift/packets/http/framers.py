"""Detects a connection's HTTP version, and splits its bytes into transactions with the matching framer."""

from collections.abc import Iterable, Iterator

from capsift.framing.http_transaction import Transaction
from capsift.packets.reassembly.connections import TLS, WIRE, Connection


def transactions(connection: Connection) -> Iterator[tuple[int, Transaction]]:
    """Yield each transaction with the layer that it was found in: WIRE, TLS, or the id of a QUIC stream.

    A connection may have transactions in both WIRE and TLS: a CONNECT, and then the requests inside its tunnel.
    """
    if connection.transport == "udp":
        return
    if connection.transport == "quic":
        yield from _transactions_in_quic(connection)
        return
    for layer in (WIRE, TLS):
        for transaction in _transactions_in_layer(connection, layer):
            yield layer, transaction


def _transactions_in_quic(connection: Connection) -> Iterator[tuple[int, Transaction]]:
    from . import http3

    for transaction in http3.transactions(connection):
        yield transaction.stream_id or 0, transaction


def _transactions_in_layer(connection: Connection, layer: int) -> Iterable[Transaction]:
    if layer not in connection.layers:
        return ()
    from . import http1, http2, http2_frames

    streams = connection.half_streams(layer)
    # `client_of` gives the index of the client's stream, 0 or 1, or None if the streams are not in that HTTP version.
    client = http1.client_of(streams)
    if client is not None:
        return http1.transactions(streams, client)
    client = http2_frames.client_of(streams, likely=connection.client)
    if client is not None:
        return http2.transactions(streams, client)
    return ()
