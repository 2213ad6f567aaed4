"""JSON, with the guards and wrappers that servers put around it."""

import json
from collections.abc import Iterator
from typing import Any

from .field import Field, JsonPath, Step
from .json_numbers import Number, parse_integer
from .text import well_formed

MAX_DEPTH = 200
_LABELS = ("name", "Name", "key", "Key", "type")
_decoder = json.JSONDecoder(strict=False, parse_constant=str, parse_float=Number, parse_int=parse_integer)


def parse_json(text: str) -> Any:
    """Numbers come as `int` or `Number`, never as `float`. Raises ValueError, also for nesting past the limit."""
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    if text.count("[") + text.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
        raise ValueError("nested too deeply")
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = [child for node in level for child in (node.values() if isinstance(node, dict) else node)]
    return depth


def json_fields(value: Any, kind: str = "json", via: str = "json-escape") -> Iterator[Field]:
    """Every string and number. The items of a list take the list's name."""
    stack: list[tuple[JsonPath, str, Any]] = [((), "", value)]
    while stack:
        path, name, node = stack.pop()
        if isinstance(node, str):
            yield Field((Step(kind, path),), name, well_formed(node), via)
        elif isinstance(node, dict):
            stack.extend(((*path, key), _name_in(node, key), node[key]) for key in reversed(node))
        elif isinstance(node, list) and len(node) == 2 and _is_named_pair(node, path):
            stack += [((*path, 1), node[0], node[1]), ((*path, 0), "", node[0])]
        elif isinstance(node, list):
            stack.extend(((*path, at), name, node[at]) for at in reversed(range(len(node))))
        elif node is not None and not isinstance(node, bool):
            yield Field((Step(kind, path),), name, str(node), via, is_number=True)


def _is_named_pair(pair: list[Any], path: JsonPath) -> bool:
    """In `[["password", …], …]` the first of each pair names the second."""
    return bool(path) and isinstance(path[-1], int) and isinstance(pair[0], str)


def _name_in(node: dict[str, Any], key: str) -> str:
    """In `{"name": "password", "value": …}` the value is named by its neighbour."""
    labels = (node.get(label) for label in _LABELS) if key in ("value", "Value") else ()
    return next((label for label in labels if isinstance(label, str)), key)
