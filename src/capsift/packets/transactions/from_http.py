"""Turns the HTTP and gRPC exchanges of a packet capture into transactions."""

import re
from collections.abc import Iterator

from capsift.content import rpc_calls
from capsift.model import BodyState, Exchange
from capsift.packets.index.packet_index import PacketIndex
from capsift.store.endpoint_names import path_template
from capsift.store.long_polls import long_poll_indexes
from capsift.store.reader import ExchangeStore

from .connection_ends import Ends, ends_of_connections
from .from_tshark import Packet
from .protocol_reader import Request
from .transaction import Transaction

_EVENT_STREAM = "text/event-stream"
_PACKETS = "SELECT frame, time, transport, stream, from_client FROM packets WHERE frame IN (SELECT unnest($frames))"
_GRPC_TIMEOUT = re.compile(r"(\d{1,8})([HMSmun])")
_LENGTH = re.compile(r"[0-9]{1,15}")
_SECONDS_BY_UNIT = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}


def http_transactions(index: PacketIndex, store: ExchangeStore) -> Iterator[Transaction]:
    exchanges = [exchange for exchange in store.heads() if exchange.request_frames]
    if not exchanges:
        return
    packets = _timed_packets(index, exchanges)
    ends_by_stream = ends_of_connections(index)
    long_polls = long_poll_indexes(exchanges)
    for exchange in exchanges:
        request_packet = packets[_last_request_frame(exchange)]
        ends = ends_by_stream.get((request_packet.transport, request_packet.stream))
        if ends is None:
            continue  # an exported PDU, which is in no connection
        transaction = _unanswered_transaction(exchange, ends, request_packet)
        transaction.may_block = exchange.index in long_polls or _is_event_stream(exchange)
        if exchange.status and exchange.response_frames:
            _add_answer(transaction, exchange, packets[exchange.response_frames[0]])
        yield transaction


def _unanswered_transaction(exchange: Exchange, ends: Ends, request_packet: Packet) -> Transaction:
    """Return the transaction for the exchange's request. Its client is the end that sent `request_packet`."""
    if not request_packet.from_client:
        ends = ends.reversed()
    protocol = "grpc" if _is_grpc(exchange) else "http"
    transaction = Transaction.unanswered(protocol, ends, _request(exchange), request_packet.time, request_packet.frame)
    transaction.deadline = _deadline(exchange)
    return transaction


def _timed_packets(index: PacketIndex, exchanges: list[Exchange]) -> dict[int, Packet]:
    """Return the packets that latency is measured between, by frame: each request's last and each response's first."""
    frames = [_last_request_frame(exchange) for exchange in exchanges]
    frames += [exchange.response_frames[0] for exchange in exchanges if exchange.response_frames]
    return {packet.frame: packet for packet in index.select(Packet, _PACKETS, {"frames": frames})}


def _add_answer(transaction: Transaction, exchange: Exchange, first_packet: Packet) -> None:
    transaction.answer(first_packet.frame, first_packet.time, _error(exchange))
    transaction.is_unfinished = exchange.response.body.state in (BodyState.CUT, BodyState.NOT_CAPTURED)
    length = _LENGTH.fullmatch(exchange.response.header("content-length"))
    if length:
        transaction.declared_bytes = int(length[0])


def _last_request_frame(exchange: Exchange) -> int:
    """Return the request's last frame before the answer. A streaming call may go on sending after that."""
    if not exchange.response_frames:
        return max(exchange.request_frames)
    earlier = [frame for frame in exchange.request_frames if frame < exchange.response_frames[0]]
    return max(earlier, default=exchange.request_frames[0])


def _request(exchange: Exchange) -> Request:
    target = exchange.target
    return Request(exchange.method, path_template(target.path), full_statement=target.target)


def _is_grpc(exchange: Exchange) -> bool:
    return exchange.request.mime.startswith("application/grpc")


def _is_event_stream(exchange: Exchange) -> bool:
    return _EVENT_STREAM in exchange.request.header("accept") or exchange.response.mime == _EVENT_STREAM


def _deadline(exchange: Exchange) -> float | None:
    """Return the seconds in a gRPC request's timeout header, such as 0.5 for `500m`. None without one."""
    timeout = _GRPC_TIMEOUT.fullmatch(exchange.request.header("grpc-timeout"))
    if timeout is None:
        return None
    amount, unit = timeout.groups()
    return round(int(amount) * _SECONDS_BY_UNIT[unit], 9)


def _error(exchange: Exchange) -> str:
    if exchange.status and exchange.status >= 400:
        return f"{exchange.status} {exchange.reason}".strip()
    rpc_errors = rpc_calls.errors(exchange) if _is_grpc(exchange) else []
    return rpc_errors[0] if rpc_errors else exchange.error
