"""Explains a missing or unfinished response: it was not captured, the exchange failed, or it is still in flight."""

from capsift.framing.half_stream import HalfStream
from capsift.framing.http_transaction import Transaction
from capsift.model import Body, BodyState, Exchange
from capsift.packets.reassembly.connections import TLS, WIRE, Connection

_CLOSE_NOTIFY_S = 0.02
_SHORTEST_TIMEOUT_S = 0.45


def record_outcome(exchange: Exchange, connection: Connection, layer: int, transaction: Transaction) -> None:
    """If the response is missing or unfinished, record the reason in the exchange."""
    response = transaction.response
    if transaction.error:  # one side reset the HTTP/2 stream, which does no harm after the answer
        is_answered = response is not None and (response.finished or transaction.is_websocket)
        if not is_answered:
            exchange.error = transaction.error
        return
    if not response:
        _explain_missing_response(exchange, connection, layer, transaction)
        return
    if _was_broken_off(exchange, connection, transaction):
        exchange.error = "the server closed the connection before the end of the response"


def _explain_missing_response(exchange: Exchange, connection: Connection, layer: int, transaction: Transaction) -> None:
    """Mark the response as not captured, the exchange as failed, or the request as still in flight."""
    wire = connection.half_streams(WIRE)
    server_stream = wire[transaction.server]
    # Lost bytes on the wire can leave the TLS records after them undecrypted, and the response may be among those.
    may_be_undecrypted = layer == TLS and bool(server_stream.gaps)
    is_one_sided = not server_stream.opening and len(server_stream) == 0  # neither the server's SYN nor any data
    if transaction.response_lost or may_be_undecrypted or is_one_sided:
        exchange.response.body = Body(state=BodyState.NOT_CAPTURED, note="the response is not in the capture")
        return
    ending = _ending_without_response(wire[transaction.client], server_stream)
    if ending:
        exchange.error = ending
    else:
        exchange.in_flight = True


def _ending_without_response(client_stream: HalfStream, server_stream: HalfStream) -> str | None:
    """Return how the connection ended, as an exchange's error. None if it is still open."""
    if client_stream.reset or server_stream.reset:
        return "the connection was reset before a response"
    if _was_cancelled_at_once(client_stream, server_stream):
        return "the client cancelled it before a response"
    if client_stream.closed or server_stream.closed:
        return "the connection was closed before a response"
    return None


def _was_cancelled_at_once(client_stream: HalfStream, server_stream: HalfStream) -> bool:
    """Return whether the client closed first, and too soon after its last bytes for that to be a time-out."""
    client_fin = client_stream.closing
    if not client_fin or _closed_first(server_stream, client_stream):
        return False
    # Bytes just before the FIN do not count: under TLS they are the close_notify.
    sent_at = [piece.time for piece in client_stream.pieces if client_fin.time - piece.time > _CLOSE_NOTIFY_S]
    if not sent_at:
        return False
    return client_fin.time - max(sent_at) < _SHORTEST_TIMEOUT_S


def _was_broken_off(exchange: Exchange, connection: Connection, transaction: Transaction) -> bool:
    """Return whether the response's body is incomplete because the server closed the connection.

    That is so if the server closed first, all that it sent was captured, and the client sent no reset.
    """
    body = exchange.response.body
    response = transaction.response
    if not response or response.parse_error or body.state in (BodyState.WHOLE, BodyState.EMPTY):
        return False
    if response.finished and not response.missing:
        return False
    wire = connection.half_streams(WIRE)
    server_stream = wire[transaction.server]
    client_stream = wire[transaction.client]
    if server_stream.gaps or client_stream.reset:
        return False  # the capture or the client may be the cause
    return _closed_first(server_stream, client_stream)


def _closed_first(stream: HalfStream, peer: HalfStream) -> bool:
    """Return whether the stream has a FIN, and its peer has none or a later one."""
    if not stream.closing:
        return False
    return not peer.closing or stream.closing.frame < peer.closing.frame
