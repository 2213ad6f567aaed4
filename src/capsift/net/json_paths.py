"""Sets and removes values in JSON data, at paths such as `items[0].id`."""

import json
import re
from collections.abc import Callable
from typing import Any

# One step of a path into JSON: [0], ["a key"], or a name between dots.
_PATH_STEP = re.compile(
    r'\[(?P<index>-?\d+)\]|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]|(?P<name>[^.\[\]]+)|(?P<stray_bracket>\[)'
)
# Such a path may start with `json:`, and with a `$` for the root. The `$` of `$set` is part of a name.
_PATH_ROOT = re.compile(r"\A(?:json:)?(?:\$(?![^.\[]))?")


def steps_to(path: str, root: Any, resolve_key: Callable[[str], str]) -> list[str | int]:
    """Return the keys and indexes that lead from the root to the place that the path names."""
    whole_key = resolve_key(path)
    if isinstance(root, dict) and whole_key in root:  # a key may itself hold dots or brackets
        return [whole_key]
    return [resolve_key(step) if isinstance(step, str) else step for step in _steps_of(path)]


def _steps_of(path: str) -> list[str | int]:
    """Split `items[0].id` into its keys and indexes. Raises ValueError for anything else in brackets."""
    steps: list[str | int] = []
    for step in _PATH_STEP.finditer(_PATH_ROOT.sub("", path)):
        if step["stray_bracket"]:
            raise ValueError(path)
        if step["index"]:
            steps.append(int(step["index"]))
        else:
            steps.append(step["name"] or json.loads(step["quoted"]))
    return steps


def set_at_path(root: Any, steps: list[str | int], value: Any) -> None:
    """Set the value at the end of the steps, and make the objects on the way that are missing."""
    *steps_to_parent, last_step = steps
    parent = root
    for step in steps_to_parent:
        key = _key_in(parent, step)
        parent = parent.setdefault(key, {}) if isinstance(parent, dict) else parent[key]
    parent[_key_in(parent, last_step)] = value


def remove_at_path(root: Any, steps: list[str | int]) -> None:
    """Remove the value at the end of the steps. A missing key is ignored, but a missing index raises."""
    *steps_to_parent, last_step = steps
    parent = root
    for step in steps_to_parent:
        key = _key_in(parent, step)
        if isinstance(parent, dict) and key not in parent:
            return
        parent = parent[key]
    key = _key_in(parent, last_step)
    if isinstance(parent, list) or key in parent:
        del parent[key]


def _key_in(node: Any, step: str | int) -> Any:
    """Return the step as a list's index or an object's key. An index, such as `[0]`, never becomes a new key."""
    if isinstance(node, list):
        return int(step)
    if isinstance(step, int) and str(step) not in node:
        raise IndexError(step)
    return str(step)
