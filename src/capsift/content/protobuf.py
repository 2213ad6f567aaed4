"""Protocol Buffers, with a schema or without, and the gRPC framing around them."""

import base64
from collections.abc import Iterator
from typing import Any, Self

from capsift.codecs.printable import printable

from .field import Content, Decoded, Field
from .json_content import json_fields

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
