"""The framed messages of gRPC, gRPC-Web and Connect."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from capsift.codecs.compression import Corrupt, Incomplete, TooLarge, coding_by_magic, decompress, is_supported
from capsift.codecs.encodings.base64 import from_base64
from capsift.content.decoder_input import MAX_UNPACKED, Content
from capsift.content.field import Field, Step
from capsift.content.json_content import json_fields, parse_json
from capsift.content.protobuf_messages import read_message
from capsift.content.text import to_text

from . import Decoder, decoder

_HEADER_BYTES = 5
"""A frame starts with a byte of flags and four bytes of length."""
_COMPRESSED_FLAG = 0x01
_END_OF_STREAM_FLAG = 0x02
"""Marks Connect's last message, which has any error and is JSON even in a stream of protobuf."""
_TRAILERS_FLAG = 0x80
# Base64 up to the end of its padding.
_BASE64_PIECE = re.compile(rb"[^=]+=*")


class GrpcFrame(NamedTuple):
    flags: int
    payload: bytes


def grpc_frames(content: Content) -> tuple[list[GrpcFrame], int]:
    """Return the whole frames, and how many bytes follow them."""
    data, undecodable_bytes = content.data, 0
    if "-text" in content.mime and content.is_text:
        data, undecodable_bytes = _from_text_form(content.data)
    frames = []
    start = 0
    while start + _HEADER_BYTES <= len(data):
        payload_start = start + _HEADER_BYTES
        length = int.from_bytes(data[start + 1 : payload_start])
        end = payload_start + length
        if end > len(data):
            break
        frames.append(GrpcFrame(flags=data[start], payload=data[payload_start:end]))
        start = end
    return frames, len(data) - start + undecodable_bytes


def _from_text_form(text: bytes) -> tuple[bytes, int]:
    """Decode gRPC-Web's text form, which is pieces of base64 that each have their own padding.

    Returns the data up to the first damaged piece, and how many bytes of the text are left from there.
    """
    decoded_pieces: list[bytes] = []
    for piece in _BASE64_PIECE.finditer(text.rstrip()):
        decoded = from_base64(piece[0])
        if decoded is None:
            return b"".join(decoded_pieces), len(text) - piece.start()
        decoded_pieces.append(decoded)
    return b"".join(decoded_pieces), 0


@decoder(order=10)
class Grpc(Decoder):
    kind = "grpc"

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        self.messages: list[Any] = []
        self.trailers: dict[str, str] = {}
        self.has_frame_left_compressed = False
        self._room = MAX_UNPACKED  # for all compressed frames together
        frames, self.leftover = grpc_frames(content)
        for frame in frames:
            self._add_frame(frame)

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return mime.startswith(("application/grpc", "application/connect+"))

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not cls.may_read(content.data[:1], content.mime):
            return None
        decoded = cls(content)
        if decoded.messages or decoded.trailers:
            return decoded
        return None

    def _add_frame(self, frame: GrpcFrame) -> None:
        payload = frame.payload
        if frame.flags & _COMPRESSED_FLAG:
            payload = self._unpacked(payload)
        if frame.flags & _TRAILERS_FLAG:
            self._add_trailers(payload)
            return
        is_json = frame.flags & _END_OF_STREAM_FLAG or self.content.mime.endswith("json")
        self.messages.append(_json_message(payload) if is_json else self._protobuf_message(payload))

    def _unpacked(self, payload: bytes) -> bytes:
        """Return the decompressed payload. One that is damaged, or too large for the room left, stays as it is."""
        if not self._room:
            self.has_frame_left_compressed = True
            return payload
        coding = coding_by_magic(payload) or self.content.grpc_encoding
        if not is_supported(coding):
            coding = "deflate"
        try:
            unpacked = decompress(payload, coding, self._room)
        except (Corrupt, Incomplete) as error:
            if isinstance(error, TooLarge):
                self._room = 0  # finding that out took as much work as filling the room
            self.has_frame_left_compressed = True
            return payload
        self._room -= len(unpacked)
        return unpacked

    def _add_trailers(self, payload: bytes) -> None:
        for line in to_text(payload).splitlines():
            name, _, value = line.partition(":")
            if name:
                self.trailers[name.strip().lower()] = value.strip()

    def _protobuf_message(self, payload: bytes) -> Any:
        message = read_message(payload, self.content.message_type)
        if message is None:
            return {"undecodable_bytes": len(payload)}
        return message

    def read_fields(self) -> Iterator[Field]:
        kind = "grpc-web" if "grpc-web" in self.content.mime else "protobuf"
        for number, message in enumerate(self.messages):
            for field in json_fields(message, kind, via=""):
                field.steps = (Step("frame", number), *field.steps)
                yield field
        for name, value in self.trailers.items():
            yield Field((Step("trailer", name),), name, value)

    def render(self) -> dict[str, Any]:
        parts = {"messages": self.messages, "trailers": self.trailers, "bytes_after_last_message": self.leftover}
        return {name: part for name, part in parts.items() if part}


def _json_message(payload: bytes) -> Any:
    """Return the parsed message, or its text if it is not JSON."""
    text = to_text(payload)
    try:
        return parse_json(text)
    except ValueError:
        return text
