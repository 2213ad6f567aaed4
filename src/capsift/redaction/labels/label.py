"""A value with the name that stands beside it, and what the readers of labels share.

A *sign* is a rough pattern for a fast scan. A reader tries its exact patterns only where one of its signs matches.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from capsift.redaction.lazy_regexes import bytes_pattern, regex
from capsift.redaction.secret_name_patterns import TELLING_PATTERN

# Building blocks for signs. The scan sees a text before its escapes are undone, so they match escaped forms too.
QUOTE = r"""(?:\\*["'`]|&quot;|&#0?3[49];|&#x2[27];|&apos;)"""
SPACE = r"(?:\s|\\+[nrt]|&nbsp;|\xc2\xa0)"

# Visible ASCII other than `"` and `&`, and the same without a to z.
_VISIBLE = "[!#-%'-~]"
_NO_SMALL_LETTER = "[!#-%'-`{-~]"
# Eight characters that are not all small letters: 0 to 7 small letters, one other character, and any for the rest.
# `OPAQUE` adds two more starts: 8 to 11 small letters and then another character, and twelve small letters.
_OPAQUE_STARTS = [f"[a-z]{{{letters}}}{_NO_SMALL_LETTER}{_VISIBLE}{{{7 - letters}}}" for letters in range(8)]
OPAQUE = f"(?:{'|'.join(_OPAQUE_STARTS)}|[a-z]{{8,11}}{_NO_SMALL_LETTER}|[a-z]{{12}})"
"""Matches the start of a value that looks machine-made, as `value_shapes.is_opaque` judges it.

It misses such a value if that is only small letters, and fewer than twelve.
"""
COMMON_NAME = r"(?i:pass(?:w(?:or)?[dt]|phrase|code)[\w-]*|pwd|secret|token|api.?key|authorization)"
"""Matches the end of the commonest names of secrets.

A sign that starts before the name uses this, because a pattern of all names would make its scan slow.
"""

QUOTED = rb""""(?:[^"\\\n]|\\.){0,4096}+"|'(?:[^'\\\n]|\\.|''){0,4096}+'|`[^`\n{]{0,4096}+`"""
"""A string on one line. A template literal counts only without substitutions."""
_ESCAPED_CHARACTER = regex(r"""\\([\\/"'$`])""")


class Standing(Enum):
    """How surely what stands beside a name is its value."""

    CREDENTIAL = auto()
    """The syntax allows nothing else there, as in a URL's login or in SQL's `IDENTIFIED BY`."""
    SETTING = auto()
    """It is written as a value, as in a configuration file. It could still be a caption or a message."""
    LITERAL = auto()
    """It is a string in a program, where names such as `token` have other meanings too."""
    MENTION = auto()
    """It only follows the name, as the next word of a sentence does."""


class Label(NamedTuple):
    """A value and the name that stands beside it."""

    name: str
    value: str
    standing: Standing


class Text(NamedTuple):
    """A text to be read for labels."""

    data: bytes
    """UTF-8, perhaps amid binary data."""
    is_script: bool = False


def after_telling_name(pattern: str) -> str:
    """Return a pattern for a name that clearly announces a secret, such as `password`, followed by `pattern`."""
    return f"(?i:{TELLING_PATTERN})(?:{pattern})"


@cache
def _compiled(signs: tuple[str, ...]) -> Any:
    return bytes_pattern("|".join(signs))


def sign_starts(signs: tuple[str, ...], data: bytes) -> Iterator[int]:
    """Yield where each sign starts. The pattern is compiled at its first use."""
    for sign in _compiled(signs).finditer(data):
        yield sign.start()


def matches_at_signs(signs: tuple[str, ...], pattern: re.Pattern[bytes], data: bytes) -> Iterator[re.Match[bytes]]:
    """Yield the matches of the exact pattern, which is tried only where one of the signs starts."""
    for start in sign_starts(signs, data):
        match = pattern.match(data, start)
        if match:
            yield match


def as_text(data: bytes) -> str:
    return data.decode(errors="replace")


def without_quotes(word: bytes) -> str:
    """Return the value of a string as shells, SQL and scripts write it. A word without quotes is its own value."""
    text = as_text(word)
    if not text.startswith(('"', "'", "`")) or not text.endswith(text[0]):
        return text
    inner = text[1:-1]
    if text.startswith("'"):
        inner = inner.replace("''", "'")
    return _ESCAPED_CHARACTER.sub(r"\1", inner)
