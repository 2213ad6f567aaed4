"""WebSocket messages from the bytes that one side sent (RFC 6455, RFC 7692)."""

import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from capsift.model import Side, WebSocketMessage

if TYPE_CHECKING:
    from wsproto.frame_protocol import Frame

_FLUSH_MARKER = b"\x00\x00\xff\xff"


class BrokenStream(ValueError):
    pass


def accepts_deflate(response_extensions: str) -> bool:
    """The client's offer means nothing until the 101 response accepts it."""
    return "permessage-deflate" in response_extensions.lower()


class MessageReader:
    """Feed it one direction's bytes in order. It keeps one inflater, since the window may carry over."""

    def __init__(self, side: Side, deflate: bool, limit: int) -> None:
        from wsproto.extensions import Extension
        from wsproto.frame_protocol import FrameDecoder, RsvBits

        reader = self

        class NoteCompression(Extension):
            """wsproto's own extension would inflate without a limit."""

            name = "permessage-deflate"

            def enabled(self) -> bool:
                return True

            def offer(self) -> bool:
                return False

            def frame_inbound_header(self, proto: object, opcode: int, rsv: RsvBits, payload_length: int) -> RsvBits:
                if opcode in (1, 2):
                    reader._compressed = rsv.rsv1
                return RsvBits(True, False, False)

        self._side, self._room = side, limit
        self._frames = FrameDecoder(client=side == "response", extensions=[NoteCompression()] if deflate else [])
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        self._compressed = self._binary = False
        self._pieces: list[bytes] = []

    def feed(self, data: bytes, time: float | None = None) -> Iterator[WebSocketMessage]:
        """The messages that end in these bytes. After BrokenStream nothing more can be read."""
        from wsproto.frame_protocol import ParseFailed

        self._frames.receive_bytes(data)
        try:
            while frame := self._frames.process_buffer():
                if message := self._take(frame):
                    message.time = time
                    yield message
        except (ParseFailed, zlib.error) as error:
            raise BrokenStream(f"the WebSocket stream is damaged: {error}") from None

    def _take(self, frame: "Frame") -> WebSocketMessage | None:
        from wsproto.frame_protocol import Opcode

        payload = bytes(frame.payload)  # type: ignore[arg-type]
        if frame.opcode is Opcode.CLOSE:
            code = b"%d " % int.from_bytes(payload[:2]) if payload else b""
            return WebSocketMessage(self._side, (code + payload[2:]).strip(), "close")
        if frame.opcode.iscontrol():
            return None
        if frame.opcode is not Opcode.CONTINUATION:
            self._binary = frame.opcode is Opcode.BINARY
        self._pieces.append(payload)
        if not (frame.frame_finished and frame.message_finished):
            return None
        data, self._pieces = b"".join(self._pieces), []
        return WebSocketMessage(
            self._side, self._inflate(data) if self._compressed else data, "binary" if self._binary else "text"
        )

    def _inflate(self, data: bytes) -> bytes:
        data = self._inflater.decompress(data + _FLUSH_MARKER, self._room + 1)
        self._room -= len(data)
        if self._room < 0:
            raise BrokenStream("the WebSocket messages inflate past the body limit (max_body_mb)")
        if self._inflater.eof:
            self._inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        return data
