"""What the methods that list and read requests return."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from capsift.content import rpc_calls
from capsift.content.cookies import SetCookie, request_cookies, response_cookies
from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.decoders.streamed_answer import StreamedAnswer
from capsift.content.form_syntax import form_pairs
from capsift.content.websocket_streamed_text import socket_streams
from capsift.model import Change, EncryptedPlace, Exchange, Side, WebSocketMessage
from capsift.redaction.streamed_secrets import streamed_answer_in
from capsift.sources.live.source import LIVE
from capsift.sources.source import Source
from capsift.store import lookups
from capsift.store.request_rows import RequestRow, request_rows

from .lazy_results import LazySequence
from .protobuf_types import ProtobufTypes

Direction = Literal["sent", "received"]

_DIRECTIONS: dict[Side, Direction] = {"request": "sent", "response": "received"}


class RequestList(LazySequence[RequestRow]):
    """The result of `list_requests`: a lazy list of rows."""

    def __init__(self, source: Source, indexes: list[int], *, is_tail: bool) -> None:
        super().__init__(len(indexes), self._rows)
        self.indexes = indexes
        """The index of each row's request."""
        self.is_tail = is_tail
        """Whether it was made with `only_new`. The rows that are read are then left out of the next such list."""
        self.capture_has_errors = lookups.has_errors(source.store)
        """Whether any request of the capture has an `error`."""
        self.is_live = source.entry.name == LIVE
        self._source = source

    def changed_by(self, index: int) -> tuple[Change, ...]:
        """Return the rules and switches of the recording proxy that acted on a request."""
        return self._source.store.head(index).changed_by

    def _rows(self, offset: int, count: int) -> Iterator[RequestRow]:
        for row in request_rows(self._source.store, self.indexes[offset : offset + count]):
            yield row
            # A row is marked only when the next is asked for. So a row that did not fit the reply stays unseen.
            if self.is_tail:
                self._source.mark_seen(row.index)


class RequestDetails:
    """One exchange, with its parts parsed when they are asked for."""

    def __init__(self, exchange: Exchange, error: str, protobuf_types: ProtobufTypes) -> None:
        self.exchange = exchange
        self.error = error
        """A failure that the status does not show, such as a reset or an error inside a 200, or an empty string."""
        self._protobuf_types = protobuf_types

    @cached_property
    def operation(self) -> str:
        """The GraphQL operation or RPC method, or an empty string."""
        return rpc_calls.operation(self.exchange)

    @cached_property
    def _stream(self) -> StreamedAnswer | None:
        stream = streamed_answer_in(Content.of(self.exchange.response))
        return stream if stream and stream.answer.api else None

    @property
    def answer(self) -> dict[str, Any] | None:
        """The text, tool calls, stop reason and usage that a language model streamed. None for any other response."""
        return self._stream.answer.summary() if self._stream else None

    @property
    def first_token_ms(self) -> float | None:
        """How long after the request's first byte a streamed answer's first token came, if the source recorded that."""
        if self._stream is None:
            return None
        bytes_needed = self._stream.bytes_to_first_token
        if bytes_needed is None:
            return None
        for bytes_so_far, ms in self.exchange.arrivals:
            if bytes_so_far >= bytes_needed:
                return ms
        return None

    @property
    def query(self) -> list[tuple[str, str]]:
        """The decoded names and values of the query string."""
        return form_pairs(self.exchange.target.query)

    @property
    def request_cookies(self) -> list[tuple[str, str]]:
        return request_cookies(self.exchange.request)

    @property
    def response_cookies(self) -> list[SetCookie]:
        return response_cookies(self.exchange.response)

    def content(self, side: Side) -> Content:
        """Return the body of the `request` or the `response`.

        Raises InvalidParameter if the body's protobuf type is left to the `proto_*` arguments, and they do not single
        out one type.
        """
        return self._protobuf_types.assign_to(Content.of(self.exchange.side(side)), self.exchange, side)

    def decoded(self, side: Side) -> Any:
        """Return this side's body as get_request shows it: data for JSON, forms, protobuf and the like, else text."""
        return decode(self.content(side)).shown()


@dataclass(frozen=True)
class NumberedMessage:
    """One message of a WebSocket."""

    number: int
    """Its place among the messages of both directions, from 0."""
    direction: Direction
    kind: Literal["text", "binary", "close"]
    time: float | None
    """Seconds since the epoch."""
    content: Content
    """Its bytes are `content.data`."""
    encrypted: tuple[EncryptedPlace, ...] = ()
    """What the app had encrypted in it."""

    def decoded(self) -> Any:
        """Return the message as get_websocket_messages shows it: data if it has a known structure, else text."""
        return decode(self.content).shown()


@dataclass(frozen=True)
class WebSocketMessages:
    url: str
    messages: LazySequence[NumberedMessage]
    captured: Sequence[WebSocketMessage] = field(default=(), repr=False)
    """The messages of both directions, as they were sent."""
    numbers: Sequence[int] = field(default=(), repr=False)
    """The number of each of `messages`."""

    @property
    def answers(self) -> list[dict[str, Any]]:
        """The answers that a language model streamed in the messages, each like `RequestDetails.answer`."""
        summaries = []
        for stream in socket_streams(self.captured):
            summaries += [answer.summary() for answer in stream.answers]
        return summaries


def websocket_messages(
    exchange: Exchange, direction: Direction | None, protobuf_types: ProtobufTypes
) -> WebSocketMessages:
    """Return the exchange's messages in one direction or, without one, in both."""
    sides = [side for side, side_direction in _DIRECTIONS.items() if direction in (None, side_direction)]
    numbers = [number for number, message in enumerate(exchange.messages) if message.side in sides]
    places_by_number = _encrypted_places_by_message(exchange)

    def fetch(offset: int, count: int) -> Iterator[NumberedMessage]:
        for number in numbers[offset : offset + count]:
            message = exchange.messages[number]
            content = Content(message.data)
            if message.kind == "binary":
                content = protobuf_types.assign_to(content, exchange, message.side)
            encrypted = tuple(places_by_number.get(number, ()))
            yield NumberedMessage(number, _DIRECTIONS[message.side], message.kind, message.time, content, encrypted)

    return WebSocketMessages(exchange.url, LazySequence(len(numbers), fetch), exchange.messages, numbers)


def _encrypted_places_by_message(exchange: Exchange) -> dict[int | None, list[EncryptedPlace]]:
    """Return the places by the number of their WebSocket message. Those of the handshake are under None."""
    places: dict[int | None, list[EncryptedPlace]] = {}
    for place in exchange.encrypted:
        places.setdefault(place.message, []).append(place)
    return places
