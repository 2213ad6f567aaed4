"""A located value, and the bytes that a decoder is given."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from msgspec import Struct

from capsift.model import Message, mime_of

from .text import looks_like_text, to_text

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtobufMessage

JsonPath = tuple[str | int, ...]

# Steps that a program needs to reach a value, but that would only lengthen its place for a reader.
_UNSPOKEN = frozenset({"scheme", "basic", "quoted", "base64", "assigned", "frame", "attribute", "line", "part"})
_PLAIN_KEY = re.compile(r"[^\s.\[\]|\"]+")


class Step(NamedTuple):
    kind: str
    key: str | int | JsonPath = ""

    def __str__(self) -> str:
        return f"{self.kind}:{dotted(self.key) if isinstance(self.key, tuple) else self.key}"


def dotted(path: JsonPath) -> str:
    parts = (
        f".{key}" if isinstance(key, str) and _PLAIN_KEY.fullmatch(key) else f"[{json.dumps(key, ensure_ascii=False)}]"
        for key in path
    )
    return "".join(parts).removeprefix(".") or "$"


@dataclass
class Content:
    data: bytes
    content_type: str = ""
    charset: str = ""
    grpc_encoding: str = ""
    message_type: "type[ProtobufMessage] | None" = None

    @classmethod
    def of(cls, message: Message, message_type: "type[ProtobufMessage] | None" = None) -> Self:
        body = message.body
        grpc_encoding = message.header("grpc-encoding") if "grpc" in message.content_type else ""
        return cls(body.data, message.content_type, body.charset, grpc_encoding, message_type)

    @property
    def mime(self) -> str:
        return mime_of(self.content_type)

    @property
    def is_text(self) -> bool:
        return looks_like_text(self.data, self.content_type)

    @cached_property
    def text(self) -> str:
        return to_text(self.data, f"text/plain; charset={self.charset}" if self.charset else self.content_type)


class Field(Struct):
    steps: tuple[Step, ...]
    """The way to the value, from the outside in."""
    name: str
    """What the message calls it: a header's name, the last key of a JSON path."""
    value: str
    via: str = ""
    """The encoding that was undone to get it from the field around it."""
    content: Content | None = None
    """Set instead of `value` for a body, a WebSocket message or a binary part."""
    is_number: bool = False

    @property
    def where(self) -> str:
        return "|".join(str(step) for step in self.steps if step.kind not in _UNSPOKEN) or "body"

    @property
    def kind(self) -> str:
        return self.steps[-1].kind if self.steps else "body"


def located(kind: str, key: str | int, value: str, via: str = "") -> Field:
    return Field((Step(kind, key),), key if isinstance(key, str) else "", value, via)


class Decoded:
    """Content that one decoder understood."""

    kind: ClassVar[str]

    def __init__(self, content: Content) -> None:
        self.content = content

    @classmethod
    def read(cls, content: Content) -> Self | None:
        """None if the content is of another kind."""
        raise NotImplementedError

    def fields(self) -> Iterator[Field]:
        """The values directly inside, with steps that start here."""
        return iter(())

    def shown(self) -> Any:
        """The content for a reader: text, or data that JSON can hold."""
        return self.content.text
