"""Changes the values inside parsed content, for a format that must then be written anew."""

from typing import Any, Protocol

from .decoder_input import Content
from .json_content import member_name
from .json_numbers import is_number

_MAX_DIGITS = 18
"""Any number with this many digits fits a 64-bit integer."""
NAME_FOR_KEYS = "name"
"""The field name with which a key goes to a rewriter. It marks the key as ordinary data, so that a key such as `admin`
stays even if that word is also a password.
"""


class Rewriter(Protocol):
    """Gives the new form of each value. `name` is that of the field which holds it."""

    def text(self, value: str, name: str) -> str: ...

    def content(self, content: Content, name: str) -> bytes: ...


def rewritten_value(value: Any, rewriter: Rewriter, name: str = "") -> Any:
    """Return a copy of a JSON value in which each key, string and number has been through the rewriter."""
    if isinstance(value, str):
        return rewriter.text(value, name)
    if isinstance(value, list):
        return [rewritten_value(item, rewriter, name) for item in value]
    if isinstance(value, dict):
        members = {}
        for key, item in value.items():
            members[rewriter.text(key, NAME_FOR_KEYS)] = rewritten_value(item, rewriter, member_name(value, key))
        return members
    if is_number(value):
        return rewritten_number(value, rewriter, name)
    return value


def rewritten_number(number: Any, rewriter: Rewriter, name: str) -> Any:
    """Return the number if the rewriter leaves it alone, or else its replacement.

    The replacement is returned as an integer if it is only digits, without a leading zero and at most `_MAX_DIGITS`
    long. Any other replacement is returned as text.
    """
    text = rewriter.text(str(number), name)
    if text == str(number):
        return number
    if text.isdecimal() and len(text) <= _MAX_DIGITS and not text.startswith("0"):
        return int(text)
    return text
