"""A body that is one MessagePack value."""

from typing import Any, Self

import msgspec

from capsift.content.decoder_input import Content
from capsift.content.msgpack_cbor_base import Packed, Tagged, may_be_unlabelled

from . import decoder

# The first byte of an array, or of a map other than the empty 0x80.
_CONTAINER_STARTS = frozenset([*range(0x81, 0xA0), 0xDC, 0xDD, 0xDE, 0xDF])


def unpack(data: bytes) -> Any:
    """Decode one value. Raises ValueError."""
    try:
        return msgspec.msgpack.decode(data)
    except (msgspec.DecodeError, RecursionError, OverflowError, TypeError) as error:
        raise ValueError("not MessagePack") from error


def _is_labelled(mime: str) -> bool:
    """Return whether the Content-Type names MessagePack."""
    return "msgpack" in mime or "messagepack" in mime


@decoder(order=55)
class MessagePack(Packed):
    kind = "msgpack"

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return _is_labelled(mime) or any(byte in _CONTAINER_STARTS for byte in first_byte)

    @classmethod
    def read(cls, content: Content) -> Self | None:
        is_labelled = _is_labelled(content.mime)
        is_worth_trying = is_labelled or ("cbor" not in content.mime and may_be_unlabelled(content))
        if not is_worth_trying:
            return None
        try:
            decoded = cls(content, unpack(content.data))
        except ValueError:
            return None
        return decoded if is_labelled or decoded.is_convincing else None

    def pack(self, value: Any) -> bytes:
        return msgspec.msgpack.encode(value)

    def as_tagged(self, value: Any) -> Tagged | None:
        if isinstance(value, msgspec.msgpack.Ext):
            return Tagged(value.code, bytes(value.data))
        return None

    def from_tagged(self, tagged: Tagged) -> Any:
        return msgspec.msgpack.Ext(tagged.tag, tagged.value)
