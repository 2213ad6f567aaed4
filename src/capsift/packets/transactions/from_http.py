"""Turns the HTTP and gRPC exchanges of a packet capture into transactions."""

import re
from collections.abc import Iterator

from capsift.content import rpc
from capsift.model import Exchange
from capsift.packets.index.packet_index import PacketIndex
from capsift.store.reader import ExchangeStore
from capsift.store.resources import path_template

from .dissected import ends_of_connections
from .protocol import Request
from .transaction import Transaction

_PLACES = "SELECT frame, time, transport, stream, from_client FROM packets WHERE frame IN (SELECT unnest($frames))"
_GRPC_TIMEOUT = re.compile(r"(\d{1,8})([HMSmun])")
_LENGTH = re.compile(r"[0-9]{1,15}")
_SECONDS_BY_UNIT = {"H": 3600, "M": 60, "S": 1, "m": 1e-3, "u": 1e-6, "n": 1e-9}


def http_transactions(index: PacketIndex, store: ExchangeStore) -> Iterator[Transaction]:
    exchanges = [each for each in store.heads() if each.request_frames]
    frames = [frame for each in exchanges for frame in (_last_request_frame(each), *each.response_frames[:1])]
    places = {row[0]: row[1:] for row in index.rows(_PLACES, {"frames": frames})} if frames else {}
    ends_by_stream = ends_of_connections(index)
    for exchange in exchanges:
        request_frame = _last_request_frame(exchange)
        sent_at, transport, stream, from_client = places[request_frame]
        ends = ends_by_stream.get((transport, stream))
        if ends is None:
            continue  # an exported PDU, which is in no connection
        is_grpc = exchange.request.mime.startswith("application/grpc")
        ends = ends if from_client else ends.reversed()
        transaction = ends.transaction("grpc" if is_grpc else "http", _request(exchange), sent_at, request_frame)
        transaction.deadline = _deadline(exchange)
        if exchange.status and exchange.response_frames:
            transaction.response_frame = exchange.response_frames[0]
            answered_at = places[transaction.response_frame][0]
            transaction.latency = round(max(answered_at - sent_at, 0), 6)
            transaction.error = _error(exchange, is_grpc)
            length = _LENGTH.fullmatch(exchange.response.header("content-length"))
            transaction.declared_bytes = int(length[0]) if length else None
        yield transaction


def _last_request_frame(exchange: Exchange) -> int:
    """Return the request's last frame before the answer. A stream's request goes on after that."""
    answered_in = exchange.response_frames[0] if exchange.response_frames else None
    earlier = [frame for frame in exchange.request_frames if answered_in is None or frame < answered_in]
    return max(earlier, default=exchange.request_frames[0])


def _request(exchange: Exchange) -> Request:
    is_event_stream = "text/event-stream" in exchange.request.header("accept")
    return Request(exchange.method, path_template(exchange.target.path), may_block=is_event_stream)


def _deadline(exchange: Exchange) -> float | None:
    timeout = _GRPC_TIMEOUT.fullmatch(exchange.request.header("grpc-timeout"))
    if timeout is None:
        return None
    return round(int(timeout[1]) * _SECONDS_BY_UNIT[timeout[2]], 9)


def _error(exchange: Exchange, is_grpc: bool) -> str | None:
    if exchange.status and exchange.status >= 400:
        return f"{exchange.status} {exchange.reason}".strip()
    return next(iter(rpc.errors(exchange)), None) if is_grpc else None
