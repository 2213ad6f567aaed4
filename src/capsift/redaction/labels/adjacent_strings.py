"""Reads a name and a value in adjacent strings, as in `setItem("token", "abc")`."""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import is_plain_password

from .label import COMMON_NAME, QUOTE, QUOTED, SPACE, Label, Standing, Text, as_text, sign_starts, without_quotes

# For the fast scan: a name that ends a string, and the start of the next: `token", "` or `password", value`.
SIGNS = (rf"{COMMON_NAME}{QUOTE}{SPACE}*,{SPACE}*(?:{QUOTE}|(?i:value))",)

_MAX_NAME = 64
_REST_OF_NAME = regex(rb"""[^"']{1,64}+""")
# What comes before the end of the name, and after it, in a call: `setItem("token` and `", "abc"`.
_CALL_AND_NAME = regex(rb"""(?P<function>\w*+)\(\s*["'](?P<name>[\w.-]++)\Z""")
_NEXT_ARGUMENT = regex(rb"""["']\s*,\s*(?P<value>""" + QUOTED + rb")")
# The same in a cut or broken document: `"password` and `", "value": "abc"`.
_QUOTE_AND_NAME = regex(rb"""["'](?P<name>[\w./ -]++)\Z""")
_VALUE_MEMBER = regex(rb"""["']\s*,\s*["']?(?i:value)["']?\s*:\s*(?P<value>""" + QUOTED + rb")")
_SETTERS = (b"set", b"put", b"define", b"add", b"append")


def read(text: Text) -> Iterator[Label]:
    """Yield the labels. A sign starts somewhere in the name, so the text is read both ways from the name's end."""
    for start in sign_starts(SIGNS, text.data):
        rest_of_name = _REST_OF_NAME.match(text.data, start)
        if rest_of_name:
            name_end = rest_of_name.end()
            text_up_to_name_end = text.data[max(name_end - _MAX_NAME, 0) : name_end]
            yield from _label_in_call(text_up_to_name_end, text.data, name_end)
            yield from _label_in_members(text_up_to_name_end, text.data, name_end)


def _label_in_call(text_up_to_name_end: bytes, data: bytes, name_end: int) -> Iterator[Label]:
    """Yield the label in a call such as `setItem("token", "abc")`."""
    argument = _NEXT_ARGUMENT.match(data, name_end)
    if argument is None:
        return
    call = _CALL_AND_NAME.search(text_up_to_name_end)
    if call:
        name = as_text(call["name"])
        sets_password = call["function"].lower().startswith(_SETTERS) and is_plain_password(name)
        standing = Standing.LITERAL if sets_password else Standing.MENTION
        yield Label(name, without_quotes(argument["value"]), standing)


def _label_in_members(text_up_to_name_end: bytes, data: bytes, name_end: int) -> Iterator[Label]:
    """Yield the label in `"name": "password", "value": "abc"`."""
    value_member = _VALUE_MEMBER.match(data, name_end)
    if value_member is None:
        return
    name_member = _QUOTE_AND_NAME.search(text_up_to_name_end)
    if name_member:
        yield Label(as_text(name_member["name"]), without_quotes(value_member["value"]), Standing.LITERAL)
