"""Reads an assigned value that stands in quotes, and tells it from the code between two strings."""

import re

from capsift.redaction.generated_passwords import is_generated_password
from capsift.redaction.lazy_regexes import regex

from .quoting import QUOTED, as_text, without_quotes

# Quotes are counted only this far back. In a longer line, as in a minified script, one odd quote would spoil the count.
_LONGEST_COUNTED_LINE = 200

# A string, perhaps with a prefix as in `b"…"`, or as the first item of a list. `joined` is a `+` after it.
_STRING = regex(rb"(?:[bruNE@]|\[\s*)?(?P<string>" + QUOTED + rb")(?P<joined>\s?\+)?")
_TRIPLE_QUOTED = regex(rb"(?P<quotes>\"{3}|'{3})(?P<value>.{1,4096}?)(?P=quotes)", re.DOTALL)
# A string that the end of the text cuts off.
_CUT_STRING = regex(rb"""["'](?P<value>[^"'\n]{1,4096}+)\s*\Z""")
# What code has right after a string, and right before one.
_AFTER_STRING = tuple("+,);.")
_BEFORE_STRING = tuple("+,(:=[?|&{};<>). \t")
_AFTER_VALUE = (b",", b";", b"}", b")")
_PADDED_BASE64 = regex(r"[\w+/.-]*\w=+")


def string_at(data: bytes, start: int) -> str | None:
    """Return the content of the quoted string that starts here, or None if none does.

    The result is empty where the quotes do not enclose a whole value: they hold only its start, as in
    `token = "ab" + c`, or the code between two strings, as in `"token=" + t + "&"`.
    """
    long_string = _TRIPLE_QUOTED.match(data, start)
    if long_string:
        return as_text(long_string["value"]).strip()
    string = _STRING.match(data, start)
    if string:
        quoted = without_quotes(string["string"])
        if string["joined"] or _is_code_between_strings(quoted, data, string):
            return ""
        return quoted
    cut_string = _CUT_STRING.match(data, start)
    return as_text(cut_string["value"]) if cut_string else None


def _is_code_between_strings(quoted: str, data: bytes, string: re.Match[bytes]) -> bool:
    """True if `quoted`, the content of the match, reads as code, and nothing around it shows that it is a string."""
    if not _reads_as_code(quoted) or _surely_opens_string(data, string.start("string")):
        return False
    ends_a_value = data.startswith(_AFTER_VALUE, string.end())
    return not (ends_a_value and is_generated_password(quoted))


def _reads_as_code(quoted: str) -> bool:
    """True if the text starts and ends as the code between two strings does, such as ` + t + `."""
    if _PADDED_BASE64.fullmatch(quoted):
        return False
    return quoted.lstrip().startswith(_AFTER_STRING) and quoted.endswith(_BEFORE_STRING)


def _surely_opens_string(data: bytes, quote_position: int) -> bool:
    """True if the quote's line is short, and all earlier quotes of its kind on that line are in pairs."""
    counted = data[max(quote_position - _LONGEST_COUNTED_LINE, 0) : quote_position]
    _, line_break, line = counted.rpartition(b"\n")
    has_line_start = bool(line_break) or quote_position <= _LONGEST_COUNTED_LINE
    quote = data[quote_position : quote_position + 1]
    return has_line_start and line.count(quote) % 2 == 0
