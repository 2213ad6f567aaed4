"""A request and its response as they lie in a connection's flows, whatever the HTTP version."""

from dataclasses import dataclass, field
from typing import NamedTuple

from capsift.model import Headers
from capsift.packets.reassembly.half_stream import HalfStream, Piece, Range


class Coded(NamedTuple):
    """Bytes that spell some text in a way that no search can read, such as a Huffman code."""

    flow: HalfStream
    ranges: list[Range]
    text: bytes | None
    """None where they could not be decoded."""


@dataclass
class RawMessage:
    """One side of a transaction."""

    flow: HalfStream
    headers: Headers = field(default_factory=list)
    """The start line is among them as pseudo-headers."""
    trailers: Headers = field(default_factory=list)
    extents: list[Range] = field(default_factory=list)
    """All its bytes, framing included."""
    content: list[Range] = field(default_factory=list)
    """The body as sent, still compressed; after a WebSocket handshake, the frames."""
    coded: list[Coded] = field(default_factory=list)
    finished: bool = False
    missing: int = 0
    """Bytes of the body that are known to be lost."""
    parse_error: str = ""

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")

    @property
    def status(self) -> int | None:
        code = self.header(":status")
        return int(code) if len(code) == 3 and code.isascii() and code.isdecimal() else None

    def add_block(self, headers: Headers) -> None:
        """The first block that is no interim response is the head; later ones are trailers."""
        if (self.headers and (self.status or 200) >= 200) or self.content:
            self.trailers += headers
        else:
            self.headers = headers

    def parts(self) -> list[Piece]:
        return list(self.flow.parts(self.extents))


@dataclass
class Transaction:
    version: str
    client: int
    """The sender that is the client."""
    request: RawMessage | None = None
    response: RawMessage | None = None
    stream_id: int | None = None
    error: str = ""
    response_lost: bool = False
    pushed: bool = False

    @property
    def sides(self) -> list[RawMessage]:
        return [sent for sent in (self.request, self.response) if sent]

    @property
    def is_websocket(self) -> bool:
        if self.response and self.response.status == 101:
            return "websocket" in self.response.header("upgrade").lower()
        is_accepted = bool(self.response and self.response.status == 200)
        return is_accepted and self.request is not None and self.request.header(":protocol") == "websocket"
