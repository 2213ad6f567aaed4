"""Gives an exchange the frames and times of the packets that carried it."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.arrival_times import arrivals_of, may_be_answer
from capsift.framing.bodies import codings_of
from capsift.framing.half_stream import Piece
from capsift.framing.http_transaction import RawMessage, Transaction
from capsift.model import Exchange, Timings
from capsift.packets.reassembly.connections import TLS, WIRE, Connection

_LONGEST_PAUSE_AFTER_HANDSHAKE_S = 0.005


class _Handshake(NamedTuple):
    syn_at: float
    syn_ack_at: float


def add_frames_and_times(exchange: Exchange, transaction: Transaction) -> None:
    """Set the exchange's frames and start time. If it has both a request and a response, set its timings too."""
    sent = transaction.request.parts() if transaction.request else []
    received = transaction.response.parts() if transaction.response else []
    exchange.request_frames = sorted({part.frame for part in sent})
    exchange.response_frames = sorted({part.frame for part in received})
    started = min(part.time for part in sent or received)
    exchange.started = started
    if sent and received:
        _add_timings(exchange, sent, received, started)
        _add_arrivals(exchange, transaction.response, started)


def _add_timings(exchange: Exchange, sent: list[Piece], received: list[Piece], started: float) -> None:
    # A response may be stamped earlier than its request, which must not give negative timings.
    response_times = [max(part.time, started) for part in received]
    response_started = min(response_times)
    response_ended = max(response_times)
    # A response may begin before the request has ended, as in a gRPC stream.
    request_ended = max(part.time for part in sent if part.time <= response_started)
    exchange.timings = Timings(
        send=_milliseconds(started, request_ended),
        wait=_milliseconds(request_ended, response_started),
        receive=_milliseconds(response_started, response_ended),
    )
    exchange.duration_ms = _milliseconds(started, response_ended)


def _add_arrivals(exchange: Exchange, response: RawMessage | None, started: float) -> None:
    """If the response may be a streamed answer, such as a language model's, record when each part of it arrived."""
    if response and not response.missing and may_be_answer(exchange.response):
        compressed_body = response.stream.read(response.content)
        exchange.arrivals = arrivals_of(compressed_body, codings_of(response), _arrivals(response, started))


def _arrivals(response: RawMessage, started: float) -> Iterator[tuple[int, float]]:
    """Yield how many bytes of the body had come with each frame, and when. A late frame holds up those after it."""
    size = 0
    latest = started
    for part in response.stream.parts(response.content):
        size += part.end - part.start
        latest = max(latest, part.time)
        yield size, _milliseconds(started, latest)


def add_handshake_times(exchange: Exchange, connection: Connection, layer: int, client: int) -> None:
    """Add the TCP and TLS handshake times to a connection's first exchange, if its request waited for them.

    `layer` is the layer of the connection that carried the exchange. `client` says which end, 0 or 1, is the client.
    """
    requested_at = exchange.started
    if not exchange.timings or not requested_at:
        return
    handshake = _handshake_just_before(requested_at, connection, client)
    if not handshake:
        return
    opening_ms = _milliseconds(handshake.syn_at, requested_at)
    if layer == TLS:
        exchange.timings.connect = _milliseconds(handshake.syn_at, handshake.syn_ack_at)
        exchange.timings.tls = _milliseconds(handshake.syn_ack_at, requested_at)
    else:
        exchange.timings.connect = opening_ms
    exchange.started = handshake.syn_at
    exchange.duration_ms = round((exchange.duration_ms or 0) + opening_ms, 3)


def _handshake_just_before(requested_at: float, connection: Connection, client: int) -> _Handshake | None:
    """Return the connection's TCP handshake, if the request was sent as soon as the connection was ready.

    If a pause lies between them, the connection was opened in advance, as browsers do, so the request did not wait.
    """
    server_stream = connection.half_stream(WIRE, 1 - client)
    syn = connection.half_stream(WIRE, client).opening
    syn_ack = server_stream.opening
    if not (syn and syn_ack and syn.time <= syn_ack.time <= requested_at):
        return None
    # All that the server sent before the request is handshake. Without TLS there is only the SYN-ACK.
    ready_at = max((piece.time for piece in server_stream.pieces if piece.time <= requested_at), default=syn_ack.time)
    if requested_at >= ready_at + _LONGEST_PAUSE_AFTER_HANDSHAKE_S:
        return None
    return _Handshake(syn.time, syn_ack.time)


def _milliseconds(start: float, end: float) -> float:
    return round((end - start) * 1000, 3)
