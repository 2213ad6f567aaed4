"""Shows the fields of any reply, and what a tool's own layout left over."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rich.text import Text

from .indented_json import write_json
from .line_breaking import glued, width_of
from .printable_values import inline, is_flat, text_lines
from .screen import INDENT, Screen
from .tables import write_table

_DOCUMENTS = ("content", "result", "claims", "header")
"""Fields that hold parsed content of a capture, which is shown as JSON."""
_ALWAYS_ON_OWN_LINES = (*_DOCUMENTS, "next", "lines", "text")
_NEVER_WRAPPED = (*_DOCUMENTS, "command", "filter")
_LONGEST_SHORT_FIELD = 40
"""Fields up to this long share lines."""


@dataclass(frozen=True)
class _Table:
    columns: list[str]
    rows: list[Any]


def write_fields(screen: Screen, data: dict[str, Any], indent: str = "") -> None:
    """Write the fields in their order. Short ones share a line, and `columns` with `rows` becomes a table."""
    for are_short, run in groupby(_fields_to_write(data), key=lambda field: _is_short(*field)):
        if are_short:
            pairs = [pair(key, value) for key, value in run]
            screen.paragraph(Text("   ").join(pairs), indent=indent)
        else:
            for key, value in run:
                _write_field(screen, key, value, indent)


def _fields_to_write(data: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the fields that have something to show, with `columns` and `rows` joined into one `_Table`."""
    fields = dict(data)
    if isinstance(data.get("columns"), list) and isinstance(data.get("rows"), list):
        fields["rows"] = _Table(fields.pop("columns"), data["rows"])
    return [(key, value) for key, value in fields.items() if value not in ([], {}) or key in _DOCUMENTS]


def write_remaining_fields(screen: Screen, data: dict[str, Any], leave: Collection[str] = ()) -> None:
    """Pop and write the fields that a layout has not shown, except those named in `leave`.

    This is for a layout that wants them at this point, rather than at the end.
    """
    remaining = {key: data.pop(key) for key in list(data) if key not in leave}
    write_fields(screen, remaining)


def write_bulleted_fields(screen: Screen, data: dict[str, Any], indent: str) -> None:
    """Write the fields as one item of a list, with a dash before the first."""
    first_line = len(screen.lines)
    inner = indent + INDENT
    write_fields(screen, data, inner)
    if len(screen.lines) > first_line:
        unindented = screen.lines[first_line][len(inner) :]
        screen.lines[first_line] = Text(f"{indent}- ") + unindented


def pair(key: str, value: Any) -> Text:
    """Return `key: value`, to be kept on one line."""
    return Text.assemble((glued(f"{inline(key)}: "), "cyan"), glued(_shown(value)))


def _shown(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], int):
        return f"[{inline(value)}]"  # without brackets, a single index would read as a count
    return inline(value)


def _is_short(key: str, value: Any) -> bool:
    if isinstance(value, dict | _Table) or key in _ALWAYS_ON_OWN_LINES:
        return False
    if isinstance(value, list) and not is_flat(value):
        return False
    text = _shown(value)
    has_line_break = "\\n" in text  # as `inline` escapes it
    return width_of(f"{key}: {text}") <= _LONGEST_SHORT_FIELD and not has_line_break


def _write_field(screen: Screen, key: str, value: Any, indent: str) -> None:
    """Write a field on lines of its own. A few keys have a fixed form; any other goes by the shape of its value."""
    if isinstance(value, _Table):
        _write_table_field(screen, value, indent)
    elif key in _DOCUMENTS and isinstance(value, dict | list):
        screen.paragraph(_label(key), indent=indent)
        write_json(screen, value, indent + INDENT)
    elif key == "lines" and isinstance(value, list):
        _write_lines(screen, value, indent)
    elif key == "next" and not indent:  # A nested `next` may be captured data, so it never becomes a command.
        screen.paragraph(_label(key), indent=indent)
        write_suggestions(screen, value if isinstance(value, list) else [value], INDENT)
    else:
        _write_by_shape(screen, key, value, indent)


def _write_table_field(screen: Screen, table: _Table, indent: str) -> None:
    if not indent:
        screen.blank_line()
    write_table(screen, table.columns, table.rows, indent)


def _write_lines(screen: Screen, lines: list[Any], indent: str) -> None:
    for line in lines:
        write_text(screen, line if isinstance(line, str) else inline(line), indent)


def _write_by_shape(screen: Screen, key: str, value: Any, indent: str) -> None:
    """Write a mapping, a list of items or a text of several lines under its label, and anything else beside it."""
    label = _label(key)
    inner = indent + INDENT
    if isinstance(value, dict):
        screen.paragraph(label, indent=indent)
        write_fields(screen, value, inner)
    elif isinstance(value, list) and (not is_flat(value) or _are_sentences(value)):
        screen.paragraph(label, indent=indent)
        _write_items(screen, value, inner)
    elif isinstance(value, str) and "\n" in value:
        screen.paragraph(label, indent=indent)
        write_text(screen, value, inner)
    else:
        _write_beside_label(screen, key, _shown(value), indent)


def _write_beside_label(screen: Screen, key: str, text: str, indent: str) -> None:
    is_prose = " " in text.strip() and key not in _NEVER_WRAPPED
    if is_prose:
        screen.paragraph(_label(key), text, indent=indent, hanging=indent + INDENT)
    else:
        screen.line(indent, _label(key), text)  # a path, a URL or a value is copied, so it stays whole


def _label(key: str) -> tuple[str, str]:
    """Return `key: ` with its style."""
    return f"{inline(key)}: ", "cyan"


def _are_sentences(items: list[Any]) -> bool:
    return any(isinstance(item, str) and " " in item and len(item) > _LONGEST_SHORT_FIELD for item in items)


def _write_items(screen: Screen, items: list[Any], indent: str) -> None:
    for item in items:
        if isinstance(item, dict) and item:
            write_bulleted_fields(screen, item, indent)
        elif isinstance(item, str):
            screen.line(indent, "- ", inline(item))  # not wrapped, since it may hold a command to copy
        else:
            screen.paragraph(inline(item), indent=indent + "- ", hanging=indent + INDENT)


def write_suggestions(screen: Screen, suggestions: list[Any], indent: str = INDENT) -> None:
    """Write each tool call as a command, and other advice as it is."""
    for suggestion in map(inline, suggestions):
        command = screen.commands.for_call(suggestion)
        if command:
            screen.command(command, indent)
        else:
            screen.paragraph(suggestion, indent=indent)


def write_text(screen: Screen, text: str, indent: str) -> None:
    for line in text_lines(text):
        screen.line(indent, line)
