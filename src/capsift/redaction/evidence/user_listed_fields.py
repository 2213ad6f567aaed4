"""Finds the values of the fields that the user lists in the setting `sensitive_fields`."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus

from capsift.content.decoders import decode
from capsift.content.field import Field
from capsift.content.form_syntax import unquote
from capsift.content.walk import Node, descend
from capsift.redaction.json_paths import json_path_of, keys_in
from capsift.redaction.lazy_regexes import bytes_pattern, regex
from capsift.redaction.secret import Secret

# What follows a name in free text: perhaps a quote or a bracket, then `=` or `:`, and a value that may be in quotes.
_ASSIGNED_VALUE = (
    r"""\\?["']?\]?[ \t]{0,8}[:=][ \t]{0,8}"""
    r"""(?:\\?"(?P<double_quoted>[^"\\\n]++)|'(?P<single_quoted>[^'\n]++)|(?P<bare>[^\s"'&;,<>(){}\[\]]++))"""
)
# What divides the parts of a name such as `user[pin]` or `ctl00$pin`.
_SEPARATOR = regex(r"[\[\].$:]")
_KEYWORDS = frozenset({"true", "false", "null"})


class SensitiveFields:
    """Finds the values under the given names.

    A name matches in any case, and also as a part of a name such as `user[NAME]`. All that is nested under it is
    secret.
    """

    def __init__(self, names: Iterable[str]) -> None:
        given = [name.strip() for name in names if name.strip()]
        self._names = {name.casefold() for name in given}
        self.scan_pattern = _scan_pattern_for(given)
        self._scan_regex = bytes_pattern(self.scan_pattern)
        any_name = "|".join(map(re.escape, given))
        self._assignment = regex(rf"(?<![\w-])(?P<name>{any_name}){_ASSIGNED_VALUE}", re.IGNORECASE)
        """Matches `name=value` or `name: value` in decoded text."""

    def may_be_in(self, text: str) -> bool:
        return bool(self._scan_regex.search(text.encode()))

    def secrets_among(self, fields: Iterable[Field]) -> Iterator[Secret]:
        for node in descend(fields):
            field = node.field
            if field.value and field.value not in _KEYWORDS and self._is_under_listed_name(node):
                yield Secret(field.value, field.name)
            elif node.is_leaf or field.content:
                yield from self._assigned_in(node)

    def _is_under_listed_name(self, node: Node) -> bool:
        """Return whether the field, or a key or an element around it, has one of the names."""
        field = node.field
        if field.kind in ("scheme", "quoted"):  # the `abc` of `Bearer abc` or `"abc"` has no name of its own
            return any(self._is_listed(outer.name) for outer in node.around)
        if self._is_listed(field.name):
            return True
        if field.kind == "xml":
            outer_names = str(field.steps[-1].key).split("/")  # the key is a path of elements, such as `user/pin`
        else:
            outer_names = keys_in(json_path_of(field))
        return any(map(self._is_listed, outer_names))

    def _is_listed(self, name: str) -> bool:
        name = name.casefold()
        return name in self._names or not self._names.isdisjoint(_SEPARATOR.split(name))

    def _assigned_in(self, node: Node) -> Iterator[Secret]:
        """Yield the values in text that no decoder gives as fields, such as a line of a log."""
        field = node.field
        text = field.value
        if field.content and field.content.is_text and decode(field.content).kind == "text":
            text = field.content.text
        for match in self._assignment.finditer(text):
            value = match["double_quoted"] or match["single_quoted"] or match["bare"]
            if value not in _KEYWORDS:
                yield Secret(unquote(value), match["name"])


def _scan_pattern_for(names: list[str]) -> str:
    """Return a pattern for the fast scan that matches any of the names. That scan reads bytes, so they are in hex."""
    alternatives = "|".join(map(_as_hex_escapes, _spellings(names)))
    return f"(?i:{alternatives})"


def _spellings(names: list[str]) -> list[str]:
    """Return the forms that the names take in a URL or a body. The scan ignores case only for ASCII letters."""
    spellings: set[str] = set()
    for name in names:
        for cased in (name, name.lower(), name.upper(), name.capitalize()):
            spellings.update((cased, quote(cased), quote_plus(cased)))
    return sorted(spellings)


def _as_hex_escapes(text: str) -> str:
    return "".join(rf"\x{byte:02x}" for byte in text.encode())
