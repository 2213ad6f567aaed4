"""A caller's search, as a pattern over bytes."""

import re
from typing import Any, Literal

import re2

from capsift.errors import InvalidParameter
from capsift.redaction.patterns import bytes_pattern

Mode = Literal["string", "hex", "regex"]


def pattern(search: str, mode: Mode) -> Any:
    """None for no search. RE2 runs in linear time; a string ignores the case of ASCII letters."""
    if not search:
        return None
    if mode == "regex":
        try:
            return bytes_pattern(search)
        except re2.error:
            raise InvalidParameter(
                "The regex is not valid. Use RE2 syntax, which has no look-around or back-references."
            ) from None
    if mode == "string":
        return bytes_pattern("(?i)" + "".join(_literal(byte) for byte in search.encode()))
    digits = re.sub(r"0x|\\x|[\s:,-]", "", search)
    if not re.fullmatch(r"(?:[0-9a-fA-F]{2})+", digits):
        raise InvalidParameter("A hex search is pairs of digits, such as 89504e47 or 89:50:4e:47.")
    return bytes_pattern("".join(f"\\x{byte:02x}" for byte in bytes.fromhex(digits)))


def _literal(byte: int) -> str:
    return f"\\x{byte:02x}" if byte < 0x80 else f"(?-i:\\x{byte:02x})"
