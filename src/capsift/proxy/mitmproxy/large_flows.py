"""Reads a flow file with a large download, such as a video or an archive, without loading that body.

A flow is a dictionary in typed netstrings. Each item is a length, a colon, the payload and a type byte: `5:hello,`.
"""

from typing import IO, Any, NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.decoders.compressed import without_compression
from capsift.formats import tnetstring
from capsift.formats.mitmproxy_flows import exchange_of
from capsift.formats.read_context import ReadContext
from capsift.model import Exchange
from capsift.proxy.interface import LARGE_BODY_BYTES, LargeBody

_SAMPLE_BYTES = 2 << 20
"""How much of the body is read to judge whether it is opaque."""
_KEPT_BYTES = 1 << 16
"""How much of the body stays in the exchange."""
# A Content-Type with one of these words has values that can be decoded, but only from the whole body.
_STRUCTURED_TYPES = ("grpc", "proto", "connect+", "msgpack", "cbor", "multipart/")


class _Item(NamedTuple):
    """Where the payload of a typed netstring lies in the file, and its type byte."""

    start: int
    size: int
    kind: bytes

    @property
    def next_position(self) -> int:
        """Where the following item starts."""
        return self.start + self.size + len(self.kind)


def read_download(stream: IO[bytes], context: ReadContext) -> tuple[Exchange, LargeBody] | None:
    """Return the exchange with only the start of its response's body, and where all of that body is.

    That body must be large, within `max_body_bytes`, and opaque: of a kind that no decoder reads. Returns None for
    any other flow and for a damaged file. Those are left to the ordinary reader.
    """
    try:
        flow_items = _members(stream, _item_at(stream, 0))
        response_items = _members(stream, flow_items.pop("response"))
        content = response_items.pop("content")
        if not LARGE_BODY_BYTES < content.size <= context.settings.max_body_bytes:
            return None
        flow = _parsed(stream, flow_items)
        flow["response"] = _parsed(stream, response_items)
    except (ValueError, KeyError):
        return None
    stream.seek(content.start)
    flow["response"]["content"] = stream.read(_SAMPLE_BYTES)
    exchange = exchange_of(flow, context)
    if not _is_opaque(exchange):
        return None
    body = exchange.response.body
    body.data = body.data[:_KEPT_BYTES]
    return exchange, LargeBody(stream, content.start, content.size)


def _is_opaque(exchange: Exchange) -> bool:
    """Return whether the start of the response's body shows that no decoder would read the rest."""
    response = exchange.response
    if response.header("content-encoding").lower() not in ("", "identity") or not response.body.data:
        return False
    if any(word in response.mime for word in _STRUCTURED_TYPES):
        return False
    return without_compression(decode(Content.of(response))).kind == "binary"


def _item_at(stream: IO[bytes], position: int) -> _Item:
    """Locate the item that starts at this position, without reading its payload. Raises ValueError if none does."""
    stream.seek(position)
    digits, colon, _ = stream.read(tnetstring.MAX_LENGTH_DIGITS).partition(b":")
    if not colon or not digits.isdigit():
        raise ValueError("not a tnetstring")
    start = position + len(digits) + len(colon)
    size = int(digits)
    stream.seek(start + size)
    kind = stream.read(1)
    if not kind:
        raise ValueError("the file breaks off")
    return _Item(start, size, kind)


def _members(stream: IO[bytes], dictionary: _Item) -> dict[str, _Item]:
    """Return where each value of a dictionary is. Raises ValueError if it is malformed."""
    members = {}
    position = dictionary.start
    while position < dictionary.start + dictionary.size:
        key = _item_at(stream, position)
        value = _item_at(stream, key.next_position)
        members[tnetstring.as_text(_value_of(stream, key))] = value
        position = value.next_position
    return members


def _parsed(stream: IO[bytes], members: dict[str, _Item]) -> dict[str, Any]:
    return {name: _value_of(stream, item) for name, item in members.items()}


def _value_of(stream: IO[bytes], item: _Item) -> Any:
    stream.seek(item.start)
    return tnetstring.parse(memoryview(stream.read(item.size)), item.kind)
