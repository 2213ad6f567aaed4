"""Keeps characters that drive a terminal, reorder text or cannot be seen out of a script's text."""

import re
import unicodedata

from capsift.wording import visible

_CONTROL_OR_FORMAT = ("Cc", "Cf")
"""Unicode's general categories."""
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


def needs_escape(character: str) -> bool:
    """Return whether a script must not hold the character as it is. A line feed may stay."""
    if character == "\n":
        return False
    return unicodedata.category(character) in _CONTROL_OR_FORMAT or visible(character) != character


def with_python_escapes(text: str) -> str:
    """Escape what `repr` takes for printable and is not, such as variation selectors and Hangul's fillers."""
    return _NOT_ASCII.sub(_python_character, text)


def _python_character(match: re.Match[str]) -> str:
    if needs_escape(match[0]):
        return ascii(match[0]).strip("'")
    return match[0]
