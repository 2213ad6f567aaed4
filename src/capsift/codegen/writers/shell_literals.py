"""Writes text and bytes as literals for a POSIX shell. `shell_quoting` takes the secrets out first."""

import shlex
from itertools import groupby

from capsift.codegen.unprintable_escapes import needs_escape

_PRINTF_ESCAPES = {
    ord("\t"): r"\t",
    ord("\n"): r"\n",
    ord("\r"): r"\r",
    ord("%"): "%%",
    ord("\\"): r"\\",
    ord("'"): r"\047",
}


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
