"""Matches quoted strings, and turns matched bytes into the value that they stand for."""

from capsift.redaction.lazy_regexes import regex

QUOTED = rb""""(?:[^"\\\n]|\\.){0,4096}+"|'(?:[^'\\\n]|\\.|''){0,4096}+'|`[^`\n{]{0,4096}+`"""
"""A string on one line. A template literal counts only without substitutions."""
_ESCAPED_CHARACTER = regex(r"""\\([\\/"'$`])""")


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
