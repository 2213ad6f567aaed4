"""WebSocket messages from the bytes that one side sent (RFC 6455, RFC 7692)."""

import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from capsift.model import Side, WebSocketMessage

if TYPE_CHECKING:
    from wsproto.frame_protocol import Frame

# The end of each compressed message, which the sender strips and the receiver must add again.
_FLUSH_MARKER = b"\x00\x00\xff\xff"


class BrokenStream(ValueError):
    """The stream is damaged, or inflates past the limit."""


def accepts_deflate(response_extensions: str) -> bool:
    """Return whether the 101 response accepts permessage-deflate. The client's offer alone does not enable it."""
    return "permessage-deflate" in response_extensions.lower()


class WebSocketReader:
    """Decodes the WebSocket messages of one direction.

    Feed it one direction's bytes in order. It keeps one inflater, since the window may carry over.
    `limit` is the most bytes that all its compressed messages together may inflate to.
    """

    def __init__(self, side: Side, deflate: bool, limit: int) -> None:
        from wsproto.frame_protocol import FrameDecoder

        from .websocket_compression_flag import CompressionFlag

        self._side = side
        self._inflate_budget = limit
        self._compression_flag = CompressionFlag()
        self._frames = FrameDecoder(client=side == "response", extensions=[self._compression_flag] if deflate else [])
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._kind: Literal["text", "binary"] = "text"
        self._pieces: list[bytes] = []

    def feed(self, data: bytes, time: float | None = None) -> Iterator[WebSocketMessage]:
        """Yield the messages that end in these bytes. Raises BrokenStream, after which nothing more can be read."""
        from wsproto.frame_protocol import ParseFailed

        self._frames.receive_bytes(data)
        try:
            for frame in iter(self._frames.process_buffer, None):
                message = self._add_frame(frame)
                if message:
                    message.time = time
                    yield message
        except (ParseFailed, zlib.error) as error:
            raise BrokenStream(f"the WebSocket stream is damaged: {error}") from None

    @property
    def is_within_message(self) -> bool:
        """Whether the bytes so far end in a message that has begun and is not complete."""
        return bool(self._pieces)

    def _add_frame(self, frame: "Frame") -> WebSocketMessage | None:
        """Return the message that this frame completes, if any."""
        from wsproto.frame_protocol import Opcode

        payload = bytes(frame.payload)  # type: ignore[arg-type]
        if frame.opcode is Opcode.CLOSE:
            return WebSocketMessage(self._side, _close_text(payload), "close")
        if frame.opcode.iscontrol():
            return None
        if frame.opcode is not Opcode.CONTINUATION:
            self._kind = "binary" if frame.opcode is Opcode.BINARY else "text"
        self._pieces.append(payload)
        if not (frame.frame_finished and frame.message_finished):
            return None
        data = b"".join(self._pieces)
        self._pieces = []
        if self._compression_flag.is_set:
            data = self._inflate(data)
        return WebSocketMessage(self._side, data, self._kind)

    def _inflate(self, data: bytes) -> bytes:
        # Asking for one byte more than the budget shows whether the message exceeds it.
        data = self._inflater.decompress(data + _FLUSH_MARKER, self._inflate_budget + 1)
        self._inflate_budget -= len(data)
        if self._inflate_budget < 0:
            raise BrokenStream("the WebSocket messages inflate past the body limit (max_body_mb)")
        if self._inflater.eof:
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return data


def _close_text(payload: bytes) -> bytes:
    """Return a close frame's status code in decimal, followed by its reason."""
    if not payload:
        return b""
    code = int.from_bytes(payload[:2])
    reason = payload[2:]
    return (b"%d %b" % (code, reason)).strip()
