"""Which bytes of a connection are secret.

The redactor finds a secret only where its bytes stand together. On the wire they may be parted by segments, chunks or
frames, typed one by one, compressed, Huffman-coded or XORed. The framers say where such things lie; each is decoded and
put to the redactor when some of its bytes are about to be shown. What cannot be decoded is hidden unread.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, partial
from typing import NamedTuple

from capsift.content.decoders import readable_form
from capsift.content.field import Content
from capsift.model import Side
from capsift.packets.http import exchanges, framers
from capsift.packets.http.transaction import RawMessage, Transaction
from capsift.packets.reassembly.connections import Connection
from capsift.packets.reassembly.half_stream import HalfStream, Range, within
from capsift.redaction.finder import Span
from capsift.redaction.redactor import Redactor

_LARGEST_CHECKED = 4 << 20
UNREAD = ""
"""The value of a span that is hidden without standing for one secret."""

LoginFinder = Callable[[Connection], Iterable[tuple[HalfStream, list[Range], str]]]
"""Gives, for each login in a connection, the byte ranges that carry its secret, and that secret."""


class _Passage(NamedTuple):
    start: int
    end: int
    spans: Callable[[int, int], list[Span]]
    """What to hide of it, at least between two positions."""


def spans_near(redactor: Redactor, read: Callable[[int, int], bytes], start: int, end: int) -> list[Span]:
    """The redactor's spans for part of some long data, judged with its surroundings in view."""
    reach = 2048 + 6 * max(known.longest for known in redactor.finder.known)
    first = max(start - reach, 0)
    found = redactor.spans(read(first, end + reach))
    return [Span(span.start + first, span.end + first, span.value) for span in found]


class ConnectionRedaction:
    def __init__(self, connection: Connection, redactor: Redactor, find_logins: LoginFinder) -> None:
        self.connection, self.redactor = connection, redactor
        self._passages: defaultdict[HalfStream, list[_Passage]] = defaultdict(list)
        self._messages: defaultdict[HalfStream, list[tuple[list[Range], Callable[[], bool]]]] = defaultdict(list)
        self._judged: dict[tuple[HalfStream, int, int], list[Span]] = {}
        if not redactor.reveal:
            self._add_logins(find_logins)
            for _, transaction in framers.transactions(connection):
                self._add_turn(transaction)

    def spans(self, flow: HalfStream, start: int, end: int) -> list[Span]:
        """What to hide between these positions, clipped to them, in order and without overlaps."""
        # A frame's payload is asked for again with each field that holds it.
        if (flow, start, end) not in self._judged:
            self._judged[flow, start, end] = self._find_spans(flow, start, end)
        return self._judged[flow, start, end]

    def _find_spans(self, flow: HalfStream, start: int, end: int) -> list[Span]:
        found = spans_near(self.redactor, lambda first, last: flow.data[first:last], start, end)
        for passage in self._passages[flow]:
            if passage.start < end and passage.end > start:
                found += passage.spans(start, end)
        merged, covered = [], start
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if (first := max(span.start, covered)) < (last := min(span.end, end)):
                merged.append(Span(first, last, span.value))
                covered = last
        return merged

    def hides_a_whole_message(self, flow: HalfStream, start: int, end: int) -> bool:
        """A body or WebSocket message that has bytes here is hidden altogether."""
        return any(
            is_hidden() for ranges, is_hidden in self._messages[flow] if any(a < end and b > start for a, b in ranges)
        )

    def _add(self, flow: HalfStream, ranges: list[Range], spans: Callable[[int, int], list[Span]]) -> None:
        if ranges:
            self._passages[flow].append(_Passage(ranges[0][0], ranges[-1][1], spans))

    def _add_whole(self, flow: HalfStream, ranges: list[Range], value: Callable[[], str | None]) -> None:
        """Hidden altogether unless `value` is None."""

        def spans(_start: int, _end: int) -> list[Span]:
            return [] if (found := value()) is None else [Span(start, end, found) for start, end in ranges]

        self._add(flow, ranges, spans)

    def _add_message(
        self, flow: HalfStream, ranges: list[Range], extents: list[Range], test: Callable[[], bool]
    ) -> None:
        is_hidden = cache(test)
        self._add_whole(flow, ranges, lambda: UNREAD if is_hidden() else None)
        self._messages[flow].append((extents, is_hidden))

    def _add_logins(self, find_logins: LoginFinder) -> None:
        for half_stream, ranges, secret in find_logins(self.connection):
            self._add_whole(half_stream, ranges, partial(str, secret))

    def _add_turn(self, transaction: Transaction) -> None:
        for sent in transaction.sides:
            for flow, ranges, text in sent.coded:
                self._add_whole(flow, ranges, partial(self._secret_in, text))
            if sent.content and not transaction.is_websocket:
                self._add_body(sent)
            elif sent.content:
                side: Side = "request" if sent is transaction.request else "response"
                for said in exchanges.websocket_messages(transaction, side, _LARGEST_CHECKED * 64):
                    self._add_message(sent.flow, said.ranges, said.ranges, partial(self._veils, sent.flow, said))

    def _secret_in(self, text: bytes | None) -> str | None:
        if text is None:
            return UNREAD
        found = self.redactor.spans(text)
        return None if not found else found[0].value if len(found) == 1 else UNREAD

    def _veils(self, flow: HalfStream, said: exchanges.WebSocketChunk) -> bool:
        if said.messages is None or sum(len(message.data) for message in said.messages) > _LARGEST_CHECKED:
            return True
        holders = [message.data for message in said.messages if self.redactor.spans(message.data)]
        return any(flow.data.find(data, said.ranges[0][0], said.ranges[-1][1]) < 0 for data in holders)

    def _add_body(self, sent: RawMessage) -> None:
        body = _Body(sent, self.redactor)
        self._add_message(sent.flow, sent.content, sent.extents, body.hides_secret)
        if len(sent.content) > 1:
            self._add(sent.flow, sent.content, lambda start, end: list(body.spans(start, end)))


class _Body:
    def __init__(self, sent: RawMessage, redactor: Redactor) -> None:
        self._sent, self._redactor = sent, redactor

    @cached_property
    def _size(self) -> int:
        return sum(end - start for start, end in self._sent.content)

    def hides_secret(self) -> bool:
        """It holds a secret that its bytes do not spell, or may."""
        sent, redactor = self._sent, self._redactor
        is_packed = bool(exchanges.codings_of(sent))
        if self._size > _LARGEST_CHECKED:
            return is_packed or sent.header("grpc-encoding") not in ("", "identity")
        body = exchanges.body_of(sent, _LARGEST_CHECKED)
        is_packed = is_packed and body.data != sent.flow.read(sent.content)
        if body.undecodable or (is_packed and (not body.complete or redactor.spans(body.data))):
            return True
        readable = readable_form(Content(body.data, sent.header("content-type"), "", sent.header("grpc-encoding")))
        held = {span.value for span in redactor.spans(readable, by_entropy=False)} if readable else set()
        return bool(held and held - {span.value for span in redactor.spans(body.data, by_entropy=False)})

    def spans(self, start: int, end: int) -> Iterator[Span]:
        """Secrets that run from one chunk into the next."""
        flow, ranges = self._sent.flow, self._sent.content
        first, last = (sum(max(min(b, at) - a, 0) for a, b in ranges) for at in (start, end))
        for span in spans_near(self._redactor, lambda a, b: flow.read(within(ranges, a, b)), first, last):
            yield from (Span(*place, span.value) for place in within(ranges, span.start, span.end))
