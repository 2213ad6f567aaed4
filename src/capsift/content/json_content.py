"""Parses JSON, and gives its strings and numbers as fields."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from capsift.codecs.encodings.json_escapes import JsonEscapes

from .field import Field, JsonPath, Step
from .json_numbers import Number, parse_integer
from .text import to_bytes, well_formed

MAX_DEPTH = 200

_LABEL_KEYS = ("name", "Name", "key", "Key", "type")
_VALUE_KEYS = ("value", "Value")
# A whole run of escapes such as `\u00e9`, so that the two halves of a surrogate pair are decoded together.
_UNICODE_ESCAPES = re.compile(rb"\\u[0-9A-Fa-f]{4}(?:\\u[0-9A-Fa-f]{4})*+")
_decoder = json.JSONDecoder(strict=False, parse_constant=str, parse_float=Number, parse_int=parse_integer)


def parse_json(text: str) -> Any:
    """Parse JSON text.

    Numbers come as `int` or `Number`, never as `float`. Raises ValueError, also for nesting past the limit.
    """
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    max_possible_depth = text.count("[") + text.count("{")
    if max_possible_depth > MAX_DEPTH and _depth(value) > MAX_DEPTH:
        raise ValueError("nested too deeply")
    return value


def parse_json_at(text: str, start: int) -> tuple[Any, int]:
    """Return the value that starts at this position of a longer text, and where it ends. Raises ValueError."""
    try:
        value, end = _decoder.raw_decode(text, start)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if _depth(value) > MAX_DEPTH:
        raise ValueError("nested too deeply")
    return value, end


def as_object(value: Any) -> dict[str, Any]:
    """Return a parsed value if it is an object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[dict[str, Any]]:
    """Return the objects in a parsed value that should be a list. If it is no list, there are none."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def without_needless_escapes(data: bytes) -> bytes:
    """Return valid JSON in UTF-8 with its `\\u` and `\\/` escapes written as `write_json` would, without parsing it."""
    if b"\\" not in data:
        return data
    # An escaped backslash must not be taken for the start of an escape. A null byte, which valid JSON never has,
    # stands in for it until the end.
    data = data.replace(b"\\\\", b"\0").replace(b"\\/", b"/")
    data = _UNICODE_ESCAPES.sub(lambda match: _rewritten_escapes(match[0]), data)
    return data.replace(b"\0", b"\\\\")


@lru_cache(maxsize=1024)
def _rewritten_escapes(escapes: bytes) -> bytes:
    text = json.loads(b'"%b"' % escapes)
    in_quotes = json.dumps(text, ensure_ascii=False)
    return to_bytes(in_quotes[1:-1])


def _depth(value: Any) -> int:
    """Return how deeply lists and objects are nested in the value. It goes level by level, without recursion."""
    depth = 0
    containers = [value] if isinstance(value, dict | list) else []
    while containers:
        depth += 1
        members: list[Any] = []
        for container in containers:
            members += container.values() if isinstance(container, dict) else container
        containers = [member for member in members if isinstance(member, dict | list)]
    return depth


def json_fields(
    value: Any, kind: str = "json", via: str = JsonEscapes.name, path: JsonPath = (), name: str = ""
) -> Iterator[Field]:
    """Yield every string and number, in document order. The items of a list take the list's name.

    `kind` is the format that the fields' steps name, and `via` is the encoding that parsing undid in the strings.
    `path` and `name` are those of the value itself, if it lies within a document.
    """
    # Each entry is a node's path, its name and the node. Children are pushed last first.
    stack: list[tuple[JsonPath, str, Any]] = [(path, name, value)]
    while stack:
        path, name, node = stack.pop()
        if isinstance(node, str):
            yield Field((Step(kind, path),), name, well_formed(node), via)
        elif isinstance(node, dict):
            for key in reversed(node):
                stack.append(((*path, key), member_name(node, key), node[key]))
        elif isinstance(node, list) and _is_named_pair(node, path):
            label, labelled_value = node
            stack.append(((*path, 1), label, labelled_value))
            stack.append(((*path, 0), "", label))
        elif isinstance(node, list):
            for position in reversed(range(len(node))):
                stack.append(((*path, position), name, node[position]))
        elif node is not None and not isinstance(node, bool):  # a number
            yield Field((Step(kind, path),), name, str(node), via, is_number=True)


def numbered_fields(documents: list[Any], kind: str = "json", via: str = JsonEscapes.name) -> Iterator[Field]:
    """Yield the fields of several documents that share a body.

    Each field's steps start with a `record` step, which holds the number of the field's document.
    """
    for number, document in enumerate(documents):
        for field in json_fields(document, kind, via):
            field.steps = (Step("record", number), *field.steps)
            yield field


def _is_named_pair(items: list[Any], path: JsonPath) -> bool:
    """Return whether the items are a name and its value, like each pair in `[["password", …], …]`."""
    if len(items) != 2 or not path:
        return False
    is_in_a_list = isinstance(path[-1], int)
    return is_in_a_list and isinstance(items[0], str)


def has_named_value(node: Mapping[str, Any]) -> bool:
    """Return whether the object has the keys with which `member_name` names a value by its neighbour."""
    return any(key in node for key in _VALUE_KEYS) and any(key in node for key in _LABEL_KEYS)


def member_name(node: Mapping[str, Any], key: str) -> str:
    """Return the name of an object's member.

    In `{"name": "password", "value": …}` the value is named by its neighbour. Any other is named by its key.
    """
    if key in _VALUE_KEYS:
        for label_key in _LABEL_KEYS:
            label = node.get(label_key)
            if isinstance(label, str):
                return label
    return key
