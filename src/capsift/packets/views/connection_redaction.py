"""Locates the bytes of a connection that are secret.

The redactor finds a secret only where its bytes are contiguous. On the wire they may be split by segments, chunks or
frames, typed one by one, compressed, Huffman-coded or XORed. The HTTP parsers report where such data lies; it is
decoded and searched only when some of its bytes are about to be shown. What cannot be decoded is hidden whole.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range, within
from capsift.framing.http_transaction import EncodedText, RawMessage, Transaction
from capsift.packets.http import framers
from capsift.packets.http.websocket_chunks import WebSocketChunk, websocket_chunks
from capsift.packets.reassembly.connections import TLS, WIRE, Connection
from capsift.redaction.finder import Span
from capsift.redaction.redactor import Redactor
from capsift.settings import MB

from .concealed_secrets import (
    body_has_split_secret,
    chunks_with_split_secret,
    must_hide_body,
    must_hide_websocket_chunk,
)
from .masked_bytes import MaskedBytes

_LARGEST_WEBSOCKET_MESSAGE = 256 * MB
NO_VALUE = ""
"""The `value` of a span that is hidden but is not exactly one secret, and so gets no placeholder id."""

LoginFinder = Callable[[Connection], Iterable[tuple[HalfStream, list[Range], str]]]
"""Gives, for each login in a connection, the byte ranges that carry its secret, and that secret."""


class _Region(NamedTuple):
    """Bytes of a half stream in which a plain search could miss a secret."""

    start: int
    end: int
    spans: Callable[[int, int], list[Span]]
    """`spans(start, end)` returns what to hide between two positions. It may return more."""


class _Message(NamedTuple):
    """An HTTP or WebSocket message whose content is hidden altogether if it holds an encoded secret."""

    extents: list[Range]
    is_hidden: Callable[[], bool]
    has_split_secret: Callable[[], bool]
    """Whether it has a piece of a secret that is divided among events or messages, which no plain search finds."""


class ConnectionRedaction:
    """Says which bytes of one connection's half streams must be hidden."""

    def __init__(self, connection: Connection, redactor: Redactor, find_logins: LoginFinder) -> None:
        self.connection = connection
        self.redactor = redactor
        self._regions: defaultdict[HalfStream, list[_Region]] = defaultdict(list)
        self._messages: defaultdict[HalfStream, list[_Message]] = defaultdict(list)
        self._known_spans: dict[tuple[HalfStream, int, int], list[Span]] = {}
        if redactor.reveal:
            return
        for stream, ranges, secret in find_logins(connection):
            self._add_login(stream, ranges, secret)
        for _, transaction in framers.transactions(connection):
            self._add_transaction(transaction)
        if connection.has_null_cipher:
            self._add_null_cipher()

    def masked(self, stream: HalfStream, start: int, end: int) -> MaskedBytes:
        return MaskedBytes.from_spans(stream.data[start:end], self.spans(stream, start, end), start)

    def spans(self, stream: HalfStream, start: int, end: int) -> list[Span]:
        """Return the spans to hide between these positions: clipped to them, in order and without overlaps."""
        # A frame's payload is asked for again with each field that holds it.
        if (stream, start, end) not in self._known_spans:
            self._known_spans[stream, start, end] = self._find_spans(stream, start, end)
        return self._known_spans[stream, start, end]

    def _find_spans(self, stream: HalfStream, start: int, end: int) -> list[Span]:
        spans = self.redactor.spans_near(lambda first, last: stream.data[first:last], start, end)
        for region in self._regions[stream]:
            if region.start < end and region.end > start:
                spans += region.spans(start, end)
        return _clipped(spans, start, end)

    def hides_a_whole_message(self, stream: HalfStream, start: int, end: int) -> bool:
        """Return whether any body or WebSocket message that overlaps these positions is hidden entirely."""
        return any(message.is_hidden() for message in self._messages_at(stream, start, end))

    def has_split_secret(self, stream: HalfStream, start: int, end: int) -> bool:
        """Return whether a body or a WebSocket message at these positions has a piece of a streamed secret."""
        messages = self._messages_at(stream, start, end)
        return any(message.has_split_secret() for message in messages)

    def _messages_at(self, stream: HalfStream, start: int, end: int) -> Iterator[_Message]:
        for message in self._messages[stream]:
            if any(first < end and last > start for first, last in message.extents):
                yield message

    def _add_region(self, stream: HalfStream, ranges: list[Range], spans: Callable[[int, int], list[Span]]) -> None:
        if ranges:
            start, _ = ranges[0]
            _, end = ranges[-1]
            self._regions[stream].append(_Region(start, end, spans))

    def _add_all_or_nothing(self, stream: HalfStream, ranges: list[Range], secret: Callable[[], str | None]) -> None:
        """Add a region that is hidden entirely if `secret()` returns a value, and shown if it returns None."""

        def spans(_start: int, _end: int) -> list[Span]:
            value = secret()
            if value is None:
                return []
            return [Span(start, end, value) for start, end in ranges]

        self._add_region(stream, ranges, spans)

    def _add_null_cipher(self) -> None:
        """For TLS with a NULL cipher, hide on the wire whatever is hidden in the plaintext."""
        for sender, wire in enumerate(self.connection.half_streams(WIRE)):
            ranges = self.connection.plaintext_ranges(sender)
            spans_in_plaintext = partial(self.spans, self.connection.half_stream(TLS, sender))
            self._add_region(wire, ranges, partial(_spans_when_joined, ranges, spans_in_plaintext))

    def _add_login(self, stream: HalfStream, ranges: list[Range], secret: str) -> None:
        self._add_all_or_nothing(stream, ranges, lambda: secret)

    def _add_message(
        self,
        stream: HalfStream,
        *,
        content: list[Range],
        extents: list[Range],
        has_split_secret: Callable[[], bool],
        must_hide: Callable[[], bool],
    ) -> None:
        """Add a message whose `content` is hidden whole if `has_split_secret()` or `must_hide()` is true.

        `content` is the ranges of its body or WebSocket data, and `extents` those of all its bytes, framing included.
        `has_split_secret` checks for a secret that is streamed in pieces, and `must_hide` for any other secret that a
        plain search would miss. Each check runs at most once, and only on demand.
        """
        has_split_secret = cache(has_split_secret)

        @cache
        def is_hidden() -> bool:
            return has_split_secret() or must_hide()

        self._add_all_or_nothing(stream, content, lambda: NO_VALUE if is_hidden() else None)
        self._messages[stream].append(_Message(extents, is_hidden, has_split_secret))

    def _add_transaction(self, transaction: Transaction) -> None:
        for _, message in transaction.messages():
            for encoded in message.encoded:
                self._add_all_or_nothing(encoded.stream, encoded.ranges, partial(_sole_secret, self.redactor, encoded))
            if message.content and not transaction.is_websocket:
                self._add_body(message)
        if transaction.is_websocket:
            self._add_websocket(transaction)

    def _add_websocket(self, transaction: Transaction) -> None:
        stream_of_chunk: list[HalfStream] = []
        chunks: list[WebSocketChunk] = []
        for side, message in transaction.messages():
            for chunk in websocket_chunks(transaction, side, _LARGEST_WEBSOCKET_MESSAGE):
                stream_of_chunk.append(message.stream)
                chunks.append(chunk)

        @cache
        def numbers_with_split_secret() -> set[int]:
            return chunks_with_split_secret(self.redactor, chunks)

        def chunk_has_split_secret(chunk_number: int) -> bool:
            return chunk_number in numbers_with_split_secret()

        for number, chunk in enumerate(chunks):
            stream = stream_of_chunk[number]
            self._add_message(
                stream,
                content=chunk.ranges,
                extents=chunk.ranges,
                has_split_secret=partial(chunk_has_split_secret, number),
                must_hide=partial(must_hide_websocket_chunk, self.redactor, stream, chunk),
            )

    def _add_body(self, message: RawMessage) -> None:
        self._add_message(
            message.stream,
            content=message.content,
            extents=message.extents,
            has_split_secret=partial(body_has_split_secret, self.redactor, message),
            must_hide=partial(must_hide_body, self.redactor, message),
        )
        if len(message.content) > 1:
            self._add_region(message.stream, message.content, partial(_spans_in_joined_body, self.redactor, message))


def _clipped(spans: list[Span], start: int, end: int) -> list[Span]:
    """Return the parts of the spans between the positions, in order. An overlap goes to the earlier or longer span."""
    clipped = []
    covered = start
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        first = max(span.start, covered)
        last = min(span.end, end)
        if first < last:
            clipped.append(Span(first, last, span.value))
            covered = last
    return clipped


def _sole_secret(redactor: Redactor, encoded: EncodedText) -> str | None:
    """Return the text's only secret, None if it has none, or NO_VALUE if it has several or could not be decoded."""
    if encoded.text is None:
        return NO_VALUE
    found = redactor.spans(encoded.text)
    if not found:
        return None
    if len(found) > 1:
        return NO_VALUE
    return found[0].value


def _spans_in_joined_body(redactor: Redactor, message: RawMessage, start: int, end: int) -> list[Span]:
    """Return the secrets near these positions that are found once the body's chunks are joined."""

    def read_body(first: int, last: int) -> bytes:
        return message.stream.read(within(message.content, first, last))

    return _spans_when_joined(message.content, partial(redactor.spans_near, read_body), start, end)


def _spans_when_joined(ranges: list[Range], find: Callable[[int, int], list[Span]], start: int, end: int) -> list[Span]:
    """Run `find` on the ranges' concatenated bytes, and translate its spans back to positions in the half stream."""
    spans = []
    for span in find(_bytes_before(ranges, start), _bytes_before(ranges, end)):
        for first, last in within(ranges, span.start, span.end):
            spans.append(Span(first, last, span.value))
    return spans


def _bytes_before(ranges: list[Range], position: int) -> int:
    """Translate a position in the half stream to one in the ranges' concatenated bytes."""
    return sum(min(end, position) - start for start, end in ranges if start < position)
