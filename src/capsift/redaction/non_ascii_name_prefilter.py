"""A second, small scan, for spellings of names outside ASCII that `prefilter.MAY_HOLD_SECRET` does not match.

A sign is a match which shows that a text is worth parsing for secrets. The signs here are kept out of
`MAY_HOLD_SECRET`, because that pattern nearly fills the memory that RE2 is given, and a pattern that needs more memory
is many times slower.
"""

from functools import cache
from typing import Any

from .labels import csv_columns
from .lazy_regexes import compile_bytes_pattern
from .name_spellings import names_of, pattern_of_character_references

_KINDS_OF_NAME = ("password_stems", "password_words", "doubtful_passwords", "codes", "keys", "phrases", "numbers")


def has_foreign_sign(data: bytes) -> bool:
    """True if the data may have a secret's name outside ASCII.

    The name may head a CSV column, such as `密码`, or be written with XML's character references: `contrase&#241;a`.
    """
    # A search for one byte is much faster than for two, and rules out most bodies.
    has_json_escapes = b"\\" in data and b"\\u" in data
    if (has_json_escapes or not data.isascii()) and _column().search(data):
        return True
    has_references = b"&" in data and b"&#" in data
    return has_references and bool(_name_in_references().search(data))


@cache
def _column() -> Any:
    return compile_bytes_pattern(csv_columns.foreign_sign())


@cache
def _name_in_references() -> Any:
    names = []
    for kind in _KINDS_OF_NAME:
        names += [name for name in names_of(kind) if not name.isascii()]
    return compile_bytes_pattern(pattern_of_character_references(names))
