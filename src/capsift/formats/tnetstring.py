"""Parses typed netstrings, in which mitmproxy stores flows: a length, a colon, the payload and a byte for its type."""

from typing import Any

from capsift.content.text import to_text

MAX_LENGTH_DIGITS = 12
_MAX_DEPTH = 32


def parse(payload: memoryview, kind: bytes, depth: int = 0) -> Any:
    """Return the value of a payload of this type. Raises ValueError if it is malformed.

    Numbers come as floats. Strings of both types come as bytes, since old versions made no difference; keys are text.
    """
    if kind in (b",", b";"):
        return bytes(payload)
    if kind in (b"#", b"^"):
        return float(payload)
    if kind == b"!":
        return bytes(payload) == b"true"
    if kind == b"~":
        return None
    if kind not in (b"]", b"}") or depth > _MAX_DEPTH:
        raise ValueError("not a tnetstring")
    items = _parse_items(payload, depth + 1)
    if kind == b"]":
        return items
    keys = map(as_text, items[::2])
    return dict(zip(keys, items[1::2], strict=True))


def _parse_items(payload: memoryview, depth: int) -> list[Any]:
    items = []
    while payload:
        colon = bytes(payload[:MAX_LENGTH_DIGITS]).index(b":")
        start = colon + 1
        end = start + abs(int(payload[:colon]))  # a negative length would never advance
        kind = bytes(payload[end : end + 1])
        items.append(parse(payload[start:end], kind, depth))
        payload = payload[end + 1 :]
    return items


def as_text(value: Any) -> str:
    """Return a parsed string as text. Any other value gives an empty string."""
    if isinstance(value, bytes) and value:
        return to_text(value)
    return ""
