"""Turns masked data into the rows of a tree for the viewer. A value opens to show what is nested or encoded in it.

`content.walk` finds those inner fields. It is given masked text, so it never decodes a secret. Each field that it finds
is masked once more, under its own name.
"""

import re
from collections.abc import Iterable
from typing import Any, Literal

from capsift.content import walk
from capsift.content.decoder_input import MAX_NESTING, Content
from capsift.content.decoders import as_text
from capsift.content.field import ENCODED, Field, dotted, located
from capsift.content.json_numbers import is_number
from capsift.redaction.redactor import KEY, PLACEHOLDER, Redactor
from capsift.redaction.reply_types import OwnText, Redacted

Kind = Literal["object", "list", "string", "number", "literal"]
Row = list[Any]
"""A row is `[depth, name, Kind, value as text, encoding that was undone to get the value]`.

The rows of a parent's children follow the parent's row.
"""

# A placeholder has spaces, `=` and `<`, which parsers take for syntax. So before parsing, each placeholder is
# replaced by a number between two private-use characters.
_NUMBERED_PLACEHOLDER = re.compile("\ue000([0-9]{1,9})\ue001")
_TAGS_WITH_OWN_GROUP = ("form", "input", "meta", "script", "a")
_OTHER_TAGS = "other elements"
_MAX_OPENED_VALUES = 5000
_MAX_INNER_ROWS = 20_000


class TreeBuilder:
    """Collects `rows`. They are flat, so that no depth of nesting is a problem, and keep each number's digits."""

    def __init__(self, redactor: Redactor) -> None:
        self.rows: list[Row] = []
        self.is_cut = False
        """Whether a limit kept some values from being opened."""
        self._redactor = redactor
        self._placeholders: list[str] = []
        self._opened_values = 0
        self._inner_rows = 0

    def add_data(self, masked: Any, depth: int = 0) -> None:
        """Add the members of masked JSON data."""
        members: Iterable[tuple[Any, Any]]
        if isinstance(masked, dict):
            members = masked.items()
        elif isinstance(masked, list):
            members = enumerate(masked)
        else:
            members = [("value", masked)]
        for name, value in members:
            self._add_member(depth, str(name), value)

    def add_headers(self, masked: Iterable[tuple[str, str]]) -> None:
        for name, value in masked:
            self._add_member(0, name, value)

    def add_url(self, masked: str) -> None:
        """Add the host, the segments of the path and the parameters."""
        self._add_fields(0, walk.url_fields(self._parsable(masked)))

    def add_markup(self, masked: str, content_type: str) -> None:
        """Add the values in an HTML or XML document. Those of HTML are grouped by their element's tag."""
        content = Content(self._parsable(masked).encode(), content_type, "utf-8")
        groups: dict[str, list[Field]] = {tag: [] for tag in (*_TAGS_WITH_OWN_GROUP, _OTHER_TAGS)}
        for field in walk.children(walk.body_field(content)):
            if field.steps[0].kind == "html":
                groups[_html_group(field)].append(field)
            else:
                self._add_fields(0, [field])
        for tag, fields in groups.items():
            if fields:
                self._add_row(0, tag, "list")
                self._add_fields(1, fields)

    def _add_member(self, depth: int, name: str, masked: Any) -> None:
        if isinstance(masked, dict):
            self._add_row(depth, name, "object")
            self.add_data(masked, depth + 1)
        elif isinstance(masked, list):
            self._add_row(depth, name, "list")
            self.add_data(masked, depth + 1)
        elif isinstance(masked, str):
            self._add_row(depth, name, "string", masked)
            self._open_value(depth, name, masked)
        elif is_number(masked):
            self._add_row(depth, name, "number", str(masked))
        else:
            self._add_row(depth, name, "literal", as_text(masked))

    def _add_row(self, depth: int, name: str, kind: Kind, value: str = "", via: str = "") -> None:
        self.rows.append([depth, Redacted(name), OwnText(kind), Redacted(value), OwnText(via)])

    def _open_value(self, depth: int, name: str, masked: str) -> None:
        """Add rows for what is encoded or nested in a text, below its own row."""
        self._opened_values += 1
        if self._opened_values > _MAX_OPENED_VALUES:
            self.is_cut = True
            return
        whole = located("value", name, self._parsable(masked))
        self._add_fields(depth + 1, walk.children(whole), around=whole)

    def _add_fields(self, depth: int, fields: Iterable[Field], around: Field | None = None, nesting: int = 0) -> None:
        """Add a row for each field and, below it, for its own fields. `around` is the field that holds them.

        `depth` is the rows' level in the whole tree. `nesting` counts only the levels that this recursion has added.
        """
        outer_steps = len(around.steps) if around else 0
        for field in fields:
            if self._inner_rows >= _MAX_INNER_ROWS:
                self.is_cut = True
                return
            # A "scheme" field is the `abc` of `Bearer abc`, and a "quoted" field is the `abc` of `"abc"`.
            if field.kind in ("scheme", "quoted") and _NUMBERED_PLACEHOLDER.fullmatch(field.value):
                continue  # the row around it already shows that placeholder
            self._inner_rows += 1
            self._add_field_row(depth, field, _label(field, outer_steps))
            if nesting < MAX_NESTING:
                self._add_fields(depth + 1, walk.children(field), field, nesting + 1)

    def _add_field_row(self, depth: int, field: Field, label: str) -> None:
        name = self._masked(label, KEY)
        undone_encoding = field.via if field.kind in (ENCODED, "jwt") else ""
        is_only_a_container = field.content and not field.value
        if is_only_a_container:
            self._add_row(depth, name, "object", via=undone_encoding)
        else:
            self._add_row(depth, name, "string", self._masked(field.value, field.name), undone_encoding)

    def _parsable(self, masked: str) -> str:
        """Return the text with its placeholders replaced by numbers. `_restored` undoes that."""

        def number(match: re.Match[str]) -> str:
            self._placeholders.append(match[0])
            return f"\ue000{len(self._placeholders) - 1}\ue001"

        return PLACEHOLDER.sub(number, masked)

    def _restored(self, parsable: str) -> str:
        def placeholder(match: re.Match[str]) -> str:
            number = int(match[1])
            if number >= len(self._placeholders):  # the captured text had these marks itself
                return match[0]
            return self._placeholders[number]

        return _NUMBERED_PLACEHOLDER.sub(placeholder, parsable)

    def _masked(self, parsable: str, name: str) -> str:
        """Restore the text's placeholders, and mask it as the value of `name`. With `KEY`, it is masked as a name."""
        return self._redactor.text(self._restored(parsable), name=name)


def _html_group(field: Field) -> str:
    """Return the group of a field of an HTML document: `input` for the field `input[name=csrf]`."""
    tag = str(field.steps[0].key).partition("[")[0]
    return tag if tag in _TAGS_WITH_OWN_GROUP else _OTHER_TAGS


def _label(field: Field, outer_steps: int) -> str:
    """Return what to call a field, from the steps that lead to it from the field around it."""
    words = []
    for step in field.steps[outer_steps:]:
        if step.kind == ENCODED:
            words.append("decoded")
        elif isinstance(step.key, tuple):
            words.append(dotted(step.key))
        elif isinstance(step.key, int):
            words.append(f"{step.kind} {step.key}")
        else:
            words.append(step.key or step.kind)
    return " ".join(words)
