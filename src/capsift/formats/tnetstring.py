"""Parses typed netstrings, in which mitmproxy stores flows: a length, a colon, the payload and a byte for its type."""

from typing import Any

from capsift.content.text import to_text

MAX_LENGTH_DIGITS = 12
_MAX_DEPTH = 32

# The type bytes. In `5:hello,` the comma says that the payload is bytes.
_STRING_KINDS = (b",", b";")  # bytes, text
_NUMBER_KINDS = (b"#", b"^")  # integer, float
_BOOLEAN = b"!"
_NULL = b"~"
_LIST = b"]"
_DICT = b"}"


def parse(payload: memoryview, kind: bytes, depth: int = 0) -> Any:
    """Return the value of a payload whose type byte is `kind`. Raises ValueError if it is malformed.

    Numbers come as floats. Both bytes and text come as bytes, since old versions made no difference; keys are text.
    """
    if kind in _STRING_KINDS:
        return bytes(payload)
    if kind in _NUMBER_KINDS:
        return float(payload)
    if kind == _BOOLEAN:
        return bytes(payload) == b"true"
    if kind == _NULL:
        return None
    if kind not in (_LIST, _DICT) or depth > _MAX_DEPTH:
        raise ValueError("not a tnetstring")
    items = _parse_items(payload, depth + 1)
    if kind == _LIST:
        return items
    keys, values = items[::2], items[1::2]
    return dict(zip(map(as_text, keys), values, strict=True))


def _parse_items(payload: memoryview, depth: int) -> list[Any]:
    items = []
    while payload:
        colon = bytes(payload[:MAX_LENGTH_DIGITS]).index(b":")
        start = colon + 1
        length = int(payload[:colon])
        if length < 0:
            raise ValueError("a length is negative")
        end = start + length
        kind = bytes(payload[end : end + 1])
        items.append(parse(payload[start:end], kind, depth))
        payload = payload[end + 1 :]
    return items


def as_text(value: Any) -> str:
    """Return a parsed string as text. Any other value gives an empty string."""
    if isinstance(value, bytes) and value:
        return to_text(value)
    return ""
