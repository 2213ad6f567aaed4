"""gRPC framing."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from capsift.codecs.compression import CODINGS, Corrupt, Incomplete, coding_by_magic, decompress
from capsift.codecs.encodings.base64 import from_base64
from capsift.content.field import Content, Decoded, Field, Step
from capsift.content.json_content import json_fields, parse_json
from capsift.content.protobuf import _COMPRESSED, _MAX_UNPACKED, _TRAILERS, _read_message
from capsift.content.text import to_text


class Frame(NamedTuple):
    flags: int
    payload: bytes


def grpc_frames(content: Content) -> tuple[list[Frame], int]:
    """The whole frames, and how many bytes follow them."""
    data = content.data
    if "-text" in content.mime and content.is_text:
        # Each piece has its own padding, so one decode of the whole would stop after the first.
        data = b"".join(from_base64(piece) or b"" for piece in re.findall(rb"[^=]+=*", data))
    frames, at = [], 0
    while at + 5 <= len(data) and (end := at + 5 + int.from_bytes(data[at + 1 : at + 5])) <= len(data):
        frames.append(Frame(data[at], data[at + 5 : end]))
        at = end
    return frames, len(data) - at


class Grpc(Decoded):
    kind = "grpc"

    def __init__(self, content: Content) -> None:
        super().__init__(content)
        self.messages: list[Any] = []
        self.trailers: dict[str, str] = {}
        frames, self.leftover = grpc_frames(content)
        room = _MAX_UNPACKED
        for flags, payload in frames:
            if flags & _COMPRESSED:
                payload = self._unpacked(payload, room)
                room -= len(payload)
            if flags & _TRAILERS:
                lines = (line.partition(":") for line in to_text(payload).splitlines())
                self.trailers.update((name.strip().lower(), value.strip()) for name, _, value in lines if name)
            else:
                self.messages.append(self._message(payload))

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.mime.startswith(("application/grpc", "application/connect+")):
            return None
        decoded = cls(content)
        return decoded if decoded.messages or decoded.trailers else None

    def _unpacked(self, payload: bytes, room: int) -> bytes:
        coding = coding_by_magic(payload) or self.content.grpc_encoding
        try:
            return decompress(payload, coding if coding in CODINGS else "deflate", room) if room > 0 else payload
        except (Corrupt, Incomplete):
            return payload

    def _message(self, payload: bytes) -> Any:
        if self.content.mime.endswith("json"):
            try:
                return parse_json(to_text(payload))
            except ValueError:
                return to_text(payload)
        message = _read_message(payload, self.content)
        return {"undecodable_bytes": len(payload)} if message is None else message

    def fields(self) -> Iterator[Field]:
        kind = "grpc-web" if "grpc-web" in self.content.mime else "protobuf"
        for number, message in enumerate(self.messages):
            for field in json_fields(message, kind, via=""):
                field.steps = (Step("frame", number), *field.steps)
                yield field
        for name, value in self.trailers.items():
            yield Field((Step("trailer", name),), name, value)

    def shown(self) -> Any:
        shown = {"messages": self.messages, "trailers": self.trailers, "bytes_after_last_message": self.leftover}
        return {key: value for key, value in shown.items() if value}
