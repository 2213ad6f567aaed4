"""Keeps characters that drive a terminal, reorder text or cannot be seen out of a script's text."""

import re
import shlex
import unicodedata
from itertools import groupby

from capsift.wording import visible

_CONTROL_OR_FORMAT = ("Cc", "Cf")
"""Unicode's general categories."""
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_PRINTF_ESCAPES = {
    ord("\t"): r"\t",
    ord("\n"): r"\n",
    ord("\r"): r"\r",
    ord("%"): "%%",
    ord("\\"): r"\\",
    ord("'"): r"\047",
}


def needs_escape(character: str) -> bool:
    """Return whether a script must not hold the character as it is. A line feed may stay."""
    if character == "\n":
        return False
    return unicodedata.category(character) in _CONTROL_OR_FORMAT or visible(character) != character


def shell_word(text: str) -> str:
    """Quote the text. What needs an escape comes from printf, since not every `sh` knows `$'…'`."""
    word = ""
    for is_escaped, characters in groupby(text, needs_escape):
        run = "".join(characters)
        if is_escaped:
            word += f"\"$(printf '{printf_format(run.encode())}')\""
        else:
            word += shlex.quote(run)
    return word


def printf_format(data: bytes) -> str:
    """Return the format, to go in single quotes, for which printf writes these bytes."""
    escaped = "".join(map(_printf_byte, data))
    if escaped.startswith("-"):  # printf would take it for an option
        return r"\055" + escaped[1:]
    return escaped


def _printf_byte(byte: int) -> str:
    if byte in _PRINTF_ESCAPES:
        return _PRINTF_ESCAPES[byte]
    if ord(" ") <= byte <= ord("~"):
        return chr(byte)
    return f"\\{byte:03o}"


def with_python_escapes(text: str) -> str:
    """Escape what `repr` takes for printable and is not, such as variation selectors and Hangul's fillers."""
    return _NOT_ASCII.sub(_python_character, text)


def _python_character(match: re.Match[str]) -> str:
    if needs_escape(match[0]):
        return ascii(match[0]).strip("'")
    return match[0]
