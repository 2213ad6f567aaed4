"""Prints a reply for a pipe or a file: whole tables and `key: value` lines, which scripts rely on.

Captured text is never read as markup, and its control codes are escaped.
"""

import re
from typing import Any

from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

from capsift import tools
from capsift.replies.envelope import to_json
from capsift.wording import visible

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
# A suggested tool call, such as `get_request(index=2)` or `diagnose`, alone or in a list with commas.
_CALL = re.compile(
    r"""(?: ^ | (?<=,[ ]) )
    (?P<tool> [a-z_]+ )
    (?: \( (?P<arguments> (?: \w+ = (?: \w+ | "[\w .=-]*" ) (?:,[ ])? )* ) \) )?
    (?= $ | ,[ ] )""",
    re.VERBOSE,
)
# One argument of such a call: `index=2` or `filter="tcp"`.
_ARGUMENT = re.compile(r'(\w+)=("[^"]*"|\w+)')
_CAPTURED_CONTENT_FIELDS = ("content", "result", "claims", "header", "query")
"""Fields that hold parsed content of a capture. Their keys are the app's, and mean nothing to the printer."""
_LONGEST_INLINE_ITEM = 90
_LONGEST_UNWRAPPED_CELL = 19
_INDENT = "  "


def print_reply(console: Console, data: dict[str, Any]) -> None:
    coverage = data.pop("coverage", [])  # notes on what the tool could not examine
    next_offset = data.pop("next_offset", None)
    if data.get("findings") == [] and not data.get("total"):
        console.print("No findings.")
        data.pop("severities", None)
        data.pop("total", None)
    _print_fields(console, data)
    if next_offset is not None:
        console.print(f"More follows: repeat with --offset {next_offset}", style="dim")
    for note in coverage:
        console.print(f"Note: {plain(note)}", style="yellow")


def _print_fields(console: Console, data: dict[str, Any]) -> None:
    for key, value in data.items():
        if key == "columns":
            continue  # they are printed with the rows
        if key == "rows" and "columns" in data:
            console.print(_table(data["columns"], value), soft_wrap=False)
        else:
            for line in _lines(key, value, indent=""):
                line.rstrip()  # rich's Text strips in place
                console.print(line)


def _is_nested(items: list[Any]) -> bool:
    return any(isinstance(item, dict | list) for item in items)


def plain(value: Any) -> str:
    """Return the value as text, with control characters escaped."""
    if value is None:
        return "-"
    if isinstance(value, list) and not _is_nested(value):
        listed = ", ".join(map(plain, value))
        if value and isinstance(value[0], int):
            return f"[{listed}]"  # without brackets, a single index would read as a count
        return listed
    text = value.replace("\r\n", "\n") if isinstance(value, str) else to_json(value)
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", visible(text))


def _table(columns: list[str], rows: list[Any]) -> Table:
    table = Table(box=None, pad_edge=False)
    # A reply that was cut short ends with a note in place of a row.
    rows = [row if isinstance(row, list) else [row] for row in rows]
    for position, name in enumerate(columns):
        _add_column(table, name, cells=[row[position] for row in rows if position < len(row)])
    for row in rows:
        table.add_row(*map(_cell_text, row))
    return table


def _add_column(table: Table, name: str, cells: list[Any]) -> None:
    """Add a column whose alignment and wrapping suit these cells."""
    is_numeric = all(cell is None or isinstance(cell, int | float) for cell in cells)
    is_short = all(len(plain(cell)) <= _LONGEST_UNWRAPPED_CELL for cell in cells)
    justify: JustifyMethod = "right" if is_numeric else "left"
    table.add_column(Text(plain(name)), justify=justify, overflow="fold", no_wrap=is_short)


def _cell_text(cell: Any) -> Text:
    return Text(plain(cell).replace("\n", "\\n"))


def _are_sentences(key: str, items: list[Any]) -> bool:
    """Return whether the list needs a line for each item.

    The key does not settle it: `steps` holds instructions in proxy_status, but single words in decode_value.
    """
    return key in ("steps", "notes") and any(" " in str(item) for item in items)


def _lines(key: str, value: Any, indent: str, in_content: bool = False) -> list[Text]:
    """Return `key: value` as indented lines, much like YAML. A value with an empty key is a list item and gets a dash.

    An empty list is left out, unless it lies in one of the `_CAPTURED_CONTENT_FIELDS`.
    """
    in_content = in_content or key in _CAPTURED_CONTENT_FIELDS
    marker = f"{plain(key)}: " if key else "- "
    label = Text.assemble(indent, (marker, "cyan"))
    if isinstance(value, dict) and value:
        return _mapping_lines(label, value, indent, in_content, is_list_item=not key)
    if isinstance(value, list):
        return _list_lines(label, key, value, indent, in_content)
    return _text_lines(label, key, value, in_content)


def _list_lines(label: Text, key: str, items: list[Any], indent: str, in_content: bool) -> list[Text]:
    """Return a list beside its label if the items are plain, or else with each item under the label."""
    if key and not items:
        return [label + Text("[]")] if in_content else []
    if _is_nested(items) or _are_sentences(key, items):
        return [label, *_item_lines(key, items, indent + _INDENT, in_content)]
    if key == "lines" and not in_content:  # a packet's dissection, already laid out
        return [Text(plain(line)) for line in items]
    return _text_lines(label, key, items, in_content)


def _text_lines(label: Text, key: str, value: Any, in_content: bool) -> list[Text]:
    """Return the value as text beside its label, or under the label if it has several lines."""
    text = plain(value)
    if "\n" in text:
        return [label, Text(text)]
    if key in ("call", "next") and not in_content:
        text = _CALL.sub(_as_command, text)
    return [label + Text(text)]


def _mapping_lines(
    label: Text, mapping: dict[str, Any], indent: str, in_content: bool, is_list_item: bool
) -> list[Text]:
    """Return a mapping as lines under its label. As a list item it starts beside the dash, on one line if short."""
    inner_indent = indent + _INDENT
    inner = []
    for name, item in mapping.items():
        inner += _lines(name, item, inner_indent, in_content)
    if not is_list_item or not inner:
        return [label, *inner]
    unindented = [line[len(inner_indent) :] for line in inner]
    if len(to_json(mapping)) <= _LONGEST_INLINE_ITEM:
        return [label + Text("  ").join(unindented)]
    return [label + unindented[0], *inner[1:]]


def _item_lines(key: str, items: list[Any], indent: str, in_content: bool) -> list[Text]:
    holds_headers = key in ("headers", "trailers") and not in_content
    lines = []
    for item in items:
        if holds_headers and isinstance(item, list) and len(item) == 2:
            name, value = item
            lines += _lines(name, value, indent, in_content)
        else:
            lines += _lines("", item, indent, in_content)
    return lines


def _as_command(call: re.Match[str]) -> str:
    """Rewrite a tool call in command-line form: `get_request(index=2)` becomes `get-request --index 2`."""
    if call["tool"] not in tools.all_tools():  # It is captured text, as in the cookie `next=my_account`.
        return call[0]
    words = [call["tool"].replace("_", "-")]
    for name, value in _ARGUMENT.findall(call["arguments"] or ""):
        words.append("--" + name.replace("_", "-"))
        if value != "true":
            words.append(value)
    return " ".join(words)
