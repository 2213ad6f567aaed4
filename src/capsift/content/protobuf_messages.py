"""Reads Protocol Buffers messages, with a schema or without."""

import base64
from typing import TYPE_CHECKING, Any

from capsift.codecs.printable import printable

from .pairs_as_mapping import as_mapping

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtobufMessage

_MAX_DEPTH = 32
# Wire types. Groups are obsolete, so data that seems to have one is taken for something else.
_LENGTH_DELIMITED = 2
_GROUP = 3
_SIGN_BIT = 1 << 63

Tree = dict[str, Any]


def read_message(data: bytes, message_type: "type[ProtobufMessage] | None") -> Tree | None:
    """Return the fields by name if the type fits, or else by number. Returns None if the data is not a message."""
    if not message_type:
        return guess_message(data)
    from google.protobuf import json_format
    from google.protobuf.message import DecodeError

    try:
        message = message_type.FromString(data)
        return _unsent_enums(message) | json_format.MessageToDict(message, preserving_proto_field_name=True)
    except (DecodeError, TypeError, ValueError, json_format.Error):
        return guess_message(data)


def _unsent_enums(message: "ProtobufMessage") -> Tree:
    """Return the enum fields that have their default value.

    Protobuf does not send a default, but an enum's first value means as much as any other.
    """
    defaults = {}
    for field in message.DESCRIPTOR.fields:
        if field.enum_type and not field.has_presence and getattr(message, field.name) == 0:
            defaults[field.name] = field.enum_type.values[0].name
    return defaults


def guess_message(data: bytes, depth: int = 0) -> Tree | None:
    """Return the values by field number, or None if the bytes do not parse as a message."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    try:
        fields: Any = UnknownFieldSet(Empty.FromString(data))
    except DecodeError:
        return None
    pairs = []
    for field in fields:
        if field.wire_type == _GROUP:
            return None
        if field.wire_type == _LENGTH_DELIMITED:
            value = _guess_bytes(field.data, depth + 1)
        else:
            value = field.data
            if value >= _SIGN_BIT:  # a negative number, in two's complement
                value -= 2 * _SIGN_BIT
        pairs.append((str(field.field_number), value))
    return as_mapping(pairs)


def _guess_bytes(data: bytes, depth: int) -> Any:
    """Return a length-delimited value as text, as a nested message or, failing both, in base64."""
    text = printable(data)
    # Short words often parse as messages, so text wins, unless it opens with field 1's tag, which is a newline.
    if text is not None and not text.startswith("\n"):
        return text
    if depth < _MAX_DEPTH:
        message = guess_message(data, depth)
        if message:
            return message
    if text is not None:
        return text
    return {"base64": base64.b64encode(data).decode()}
