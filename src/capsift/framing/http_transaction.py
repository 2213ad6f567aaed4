"""A request and its response of any HTTP version, as ranges of the bytes in each direction of a connection."""

from dataclasses import dataclass, field
from typing import NamedTuple

from capsift.model import Headers, Side, first_header

from .half_stream import HalfStream, Piece, Range

SWITCHING_PROTOCOLS = 101


class EncodedText(NamedTuple):
    """Bytes that encode some text in a way that no search can read, such as a Huffman code."""

    stream: HalfStream
    ranges: list[Range]
    text: bytes | None
    """None if the bytes could not be decoded."""


@dataclass(slots=True)
class RawMessage:
    """A request or a response. Its ranges are positions in `stream`."""

    stream: HalfStream
    headers: Headers = field(default_factory=list)
    """They include the parts of the start line, as pseudo-headers such as `:method` and `:status`."""
    trailers: Headers = field(default_factory=list)
    extents: list[Range] = field(default_factory=list)
    """All its bytes, framing included."""
    content: list[Range] = field(default_factory=list)
    """The body as sent, still compressed; after a WebSocket handshake, the frames."""
    encoded: list[EncodedText] = field(default_factory=list)
    """Its compressed header data, which the packet views must hide if the text holds a secret."""
    finished: bool = False
    """Whether its end was captured."""
    missing: int = 0
    """Bytes of the body that are known to be lost."""
    parse_error: str = ""

    def header(self, name: str) -> str:
        """Return the first value of the header with this lower-case name, or an empty string."""
        return first_header(self.headers, name)

    @property
    def status(self) -> int | None:
        code = self.header(":status")
        if len(code) == 3 and code.isascii() and code.isdecimal():
            return int(code)
        return None

    @property
    def is_interim(self) -> bool:
        """Whether it is a 1xx response. That includes 101, although no other response follows it."""
        status = self.status
        return status is not None and 0 < status < 200

    @property
    def has_final_head(self) -> bool:
        return bool(self.headers) and not self.is_interim

    def parts(self) -> list[Piece]:
        """Return the message's bytes, divided among the frames that carried them."""
        return list(self.stream.parts(self.extents))


@dataclass(slots=True)
class Transaction:
    version: str
    client: int
    """Which end of the connection is the client: 0 or 1."""
    request: RawMessage | None = None
    response: RawMessage | None = None
    stream_id: int | None = None
    error: str = ""
    response_lost: bool = False
    """Whether there is no response, and the capture lost bytes at the place where the response would be."""
    pushed: bool = False

    @property
    def server(self) -> int:
        return 1 - self.client

    def message(self, side: Side) -> RawMessage | None:
        if side == "request":
            return self.request
        return self.response

    def messages(self) -> list[tuple[Side, RawMessage]]:
        """Return the request and the response, as far as they were captured."""
        captured: list[tuple[Side, RawMessage]] = []
        if self.request:
            captured.append(("request", self.request))
        if self.response:
            captured.append(("response", self.response))
        return captured

    @property
    def is_websocket(self) -> bool:
        """Whether the server accepted a WebSocket: by an upgrade, or by an extended CONNECT (RFC 8441)."""
        if not self.response:
            return False
        status = self.response.status
        if status == SWITCHING_PROTOCOLS:
            return "websocket" in self.response.header("upgrade").lower()
        return status == 200 and self.request is not None and self.request.header(":protocol") == "websocket"


def opens_tunnel(method: str, status: int | None) -> bool:
    return method == "CONNECT" and status is not None and 200 <= status < 300
