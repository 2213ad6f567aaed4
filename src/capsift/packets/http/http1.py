"""HTTP/1.0 and 1.1 (RFC 9112)."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from capsift.content.text import to_text
from capsift.model import Headers
from capsift.packets.reassembly.half_stream import HalfStream

from . import http2
from .transaction import RawMessage, Transaction

_METHODS = rb"GET|HEAD|POST|PUT|DELETE|CONNECT|OPTIONS|TRACE|PATCH|PROPFIND|PROPPATCH|MKCOL|COPY|MOVE|LOCK|REPORT"
_AFTER_METHOD = rb" +(?P<target>[^\x00\r\n]{1,65536}?) +HTTP/(?P<version>1\.[01]) *\r?\n"
_REQUEST = re.compile(rb"[\r\n]{0,8}(?P<method>[A-Za-z][\w.-]{1,31})" + _AFTER_METHOD)
# After lost bytes the tail of a body may run into the method, so only a well-known one marks the start.
_ANY_REQUEST = re.compile(rb"(?P<method>" + _METHODS + rb")(?= [^ \r\n]{1,8192} HTTP/)" + _AFTER_METHOD)
_STATUS = rb"HTTP/(?P<version>1\.[01]) +(?P<status>\d{3})(?: +(?P<reason>[^\r\n]{0,1024}))?\r?\n"
_RESPONSE, _ANY_RESPONSE = re.compile(rb"[\r\n]{0,8}" + _STATUS), re.compile(_STATUS)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_REST_OF_HEAD = re.compile(rb"[^\x00\n]*+\n((?:[\w-]{1,80}+:[^\x00\n]*+\n)*+)\r\n")
_SHORTEST_TAIL = 4
_CHUNK = re.compile(rb"(?:\r?\n)?([0-9A-Fa-f]{1,15})[ \t]*(?:;[^\r\n]{0,4096})?\r?\n")
_LONGEST_HEAD = 1 << 20
_LONGEST_PREAMBLE = 600
"""A SOCKS handshake or a PROXY line may come before the first request."""


def client_of(flows: tuple[HalfStream, HalfStream]) -> int | None:
    """The sender that speaks as an HTTP/1 client, if this is HTTP/1."""
    for sender, flow in enumerate(flows):
        if _REQUEST.match(flow.data):
            return sender
        if _RESPONSE.match(flow.data):
            return 1 - sender
    for sender, flow in enumerate(flows):
        # Mail and file transfers may quote HTTP, so a connection that is whole must open with it.
        reach = _LONGEST_PREAMBLE if flow.has_start and not flow.lost_within(0, 0) else len(flow)
        if flow.data.find(b"HTTP/1.", 0, reach) >= 0:
            for pattern, client in ((_ANY_REQUEST, sender), (_ANY_RESPONSE, 1 - sender)):
                starts = (match.start() for match in pattern.finditer(flow.data, 0, reach))
                if any(flow.piece_at(start).start == start or flow.data[:6] == b"PROXY " for start in starts):
                    return client
    return None


@dataclass
class _Message:
    sent: RawMessage
    start: int
    end: int
    follows_loss: bool

    @property
    def frame(self) -> int:
        return self.sent.flow.piece_at(self.start).frame

    @property
    def ack(self) -> int:
        return self.sent.flow.piece_at(self.start).ack or 0


class _Reader:
    """One side's messages. After a head, the caller says how to read its body."""

    def __init__(self, flow: HalfStream, expected: re.Pattern[bytes], anywhere: re.Pattern[bytes]) -> None:
        # The end of a download that began before the capture is no exchange, unless some of its headers are there.
        # The end of an upload has an answer.
        self._keeps_first_tail = not flow.has_start and (expected is _REQUEST or _opens_within_head(flow))
        self.flow, self.position = flow, 0
        self._expected, self._anywhere = expected, anywhere
        self._next_offset = flow.offset_of(0) - flow.lost_within(0, 0)

    def head(self) -> _Message | None:
        flow, sent = self.flow, RawMessage(self.flow)
        line = self._start_line()
        start = line.start() if line else len(flow)
        lost_its_start = flow.offset_of(self.position) > self._next_offset or (
            self._keeps_first_tail and not self.position
        )
        if lost_its_start and start - self.position > _SHORTEST_TAIL:
            message = _Message(sent, self.position, start, follows_loss=True)
            self._salvage(sent, start, "its start was not captured")
            return message
        if not line:
            return None
        follows_loss = flow.offset_of(start) > self._next_offset and flow.lost_within(self.position, start) > 0
        limit = max(min(flow.unbroken_until(start), start + _LONGEST_HEAD), line.end())
        blank = _END_OF_HEAD.search(flow.data, line.end() - 1, limit)
        self.position = blank.end() if blank else limit
        sent.headers = [(f":{name}", to_text(value)) for name, value in line.groupdict(b"").items()]
        sent.headers += _fields(flow.data[line.end() : self.position])
        if not blank:
            following = self._start_line()
            self._salvage(sent, following.start() if following else len(flow), "part of its headers was not captured")
        return _Message(sent, start, self.position, follows_loss)

    def _start_line(self) -> re.Match[bytes] | None:
        line = self._expected.match(self.flow.data, self.position, self.flow.unbroken_until(self.position))
        return line or self._anywhere.search(self.flow.data, self.position)

    def _salvage(self, sent: RawMessage, end: int, parse_error: str) -> None:
        """What follows a hole may still hold headers, and so secrets that must be known to be masked."""
        if rest := _REST_OF_HEAD.match(self.flow.data, self.position, min(end, self.position + _LONGEST_HEAD)):
            sent.headers += _fields(rest[1])
            self.position = rest.end()
        sent.content.append((self.position, end))
        sent.parse_error, self.position = parse_error, end

    def body(self, message: _Message, *, absent: bool = False, open_ended: bool = False, more: bool = False) -> None:
        """`open_ended`: with no stated length it runs to the end. `more`: further responses are due."""
        sent = message.sent
        length = sent.header("content-length").partition(",")[0].strip()
        self._next_offset = self.flow.offset_of(self.position - 1) + 1
        if sent.parse_error:
            pass
        elif absent:
            sent.finished = True
        elif "chunked" in sent.header("transfer-encoding").lower():
            self._chunks(sent)
        elif length.isascii() and length.isdecimal() and len(length) < 19:
            self._take(sent, int(length))
            self._next_offset += int(length)
            sent.finished = True
        elif open_ended:
            self._until_closed(sent, more)
        else:
            sent.finished = True
        message.end = self.position
        sent.extents.append((message.start, self.position))

    def _take(self, sent: RawMessage, length: int) -> None:
        end, missing = self.flow.advance(self.position, length)
        sent.content.append((self.position, end))
        sent.missing += missing
        self.position = end

    def _chunks(self, sent: RawMessage) -> None:
        flow = self.flow
        while flow.offset_of(self.position) == self._next_offset and (
            line := _CHUNK.match(flow.data, self.position, flow.unbroken_until(self.position))
        ):
            self.position, size = line.end(), int(line[1], 16)
            self._next_offset += len(line[0]) + size
            if not size:
                blank = _END_OF_HEAD.search(flow.data, line.end() - 1, flow.unbroken_until(line.start()))
                self.position = blank.end() if blank else line.end()
                sent.trailers, sent.finished = _fields(flow.data[line.end() : self.position]), True
                self._next_offset += self.position - line.end()
                return
            self._take(sent, size)
        # The rest of a body whose framing was lost is no lost message.
        following = self._anywhere.search(flow.data, self.position)
        self._next_offset = flow.offset_of(following.start() if following else len(flow))

    def _until_closed(self, sent: RawMessage, more: bool) -> None:
        flow = self.flow
        # Some servers give no length and keep the connection all the same.
        starts = (line.start() for line in self._anywhere.finditer(flow.data, self.position)) if more else ()
        end = next((start for start in starts if flow.piece_at(start).start == start), len(flow))
        sent.content.append((self.position, end))
        sent.missing, sent.finished = flow.lost_within(self.position, end), flow.closed or end < len(flow)
        self.position, self._next_offset = end, flow.offset_of(end)


def _opens_within_head(flow: HalfStream) -> bool:
    rest = _REST_OF_HEAD.match(flow.data, 0, _LONGEST_HEAD)
    return bool(rest and rest[1] and not _ANY_RESPONSE.search(flow.data, 0, rest.end()))


def _fields(block: bytes) -> Headers:
    fields: Headers = []
    for line in to_text(block).split("\n"):
        name, colon, value = line.partition(":")
        if line[:1] in (" ", "\t") and fields:
            fields[-1] = (fields[-1][0], f"{fields[-1][1]} {line.strip()}")
        elif colon and name:
            fields.append((name.strip(), value.strip(" \t\r")))
    return fields


class _Requests:
    """Those that have no response yet. They are read only as far as pairing needs, since the protocol may change."""

    def __init__(self, flow: HalfStream) -> None:
        self._reader = _Reader(flow, _REQUEST, _ANY_REQUEST)
        self._waiting: deque[_Message] = deque()
        self._exhausted = False

    def peek(self, number: int = 0) -> _Message | None:
        while len(self._waiting) <= number and not self._exhausted:
            if message := self._reader.head():
                self._reader.body(message)
                self._waiting.append(message)
            self._exhausted = not message
        return self._waiting[number] if number < len(self._waiting) else None

    def take(self) -> _Message:
        return self._waiting.popleft()

    def unanswered_before(self, response: _Message) -> int:
        """How many requests had their responses in the bytes that were lost before this one.

        A client that acknowledged more of the server's bytes than at its last request was answered in between.
        """
        count, offset = 0, response.sent.flow.offset_of(response.start)
        while (current := self.peek(count)) and (following := self.peek(count + 1)):
            was_answered = current.ack < following.ack <= offset
            is_first_in_hole = response.follows_loss and response.sent.status and not count
            if following.frame > response.frame or not (was_answered or is_first_in_hole):
                break
            count += 1
        return count


def transactions(flows: tuple[HalfStream, HalfStream], client: int) -> Iterator[Transaction]:
    requests, responses = _Requests(flows[client]), _Reader(flows[1 - client], _RESPONSE, _ANY_RESPONSE)
    unsure = not responses.flow.has_start
    while response := _final_head(responses):
        for _ in range(requests.unanswered_before(response) if unsure or response.follows_loss else 0):
            yield _turn(client, requests.take(), None, response_lost=True)
        unsure, request = False, requests.peek()
        if request and (request.follows_loss or not flows[client].has_start) and request.frame > response.frame:
            request = None
        elif request:
            requests.take()
        method, status = request.sent.header(":method") if request else "", response.sent.status or 0
        switches = status == 101 or (method == "CONNECT" and status // 100 == 2)
        absent = switches or method == "HEAD" or status in (204, 304)
        responses.body(response, absent=absent, open_ended=True, more=not absent and bool(requests.peek()))
        transaction = _turn(client, request, response)
        if switches and not _RESPONSE.match(responses.flow.data, response.end):
            yield from _after_switch(transaction, flows, request.end if request else 0, response.end)
            return
        yield transaction
    lost = responses.flow.lost_within(responses.position, len(responses.flow)) > 0
    while requests.peek():
        yield _turn(client, requests.take(), None, response_lost=lost)


def _final_head(responses: _Reader) -> _Message | None:
    follows_loss = False
    while response := responses.head():
        follows_loss = response.follows_loss = follows_loss or response.follows_loss
        if (response.sent.status or 200) >= 200 or response.sent.status == 101:
            return response
        responses.body(response, absent=True)
    return None


def _turn(client: int, request: _Message | None, response: _Message | None, response_lost: bool = False) -> Transaction:
    sent, received = request.sent if request else None, response.sent if response else None
    transaction = Transaction("", client, sent, received, response_lost=response_lost)
    transaction.version = next(
        (f"HTTP/{number}" for side in transaction.sides if (number := side.header(":version"))), "HTTP/1.1"
    )
    return transaction


def _after_switch(
    transaction: Transaction, flows: tuple[HalfStream, HalfStream], request_end: int, response_end: int
) -> Iterator[Transaction]:
    if transaction.response and transaction.response.header("upgrade").lower().startswith("h2c"):
        # The request that asked for the upgrade is answered on stream 1.
        yield from http2.transactions(
            flows, transaction.client, (request_end, response_end), upgraded=transaction.request
        )
        return
    for sent, end in ((transaction.request, request_end), (transaction.response, response_end)):
        if sent and transaction.is_websocket:
            sent.content = [(end, len(sent.flow))]
    yield transaction
