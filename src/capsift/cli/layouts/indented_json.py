"""Writes a value as indented JSON for a terminal."""

from typing import Any

from capsift.replies.envelope import to_json

from .line_breaking import width_of
from .printable_values import is_flat
from .screen import INDENT, Screen


def write_json(screen: Screen, value: Any, indent: str, label: str = "", comma: str = "") -> None:
    """Write a value as JSON, with a member or an item on each line. Plain items share one line if they all fit.

    For a nested value, `label` is the text before it, such as `"id": `, and `comma` the text after it.
    """
    one_line = _json_on_one_line(value, room=screen.width - width_of(indent + label + comma))
    if one_line is not None:
        screen.line(indent, (label, "cyan"), one_line, comma)
        return
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    screen.line(indent, (label, "cyan"), opening)
    for number, (item_label, item) in enumerate(_labelled_items(value), start=1):
        is_last = number == len(value)
        write_json(screen, item, indent + INDENT, item_label, comma="" if is_last else ",")
    screen.line(indent, closing, comma)


def _json_on_one_line(value: Any, room: int) -> str | None:
    """Return the value as one line of JSON, or None if its members or items need a line each."""
    if not isinstance(value, dict | list) or not value:
        return to_json(value)
    if isinstance(value, dict) or not is_flat(value):
        return None
    line = f"[{', '.join(map(to_json, value))}]"
    return line if width_of(line) <= room else None


def _labelled_items(container: dict[str, Any] | list[Any]) -> list[tuple[str, Any]]:
    """Return each value with the text that goes before it: `"id": ` in an object, and nothing in an array."""
    if isinstance(container, dict):
        return [(f"{to_json(name)}: ", item) for name, item in container.items()]
    return [("", item) for item in container]
