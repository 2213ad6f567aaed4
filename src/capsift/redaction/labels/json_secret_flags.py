"""Reads the values that a JSON document declares secret, as in `{"value": "abc", "sensitive": true}`."""

from collections.abc import Iterator
from typing import Any

from capsift.content.text import well_formed

from .label import Label, Standing
from .scan_patterns import QUOTE, SPACE, sign_starts

_FLAGS = ("masked", "sensitive", "secured", "is_secret", "isSecret")
_SECURE_OBJECTS = ("secureJsonData", "secureSettings", "secure_settings")
# For the fast scan: `sensitive": true` with any spacing, or `secureSettings"`.
SIGNS = (rf"(?:{'|'.join(_FLAGS)}){QUOTE}{SPACE}*:{SPACE}*true", rf"(?:{'|'.join(_SECURE_OBJECTS)}){QUOTE}")

_SHORTEST_VALUE = 6


def has_sign(data: bytes) -> bool:
    return next(sign_starts(SIGNS, data), None) is not None


def read_json(data: bytes, document: Any) -> Iterator[Label]:
    """Yield each `value` beside a true flag such as `sensitive`, and those in an object such as `secureSettings`.

    `document` is the parsed `data`. It is walked here because the decoder gives no fields for booleans.
    """
    if not has_sign(data):
        return
    for members in _objects_in(document):
        for value in _declared_values(members):
            if isinstance(value, str) and len(value) >= _SHORTEST_VALUE:
                yield Label("secret", well_formed(value), Standing.CREDENTIAL)


def _objects_in(document: Any) -> Iterator[dict[str, Any]]:
    """Yield the document's objects, at any depth."""
    nodes = [document]
    while nodes:
        node = nodes.pop()
        if isinstance(node, list):
            nodes += node
        elif isinstance(node, dict):
            nodes += node.values()
            yield node


def _declared_values(members: dict[str, Any]) -> Iterator[Any]:
    if any(members.get(flag) is True for flag in _FLAGS):
        yield members.get("value")
    for name in _SECURE_OBJECTS:
        if isinstance(members.get(name), dict):
            yield from members[name].values()
