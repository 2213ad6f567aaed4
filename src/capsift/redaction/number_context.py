"""Looks at what stands around a number in a text: whether it is whole, and the words that may say what it is."""

import re

from .preceding_label import MAX_LABEL_DISTANCE

_CONTEXT_LENGTH = MAX_LABEL_DISTANCE // 2


def standing_alone(pattern: str) -> str:
    """Return a pattern that matches `pattern` only where it is not part of a word, a fraction or a longer number."""
    return rf"(?<![A-Za-z0-9_])(?<![A-Za-z0-9][.-])(?:{pattern})(?![A-Za-z0-9_]|[.-][0-9])"


def context_before(match: re.Match[str], field_name: str) -> str:
    """Return the field's name and the text just before the match, where a word may say what the number is."""
    start = max(match.start() - _CONTEXT_LENGTH, 0)
    return f"{field_name} {match.string[start : match.start()]}"
