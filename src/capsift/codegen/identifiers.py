"""Turns captured names into identifiers for a script."""

import re

_LONGEST_NAME = 40
# A lower-case or capitalised word, or an acronym, with any digits after it.
_WORD = re.compile(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*")


def snake_case(name: str) -> str:
    """Return a field's name as an identifier, without the `X` of `X-Api-Key`. It may be empty."""
    words = [word.lower() for word in _WORD.findall(name)]
    return "_".join(word for word in words if word != "x")[:_LONGEST_NAME]
