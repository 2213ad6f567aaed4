"""Reads a name and a value in adjacent strings, as in `setItem("token", "abc")`."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import is_plain_password

from .label import Label, Standing, Text
from .quoting import QUOTED, as_text, without_quotes
from .scan_patterns import COMMON_NAME, QUOTE, SPACE, sign_starts

# For the fast scan: a name that ends a string, and the start of the next: `token", "` or `password", value`.
SIGNS = (rf"{COMMON_NAME}{QUOTE}{SPACE}*,{SPACE}*(?:{QUOTE}|(?i:value))",)

_MAX_NAME = 64
# `"token"`
_QUOTED_NAME = regex(rb"""["'](?P<name>[\w./ -]++)["']""")
# `setItem(`
_CALL_AT_END = regex(rb"(?P<function>\w*+)\(\s*\Z")
# `, "abc"`
_NEXT_ARGUMENT = regex(rb"\s*,\s*(?P<value>" + QUOTED + rb")")
# `, "value": "abc"`
_VALUE_MEMBER = regex(rb"""\s*,\s*["']?(?i:value)["']?\s*:\s*(?P<value>""" + QUOTED + rb")")
_SETTERS = (b"set", b"put", b"define", b"add", b"append")


class _QuotedName(NamedTuple):
    """A name, and where its string lies in the data, quotes included."""

    text: str
    start: int
    end: int


def read(text: Text) -> Iterator[Label]:
    for sign_start in sign_starts(SIGNS, text.data):
        name = _name_around(text.data, sign_start)
        if name:
            yield from _label_in_call(text.data, name)
            yield from _label_in_members(text.data, name)


def _name_around(data: bytes, position: int) -> _QuotedName | None:
    """Return the quoted name that holds this position, as `"accessToken"` holds the start of its `Token`."""
    window_start = max(position - _MAX_NAME, 0)
    opening_quote = max(data.rfind(b'"', window_start, position), data.rfind(b"'", window_start, position))
    match = _QUOTED_NAME.match(data, opening_quote) if opening_quote >= 0 else None
    if match is None or match.end() <= position:
        return None
    return _QuotedName(as_text(match["name"]), match.start(), match.end())


def _label_in_call(data: bytes, name: _QuotedName) -> Iterator[Label]:
    """Yield the label in a call such as `setItem("token", "abc")`."""
    argument = _NEXT_ARGUMENT.match(data, name.end)
    if argument is None:
        return
    text_before_name = data[max(name.start - _MAX_NAME, 0) : name.start]
    call = _CALL_AT_END.search(text_before_name)
    is_identifier = " " not in name.text and "/" not in name.text  # a call may as well be given a sentence or a path
    if call and is_identifier:
        sets_password = call["function"].lower().startswith(_SETTERS) and is_plain_password(name.text)
        standing = Standing.LITERAL if sets_password else Standing.MENTION
        yield Label(name.text, without_quotes(argument["value"]), standing)


def _label_in_members(data: bytes, name: _QuotedName) -> Iterator[Label]:
    """Yield the label in `"name": "password", "value": "abc"`, which a cut or broken document may hold."""
    value_member = _VALUE_MEMBER.match(data, name.end)
    if value_member:
        yield Label(name.text, without_quotes(value_member["value"]), Standing.LITERAL)
