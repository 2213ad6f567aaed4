"""Reads a name and a value in adjacent strings, as in `setItem("token", "abc")`."""

from collections.abc import Iterator

from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import is_plain_password

from .label import COMMON_NAME, QUOTE, QUOTED, SPACE, Label, Standing, Text, as_text, sign_starts, without_quotes

# For the fast scan: a name that ends a string, and the start of the next: `token", "` or `password", value`.
SIGNS = (rf"{COMMON_NAME}{QUOTE}{SPACE}*,{SPACE}*(?:{QUOTE}|(?i:value))",)

_MAX_NAME = 64
# From within the name to the end of the next argument: `token", "abc"`.
_NEXT_STRING = regex(rb"""[^"']{1,64}+(?P<separator>["']\s*,\s*)(?P<string>""" + QUOTED + rb")")
# From the function to the end of the name: `setItem("token`.
_FIRST_ARGUMENT = regex(rb"""(?P<function>\w*+)\(\s*["'](?P<name>[\w.-]++)\Z""")
_SETTERS = (b"set", b"put", b"define", b"add", b"append")
# In a cut or broken document: "name": "password", "value": "…"
_VALUE_MEMBER = regex(
    rb"""[^"']{1,64}+(?P<separator>["']\s*,\s*)["']?(?i:value)["']?\s*:\s*(?P<string>""" + QUOTED + rb")"
)
# The string that is still open at the end of a text: `"password`.
_LAST_STRING = regex(rb"""["'](?P<name>[\w./ -]++)\Z""")


def read(text: Text) -> Iterator[Label]:
    for start in sign_starts(SIGNS, text.data):
        yield from _second_argument(text.data, start)
        yield from _value_member(text.data, start)


def _second_argument(data: bytes, start: int) -> Iterator[Label]:
    """Yield the label in a call such as `setItem("token", "abc")`. `start` lies in the first string."""
    second = _NEXT_STRING.match(data, start)
    if second is None:
        return
    name_end = second.start("separator")
    first = _FIRST_ARGUMENT.search(data, max(name_end - _MAX_NAME, 0), name_end)
    if first:
        name = as_text(first["name"])
        sets_password = first["function"].startswith(_SETTERS) and is_plain_password(name)
        standing = Standing.LITERAL if sets_password else Standing.MENTION
        yield Label(name, without_quotes(second["string"]), standing)


def _value_member(data: bytes, start: int) -> Iterator[Label]:
    """Yield the label in `"name": "password", "value": "abc"`. `start` lies in the string `"password"`."""
    member = _VALUE_MEMBER.match(data, start)
    if member is None:
        return
    name_end = member.start("separator")
    naming_string = _LAST_STRING.search(data, max(name_end - _MAX_NAME, 0), name_end)
    if naming_string:
        yield Label(as_text(naming_string["name"]), without_quotes(member["string"]), Standing.LITERAL)
