"""Edits JSON as text, so that comments, trailing commas and layout outside the edit stay as they are.

To find positions, comments and trailing commas are overwritten with spaces. That leaves plain JSON with the same
offsets, which the standard parser can read. Every step takes linear time, as some settings files are megabytes long.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

# A JSON string, which may lack its closing quote.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
# In `_COMMENT` and `_TRAILING_COMMA`, group 1 is the text to overwrite with spaces. The other alternatives consume
# text that must be left alone, such as a string that contains "//".
_COMMENT = re.compile(
    rf"""
      {_STRING}
    | ( //[^\r\n]* | /\*.*?\*/ )
    | /\*.*                          # an unclosed comment, left for the parser to reject
    """,
    re.DOTALL | re.VERBOSE,
)
_TRAILING_COMMA = re.compile(
    rf"""
      {_STRING}
    | [{{\[] \s*+ ,                  # a comma with no item before it, left for the parser to reject
    | (,) (?= \s*+ [}}\]] )
    """,
    re.DOTALL | re.VERBOSE,
)
_NOT_A_LINE_BREAK = re.compile(r"[^\r\n]")
_BETWEEN_TOKENS = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*+,")
_INDENT = re.compile(r"[ \t]*")
_END_OF_LINE = re.compile(r"[ \t]*\r?\n")
_DEFAULT_INDENT = "  "
_decoder = json.JSONDecoder()


class _Member(NamedTuple):
    """A key and its value, with their offsets in the text."""

    key: str
    start: int
    value_start: int
    end: int


class _Object(NamedTuple):
    opening_brace: int
    closing_brace: int
    members: list[_Member]

    def find(self, key: str) -> _Member | None:
        """Return the member with this key, or None. If the key is repeated the last one wins, as in JSON parsers."""
        for member in reversed(self.members):
            if member.key == key:
                return member
        return None


def parse(text: str) -> Any:
    """Parse JSON with comments and trailing commas. Blank text gives `{}`. Raises ValueError if it is malformed."""
    plain = _plain_json(text)
    if not plain.strip():
        return {}
    return json.loads(plain)


def put(text: str, keys: Sequence[str], value: Any) -> str:
    """Return the text with the value set at this path of keys, creating any missing objects along the path."""
    text = _with_root_object(text)
    document = _Document(text)
    parent, remaining_keys = document.descend(keys)
    key, *inner_keys = remaining_keys
    for inner_key in reversed(inner_keys):  # wrap the value in the objects that do not exist yet
        value = {inner_key: value}
    member = parent.find(key)
    if member:
        return document.with_value_replaced(parent, member, value)
    return document.with_member_added(parent, key, value)


def delete(text: str, keys: Sequence[str]) -> str:
    """Return the text without the member at this path of keys and its comma. Comments around it are kept."""
    document = _Document(text)
    parent, remaining_keys = document.descend(keys)
    member = parent.find(remaining_keys[0])
    if not member:
        return text
    return document.without_member(parent, member)


class _Document:
    """JSON text whose top-level value is an object. The editing methods return new text, and do not modify this."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._uncommented = _blanked(_COMMENT, text)
        self._plain = _blanked(_TRAILING_COMMA, self._uncommented)
        """Standard JSON. An offset means the same in all three texts."""
        self._newline = _newline_of(text)
        self._root = self._object_at(self._plain.index("{"))

    def descend(self, keys: Sequence[str]) -> tuple[_Object, Sequence[str]]:
        """Return the deepest existing object on the way to the last key, and the keys that remain from there."""
        parent = self._root
        while len(keys) > 1:
            member = parent.find(keys[0])
            if not member:
                break
            parent = self._object_at(member.value_start)
            keys = keys[1:]
        return parent, keys

    def with_value_replaced(self, parent: _Object, member: _Member, value: Any) -> str:
        written = self._format_value(value, parent, self._indent_at(member.start))
        return self._text[: member.value_start] + written + self._text[member.end :]

    def with_member_added(self, parent: _Object, key: str, value: Any) -> str:
        """Add the member after everything else in the object, comments included, in the object's own layout."""
        added = self._format_member(parent, key, value)
        before = self._text[: parent.closing_brace].rstrip()
        after = self._text[len(before) :]

        if not parent.members:
            if not _END_OF_LINE.match(after):  # as in `{}`: the closing brace needs a line of its own
                added += self._newline + self._indent_at(parent.opening_brace)
            return before + added + after

        last_end = parent.members[-1].end
        has_trailing_comma = _COMMA.match(self._uncommented, last_end)
        if has_trailing_comma:
            return f"{before}{added},{after}"
        # The comma goes right after the last member, ahead of any comment that follows it.
        up_to_last_member = before[:last_end]
        comments = before[last_end:]
        return f"{up_to_last_member},{comments}{added}{after}"

    def _format_member(self, parent: _Object, key: str, value: Any) -> str:
        """Return `"key": value` as a new last member of `parent`, with the space or line break before it."""
        if parent.members:
            indent = self._indent_at(parent.members[-1].start)
        else:
            indent = self._indent_at(parent.opening_brace) + self._indent_step()
        space = " " if self._is_on_one_line(parent) else self._newline + indent
        return f"{space}{json.dumps(key)}: {self._format_value(value, parent, indent)}"

    def without_member(self, parent: _Object, member: _Member) -> str:
        """Remove the member, its comma, and the white space that led up to it."""
        before, after = self._text_around(parent, member)
        trimmed = before.rstrip()
        space_before = before[len(trimmed) :]

        follows_opening_brace = len(trimmed) == parent.opening_brace + 1
        if follows_opening_brace and after.lstrip().startswith("}"):
            return trimmed + after.lstrip()  # the object becomes `{}`
        started_its_line = "\n" in space_before
        if started_its_line and not _END_OF_LINE.match(after):
            # Keep the line break before the member, or what follows could become part of a `//` comment above.
            return before + after.lstrip(" \t")
        return trimmed + after

    def _text_around(self, parent: _Object, member: _Member) -> tuple[str, str]:
        """Return the text before the member and after it, less one comma: the one after it, or else the one before."""
        before = self._text[: member.start]
        after = self._text[member.end :]
        has_comma_after = _COMMA.match(self._uncommented, member.end)
        if has_comma_after:
            comma = self._uncommented.index(",", member.end)
            return before, _without_character(after, comma - member.end)
        is_only_member = member == parent.members[0]  # without a comma after it, it is also the last
        if is_only_member:
            return before, after
        comma = self._uncommented.rindex(",", 0, member.start)
        return _without_character(before, comma), after

    def _format_value(self, value: Any, parent: _Object, indent: str) -> str:
        """Return the value as JSON, for a member of `parent` whose line has this indent."""
        if self._is_on_one_line(parent):
            return json.dumps(value, ensure_ascii=False)
        written = json.dumps(value, indent=self._indent_step(), ensure_ascii=False)
        return written.replace("\n", self._newline + indent)

    def _is_on_one_line(self, json_object: _Object) -> bool:
        """Return whether the object is written on one line.

        False for an empty object, which shows no layout to follow.
        """
        content = self._text[json_object.opening_brace : json_object.closing_brace]
        return bool(json_object.members) and "\n" not in content

    def _indent_step(self) -> str:
        """Return one level of the file's indentation, as its first member shows it."""
        if not self._root.members:
            return _DEFAULT_INDENT
        return self._indent_at(self._root.members[0].start) or _DEFAULT_INDENT

    def _indent_at(self, position: int) -> str:
        line_start = self._text.rfind("\n", 0, position) + 1
        return self._text[line_start : _skip(_INDENT, self._text, line_start)]

    def _object_at(self, opening_brace: int) -> _Object:
        plain = self._plain
        members = []
        position = _skip(_BETWEEN_TOKENS, plain, opening_brace + 1)
        while plain[position] != "}":
            key, key_end = _decoder.raw_decode(plain, position)
            value_start = _skip(_BETWEEN_TOKENS, plain, key_end)
            _, end = _decoder.raw_decode(plain, value_start)
            members.append(_Member(key, position, value_start, end))
            position = _skip(_BETWEEN_TOKENS, plain, end)
        return _Object(opening_brace, position, members)


def _with_root_object(text: str) -> str:
    """Append an empty object to a text that holds nothing but comments."""
    if _blanked(_COMMENT, text).strip():
        return text
    newline = _newline_of(text)
    if text and not text.endswith(newline):
        text += newline
    return text + "{}" + newline


def _newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _plain_json(text: str) -> str:
    return _blanked(_TRAILING_COMMA, _blanked(_COMMENT, text))


def _blanked(pattern: re.Pattern[str], text: str) -> str:
    """Overwrite group 1 of each match with spaces. Line breaks are kept, so that errors give the right line."""

    def blank(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        return _NOT_A_LINE_BREAK.sub(" ", match[1])

    return pattern.sub(blank, text)


def _without_character(text: str, position: int) -> str:
    return text[:position] + text[position + 1 :]


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """Return the position after what the pattern matches there."""
    match = pattern.match(text, position)
    return match.end() if match else position
