"""Signs, the rough patterns of the fast scan: their building blocks, and the search for them.

A reader of labels tries its exact patterns only where one of its signs matches.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from capsift.redaction.lazy_regexes import bytes_pattern
from capsift.redaction.secret_name_patterns import TELLING_PATTERN

# The scan sees a text before its escapes are undone, so they match escaped forms too.
QUOTE = r"""(?:\\*["'`]|&quot;|&#0?3[49];|&#x2[27];|&apos;)"""
SPACE = r"(?:\s|\\+[nrt]|&nbsp;|\xc2\xa0)"

COMMON_NAME = r"(?i:pass(?:w(?:or)?[dt]|phrase|code)[\w-]*|pwd|secret|token|api.?key|authorization)"
"""Matches the end of the commonest names of secrets.

A sign that starts before the name uses this, because a pattern of all names would make its scan slow.
"""

# Visible ASCII other than `"` and `&`, and the same without a to z.
_VISIBLE = "[!#-%'-~]"
_NO_SMALL_LETTER = "[!#-%'-`{-~]"
_MIN_OPAQUE_LENGTH = 8
_WORD_LENGTH = 12


def _opaque_start() -> str:
    """Return a pattern for the start of a machine-made value. That is either of:

    - twelve small letters;
    - fewer small letters, one other character, and then any until there are at least eight in all, as in `abc4efgh`.

    The scan's engine has no look-ahead, so there is one alternative for each number of leading small letters.
    """
    alternatives = [_repeated("[a-z]", _WORD_LENGTH)]
    for letters in range(_WORD_LENGTH):
        start = _repeated("[a-z]", letters) + _NO_SMALL_LETTER
        padding = max(_MIN_OPAQUE_LENGTH - (letters + 1), 0)  # `abc4` needs four more characters, `abcdefghi4` none
        alternatives.append(start + _repeated(_VISIBLE, padding))
    return "(?:" + "|".join(alternatives) + ")"


def _repeated(pattern: str, count: int) -> str:
    return pattern + "{" + str(count) + "}"


OPAQUE = _opaque_start()
"""Matches the start of a value that looks machine-made, as `value_shapes.is_opaque` judges it.

It misses such a value if that is only small letters, and fewer than twelve.
"""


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
