"""Edits TOML text while keeping its comments and layout.

tomlkit treats the comments above a table as the end of the previous table, so it misplaces or drops them when a table
is added or deleted. Whole tables are therefore edited as lines of text, and tomlkit does the rest.
"""

import re
import tomllib
from collections.abc import Callable, Sequence
from typing import Any

# Matches the empty string at the start of each `[table]` line, for splitting the text into sections.
_BEFORE_HEADER = re.compile(r"^(?=[ \t]*\[.*\][ \t]*(?:#.*)?\r?$)", re.MULTILINE)
_FINAL_EMPTY_LINE = re.compile(r"(?<=\n)\r?\n\Z")


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """Return the text with the value set at this path of keys.

    A path of two keys, such as `mcp_servers.capsift`, must name a table that does not exist yet. That table is
    appended with a header of its own, where TOML allows that.
    """
    *table_keys, key = keys
    if len(keys) == 2:
        appended = _with_table_appended(text, table_keys[0], key, value)
        if _parse_or_none(appended):  # it does not parse if the parent is an inline table
            return appended
    return _edit_table(text, table_keys, lambda table: table.update({key: _inline(value)}))


def delete(text: str, keys: Sequence[str]) -> str:
    """Return the text without the table at this path of keys, and without its subtables."""
    remaining = _without_sections(text, keys)
    if not _defines(remaining, keys):
        return remaining
    # The table has no header: it is written inline or with dotted keys.
    *table_keys, key = keys
    return _edit_table(text, table_keys, lambda table: table.pop(key))


def _without_sections(text: str, keys: Sequence[str]) -> str:
    """Drop each section whose `[header]` is at or below these keys, and the empty line before it."""
    kept = ""
    for section in _BEFORE_HEADER.split(text):
        first_line = section.partition("\n")[0].strip()
        # A header by itself is valid TOML, so the parser can read its keys, however they are quoted.
        is_dropped = first_line.startswith("[") and _defines(first_line, keys)
        if is_dropped:
            kept = _FINAL_EMPTY_LINE.sub("", kept)
            kept += _closing_comments(section)
        else:
            kept += section
    return kept


def _with_table_appended(text: str, parent: str, name: str, values: dict[str, Any]) -> str:
    import tomlkit

    table = tomlkit.dumps({parent: {name: _inline_values(values)}})
    if not text:
        return table
    return _keeping_line_ends(text, lambda before: f"{before}\n{table}")


def _closing_comments(section: str) -> str:
    """Return the comments and empty lines after the section's last setting, which belong to the next table."""
    lines = section.splitlines(keepends=True)
    start = len(lines)
    while _is_comment_or_empty(lines[start - 1]):  # stops at the section's header, if not before
        start -= 1
    return "".join(lines[start:])


def _is_comment_or_empty(line: str) -> bool:
    content = line.strip()
    return not content or content.startswith("#")


def _defines(text: str, keys: Sequence[str]) -> bool:
    """Return whether the text is valid TOML with something under these keys."""
    value = _parse_or_none(text)
    for key in keys:
        if not isinstance(value, dict) or key not in value:
            return False
        value = value[key]
    return True


def _parse_or_none(text: str) -> Any:
    try:
        return parse(text)
    except tomllib.TOMLDecodeError:
        return None


def _inline(value: Any) -> Any:
    """Turn a dictionary into an inline table, which needs no header of its own."""
    import tomlkit

    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(_inline_values(value))
    return table


def _inline_values(values: dict[str, Any]) -> dict[str, Any]:
    return {name: _inline(value) for name, value in values.items()}


def _edit_table(text: str, keys: Sequence[str], change: Callable[[Any], object]) -> str:
    """Return the text after `change` has been called with tomlkit's table under these keys."""
    import tomlkit

    def edit(before: str) -> str:
        document = tomlkit.parse(before)
        table: Any = document
        for key in keys:
            table = table[key]
        change(table)
        return tomlkit.dumps(document)

    return _keeping_line_ends(text, edit)


def _keeping_line_ends(text: str, edit: Callable[[str], str]) -> str:
    """Apply `edit`, which works with LF line ends, and convert back to CRLF if the text used that throughout."""
    uses_crlf = "\r\n" in text and text.count("\r\n") == text.count("\n")
    if uses_crlf:
        return edit(text.replace("\r\n", "\n")).replace("\n", "\r\n")
    return edit(text)
