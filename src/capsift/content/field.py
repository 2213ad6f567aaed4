"""`Field`, a value with its place in a message, and `Content`, the bytes that a decoder is given."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec import Struct

from capsift.model import Message, mime_of

from .text import looks_like_text, to_text

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtobufMessage

JsonPath = tuple[str | int, ...]

MAX_NESTING = 8
"""How many layers of fields, encodings or compression are undone."""
MAX_UNPACKED = 64 << 20
"""The most bytes that a decoder unpacks from one body."""
DOCUMENT_KINDS = ("json", "msgpack", "cbor")
"""The kinds of step whose key is a path into data with JSON's shape and names."""
ENCODED = "encoded"
"""The kind of a step into an encoded value. Its key is the codec's name."""

# Steps that a program needs to reach a value, but that would only lengthen its place for a reader.
_HIDDEN_STEPS = frozenset(
    {"scheme", "basic", "quoted", ENCODED, "assigned", "frame", "attribute", "line", "part", "record"}
)
# Real data seldom packs better than this, though a crafted deflate stream can reach about 1,000 to 1.
_MAX_COMPRESSION_RATIO = 200
_BASE_UNPACKING_ALLOWANCE = 1 << 14
# A key that can follow a dot in a path without being misread.
_PLAIN_KEY = re.compile(r"[^\s.\[\]|\"]+")


class Step(NamedTuple):
    """The way from a field to one inside it, such as the query parameter `code`."""

    kind: str
    key: str | int | JsonPath = ""
    """A name or a position. It is a tuple only for a path into JSON, or into data of that shape such as protobuf."""

    def __str__(self) -> str:
        if isinstance(self.key, tuple):
            return f"{self.kind}:{dotted(self.key)}"
        return f"{self.kind}:{self.key}"


def dotted(path: JsonPath) -> str:
    """Return the path written as `items[0].id`, or `$` if it is empty."""
    text = ""
    for key in path:
        if isinstance(key, str) and _PLAIN_KEY.fullmatch(key):
            text += f".{key}"
        else:
            text += f"[{json.dumps(key, ensure_ascii=False)}]"
    return text.removeprefix(".") or "$"


@dataclass
class Content:
    """A body, a WebSocket message or a part, with what is known of its type."""

    data: bytes
    content_type: str = ""
    charset: str = ""
    """If set, it overrules the character set of `content_type`."""
    grpc_encoding: str = ""
    message_type: "type[ProtobufMessage] | None" = None
    depth: int = 0
    """How many other contents lie around it."""
    unpacking_share: int | None = None
    """For nested content, its share of the outer content's `max_unpacked`."""

    @classmethod
    def of(cls, message: Message, message_type: "type[ProtobufMessage] | None" = None) -> Self:
        grpc_encoding = ""
        if "grpc" in message.content_type:
            grpc_encoding = message.header("grpc-encoding")
        return cls(message.body.data, message.content_type, message.body.charset, grpc_encoding, message_type)

    @property
    def may_hold_content(self) -> bool:
        """Whether content within this one is still decoded."""
        return self.depth < MAX_NESTING

    @property
    def max_unpacked(self) -> int:
        """The most bytes that may be decompressed from it, in all layers together."""
        if self.unpacking_share is not None:
            return self.unpacking_share
        return min(_BASE_UNPACKING_ALLOWANCE + _MAX_COMPRESSION_RATIO * len(self.data), MAX_UNPACKED)

    def part(self, data: bytes, content_type: str = "") -> "Content":
        """Return content that lies within this one, such as the body of a STOMP frame."""
        share = self.max_unpacked * len(data) // max(len(self.data), 1)  # in proportion to its size
        return Content(data, content_type, depth=self.depth + 1, unpacking_share=share)

    def unpacked(self, data: bytes, content_type: str) -> "Content":
        """Return the content that this one decompresses to."""
        share = self.max_unpacked - len(data)
        return Content(
            data,
            content_type,
            grpc_encoding=self.grpc_encoding,
            message_type=self.message_type,
            depth=self.depth + 1,
            unpacking_share=share,
        )

    @property
    def mime(self) -> str:
        return mime_of(self.content_type)

    @property
    def is_text(self) -> bool:
        return looks_like_text(self.data, self.content_type)

    @cached_property
    def text(self) -> str:
        if self.charset:
            return to_text(self.data, f"text/plain; charset={self.charset}")
        return to_text(self.data, self.content_type)


class Field(Struct):
    """One value in a message, such as a header, a query parameter or a string in a JSON body."""

    steps: tuple[Step, ...]
    """The way to the value, from the outside in."""
    name: str
    """What the message calls it: a header's name, the last key of a JSON path."""
    value: str
    via: str = ""
    """The name of the encoding that was undone to get it from the field around it."""
    content: Content | None = None
    """Set for a body, a WebSocket message or a binary part, instead of `value`. A script or a text file has both."""
    is_number: bool = False

    @property
    def where(self) -> str:
        """The place for a reader, such as `header:location|query:code`."""
        shown_steps = [str(step) for step in self.steps if step.kind not in _HIDDEN_STEPS]
        return "|".join(shown_steps) or "body"

    @property
    def kind(self) -> str:
        """The kind of the last step."""
        if not self.steps:
            return "body"
        return self.steps[-1].kind


def name_in(where: str) -> str:
    """Return the key of a place's last step: `user.role` for `json:user.role`. A path's segment gives `path`."""
    _, _, last_step = where.rpartition("|")
    kind, _, key = last_step.partition(":")
    if kind == "path" or not key:
        return kind
    return key


def located(kind: str, key: str | int, value: str, via: str = "") -> Field:
    """Return a field of one step. A key that is text is also its name."""
    name = key if isinstance(key, str) else ""
    return Field((Step(kind, key),), name, value, via)
