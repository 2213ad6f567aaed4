"""Reads the HTTP exchanges of all connections, and puts them in the order of their first frames."""

import heapq
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import msgspec
from msgspec import Struct

from capsift import progress
from capsift.model import Exchange
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.packets.reassembly.parallel_scan import Scan
from capsift.wording import counted

from .exchanges import exchanges, first_frame

# Phrases for `counted`, which picks from [singular|plural].
_TLS_WITH_LOSS = "TLS [connection|connections] could not be decrypted after lost packets"
_HTTP_WITH_LOSS = "HTTP [connection lacks|connections lack] packets, which may have held whole exchanges"
_MAX_LISTED_STREAMS = 5
_SPOOLED_IN_MEMORY = 16 << 20

_exchange_decoder = msgspec.msgpack.Decoder(Exchange)


class FoundExchange(Struct, array_like=True, tag=True):
    first_frame: int
    first_frame_of_connection: int
    encoded: bytes
    """The `Exchange` as MessagePack."""


class Loss(Struct, array_like=True, tag=True):
    """A connection that lacks packets."""

    stream: int
    is_tls: bool


def exchange_scan(max_body_bytes: int) -> Scan[FoundExchange | Loss]:
    return Scan("reading exchanges", partial(_ExchangeScanner, max_body_bytes), FoundExchange | Loss)


class _ExchangeScanner:
    def __init__(self, max_body_bytes: int) -> None:
        self._max_body_bytes = max_body_bytes

    def __call__(self, connections: Iterable[Connection]) -> Iterator[FoundExchange | Loss]:
        for connection in connections:
            is_http = False
            for exchange in exchanges(connection, self._max_body_bytes):
                is_http = True
                yield FoundExchange(first_frame(exchange), connection.first_frame, msgspec.msgpack.encode(exchange))
            is_tls = TLS in connection.layers
            may_have_exchanges = is_tls or is_http
            if may_have_exchanges and any(stream.gaps for stream in connection.half_streams(WIRE)):
                yield Loss(connection.number, is_tls)


def in_order_of_frames(
    scanned: Iterable[FoundExchange | Loss], scratch: Path, note: Callable[[str], None]
) -> Iterator[Exchange]:
    """Yield the scanned exchanges, sorted by their first frames.

    At the end, `note` is called with a sentence on the TLS connections that lack packets, and one on the others.
    """
    losses = []
    with tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY, dir=str(scratch)) as spool:
        waiting = _WaitingExchanges(spool)
        for item in scanned:
            if isinstance(item, Loss):
                losses.append(item)
            else:
                # Connections come in the order of their first frames. So all exchanges that began before this
                # connection have been seen by now.
                yield from waiting.take_before(item.first_frame_of_connection)
                waiting.add(item)
        yield from waiting.take_before(float("inf"))
    for sentence in _loss_notes(losses):
        note(sentence)


class _Spooled(NamedTuple):
    """Where an exchange lies in the spool. The heap orders these by first frame, then in the order of arrival."""

    first_frame: int
    offset: int
    size: int


class _WaitingExchanges:
    """Keeps exchanges in a file until it is their turn, since the exchanges of different connections interleave."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._spool_size = 0
        self._heap: list[_Spooled] = []

    def add(self, exchange: FoundExchange) -> None:
        if not self._heap:
            self._spool_size = 0  # all that the file holds has been taken
        heapq.heappush(self._heap, _Spooled(exchange.first_frame, self._spool_size, len(exchange.encoded)))
        self._spool.seek(self._spool_size)
        self._spool_size += self._spool.write(exchange.encoded)

    def take_before(self, frame: float) -> Iterator[Exchange]:
        while self._heap and self._heap[0].first_frame < frame:
            progress.checkpoint()
            place = heapq.heappop(self._heap)
            self._spool.seek(place.offset)
            yield _exchange_decoder.decode(self._spool.read(place.size))


def _loss_notes(losses: list[Loss]) -> Iterator[str]:
    tls_streams = [loss.stream for loss in losses if loss.is_tls]
    if tls_streams:
        yield _loss_note(_TLS_WITH_LOSS, tls_streams)
    plain_streams = [loss.stream for loss in losses if not loss.is_tls]
    if plain_streams:
        yield _loss_note(_HTTP_WITH_LOSS, plain_streams)


def _loss_note(phrase: str, streams: list[int]) -> str:
    listed = ", ".join(map(str, sorted(streams)[:_MAX_LISTED_STREAMS]))
    if len(streams) > _MAX_LISTED_STREAMS:
        listed += ", …"
    return f"{counted(len(streams), phrase)} (tcp stream {listed})"
