"""Protocol Buffers, with a schema or without, and the gRPC framing around them."""

import base64
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from .compression import CODINGS, Corrupt, Incomplete, coding_by_magic, decompress
from .field import Content, Decoded, Field, Step
from .json_content import json_fields, parse_json
from .jwt import from_base64
from .text import printable, to_text

_MAX_DEPTH = 32
_MAX_UNPACKED = 64 << 20
_LENGTH_DELIMITED, _GROUP = 2, 3
_COMPRESSED, _TRAILERS = 0x01, 0x80

Tree = dict[str, Any]


def guess_message(data: bytes, depth: int = 0) -> Tree | None:
    """Field numbers and values, for bytes that parse as a message."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    try:
        fields: Any = UnknownFieldSet(Empty.FromString(data))
    except DecodeError:
        return None
    repeats: dict[str, list[Any]] = {}
    for field in fields:
        if field.wire_type == _GROUP:
            return None
        value: Any = field.data
        if field.wire_type == _LENGTH_DELIMITED:
            value = _guess_bytes(value, depth + 1)
        elif value >= 1 << 63:
            value -= 1 << 64
        repeats.setdefault(str(field.field_number), []).append(value)
    return {number: values[0] if len(values) == 1 else values for number, values in repeats.items()}


def _guess_bytes(data: bytes, depth: int) -> Any:
    text = printable(data)
    # Short words often parse as messages, so text wins, unless it opens with field 1's tag, which is a newline.
    if text is not None and not text.startswith("\n"):
        return text
    if depth < _MAX_DEPTH and (message := guess_message(data, depth)):
        return message
    return text if text is not None else {"base64": base64.b64encode(data).decode()}


def _read_message(data: bytes, content: Content) -> Tree | None:
    if not content.message_type:
        return guess_message(data)
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    try:
        message = content.message_type.FromString(data)
        # An enum's first value is not sent, and means as much as any other.
        unsent = (field for field in message.DESCRIPTOR.fields if field.enum_type and not field.has_presence)
        defaults = {f.name: f.enum_type.values[0].name for f in unsent if f.enum_type and getattr(message, f.name) == 0}
        return defaults | json_format.MessageToDict(message, preserving_proto_field_name=True)
    except (DecodeError, TypeError, ValueError, json_format.Error):
        return guess_message(data)


class Protobuf(Decoded):
    kind = "protobuf"

    def __init__(self, content: Content, tree: Tree) -> None:
        super().__init__(content)
        self.tree = tree

    @classmethod
    def read(cls, content: Content) -> Self | None:
        labelled = "proto" in content.mime and "json" not in content.mime
        unlabelled = content.mime in ("", "application/octet-stream") and not content.is_text
        tree = _read_message(content.data, content) if labelled or unlabelled or content.message_type else None
        return cls(content, tree) if tree else None

    def fields(self) -> Iterator[Field]:
        return json_fields(self.tree, "protobuf", via="")

    def shown(self) -> Any:
        return self.tree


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
