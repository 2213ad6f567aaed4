"""HTTP/1.0 and 1.1: recognises it, and pairs each response with its request, also where some were lost."""

from collections import deque
from collections.abc import Iterator

from capsift.framing.half_stream import HalfStream, HalfStreams
from capsift.framing.http1_reader import REQUEST_LINE, STATUS_LINE, MessageReader, PlacedMessage, StartLine
from capsift.framing.http_transaction import SWITCHING_PROTOCOLS, Transaction, opens_tunnel

from . import http2

_LONGEST_PREAMBLE = 600
"""A SOCKS handshake or a PROXY line may come before the first request."""
_STATUSES_WITHOUT_BODY = (204, 304)


def client_of(streams: HalfStreams) -> int | None:
    """Return which of the two streams (0 or 1) is the HTTP/1 client's, or None if this is not HTTP/1."""
    for sender, stream in enumerate(streams):
        if REQUEST_LINE.expected.match(stream.data):
            return sender
        if STATUS_LINE.expected.match(stream.data):
            return 1 - sender
    # Neither stream begins with a message. The capture may have started late, or there may be a preamble.
    for sender, stream in enumerate(streams):
        if _has_later_message(stream, REQUEST_LINE):
            return sender
        if _has_later_message(stream, STATUS_LINE):
            return 1 - sender
    return None


def _has_later_message(stream: HalfStream, start_line: StartLine) -> bool:
    """Return whether a start line occurs later in the stream: at the start of a packet, or after a PROXY line."""
    # Mail and file transfers may quote HTTP. So if the stream's first bytes were captured, only a preamble may come
    # before the start line. If they were not, it may be anywhere.
    end = _LONGEST_PREAMBLE if stream.has_first_bytes else len(stream)
    if stream.data.find(b"HTTP/1.", 0, end) < 0:
        return False
    has_proxy_line = stream.starts_with(b"PROXY ")
    for line in start_line.anywhere.finditer(stream.data, 0, end):
        if has_proxy_line or stream.starts_a_piece(line.start()):
            return True
    return False


class _PendingRequests:
    """The requests that have no response yet.

    They are parsed lazily, because the bytes after an upgrade or a CONNECT may no longer be HTTP/1.
    """

    def __init__(self, stream: HalfStream) -> None:
        self._reader = MessageReader(stream, REQUEST_LINE)
        self._waiting: deque[PlacedMessage] = deque()
        self._is_exhausted = False

    def peek(self, number: int = 0) -> PlacedMessage | None:
        """Return the pending request at this position in the queue without removing it, or None."""
        while len(self._waiting) <= number and not self._is_exhausted:
            request = self._reader.read_head()
            if request:
                self._reader.read_body(request)
                self._waiting.append(request)
            else:
                self._is_exhausted = True
        if number < len(self._waiting):
            return self._waiting[number]
        return None

    def take(self) -> PlacedMessage:
        return self._waiting.popleft()

    def take_for(self, response: PlacedMessage) -> PlacedMessage | None:
        """Remove and return the request that the response answers. None if that was not captured.

        A server may answer early. So a request that was sent after the response is ruled out only if an earlier
        request may have been lost.
        """
        request = self.peek()
        if not request:
            return None
        capture_began_late = not self._reader.stream.has_start
        may_follow_a_lost_request = request.follows_loss or capture_began_late
        was_sent_after_response = request.frame > response.frame
        if may_follow_a_lost_request and was_sent_after_response:
            return None
        return self.take()

    def take_answered_before(self, response: PlacedMessage) -> Iterator[PlacedMessage]:
        """Remove and yield the requests whose responses were in the bytes that were lost before this response.

        The client's TCP acknowledgements tell. If the client received bytes between sending one request and the
        following one, and they all lie before `response`, then they were the answer to the earlier request.
        The last request that was sent before `response` is never taken, since `response` may be its answer.
        """
        # If the response has its status line, the gap before it held at least one whole response.
        follows_lost_response = response.follows_loss and bool(response.raw.status)
        if follows_lost_response and self._first_two_before(response):
            yield self.take()
        while self._has_acknowledged_answer_before(response):
            yield self.take()

    def _has_acknowledged_answer_before(self, response: PlacedMessage) -> bool:
        """Return whether the client received bytes between the first two pending requests, all before the response."""
        pair = self._first_two_before(response)
        if not pair:
            return False
        first, second = pair
        # An `ack` counts the server's bytes, lost ones included. So does an offset, unlike the position `start`.
        response_offset = response.raw.stream.offset_of(response.start)
        return first.ack < second.ack <= response_offset

    def _first_two_before(self, response: PlacedMessage) -> tuple[PlacedMessage, PlacedMessage] | None:
        """Return the first two pending requests, if there are two that were sent before the response."""
        first = self.peek(0)
        second = self.peek(1)
        if first and second and second.frame <= response.frame:
            return first, second
        return None


def transactions(streams: HalfStreams, client: int) -> Iterator[Transaction]:
    """Yield each request paired with its response. `client` is the index of the client's stream."""
    requests = _PendingRequests(streams[client])
    server_stream = streams[1 - client]
    responses = MessageReader(server_stream, STATUS_LINE)
    for number, response in enumerate(_final_heads(responses)):
        follows_uncaptured_start = number == 0 and not server_stream.has_start
        if follows_uncaptured_start or response.follows_loss:
            for earlier_request in requests.take_answered_before(response):
                yield _transaction(client, earlier_request, None, response_lost=True)

        request = requests.take_for(response)
        if _has_body(request, response):
            responses.read_body(response, more_responses_due=requests.peek() is not None)
        else:
            responses.skip_body(response)
        if _ends_http1(request, response):
            yield from _after_switch(streams, client, request, response)
            return
        yield _transaction(client, request, response)

    # The remaining requests have no response.
    is_tail_lost = server_stream.lost_within(responses.position, len(server_stream)) > 0
    while requests.peek():
        yield _transaction(client, requests.take(), None, response_lost=is_tail_lost)


def _final_heads(responses: MessageReader) -> Iterator[PlacedMessage]:
    """Yield the head of each response, passing over interim ones such as 100 Continue. The caller reads its body.

    Its `follows_loss` is also set if bytes were lost before one of the interim responses.
    """
    follows_loss = False
    while True:
        response = responses.read_head()
        if not response:
            return
        follows_loss = follows_loss or response.follows_loss
        if response.raw.is_interim and response.raw.status != SWITCHING_PROTOCOLS:
            responses.skip_body(response)
            continue
        response.follows_loss = follows_loss
        yield response
        follows_loss = False


def _method_of(request: PlacedMessage | None) -> str:
    return request.raw.header(":method") if request else ""


def _switches_protocol(method: str, status: int | None) -> bool:
    return status == SWITCHING_PROTOCOLS or opens_tunnel(method, status)


def _has_body(request: PlacedMessage | None, response: PlacedMessage) -> bool:
    """Return whether a body follows the head of the response to this request."""
    method = _method_of(request)
    status = response.raw.status
    if method == "HEAD" or status in _STATUSES_WITHOUT_BODY:
        return False
    return not _switches_protocol(method, status)


def _ends_http1(request: PlacedMessage | None, response: PlacedMessage) -> bool:
    """Return whether another protocol follows the response. A tunnel that carries plain HTTP/1 again does not count."""
    if not _switches_protocol(_method_of(request), response.raw.status):
        return False
    return not STATUS_LINE.expected.match(response.raw.stream.data, response.end)


def _transaction(
    client: int, request: PlacedMessage | None, response: PlacedMessage | None, response_lost: bool = False
) -> Transaction:
    transaction = Transaction("", client, response_lost=response_lost)
    version = ""
    if request:
        transaction.request = request.raw
        version = request.raw.header(":version")
    if response:
        transaction.response = response.raw
        version = version or response.raw.header(":version")
    transaction.version = f"HTTP/{version or '1.1'}"
    return transaction


def _after_switch(
    streams: HalfStreams, client: int, request: PlacedMessage | None, response: PlacedMessage
) -> list[Transaction]:
    """Return the transactions from the response that switches protocols onwards: HTTP/2, WebSocket or a tunnel."""
    transaction = _transaction(client, request, response)
    if response.raw.header("upgrade").lower().startswith("h2c"):
        client_start = request.end if request else 0
        return http2.transactions(streams, client, client_start, response.end, upgrade_request=transaction.request)
    if transaction.is_websocket:
        # All that follows the handshake is WebSocket frames, which are kept as the content of its two messages.
        for message in (request, response):
            if message:
                message.raw.content = [(message.end, len(message.raw.stream))]
    return [transaction]
