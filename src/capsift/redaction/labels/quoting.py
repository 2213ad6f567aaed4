"""Matches quoted strings, and turns matched bytes into the value that they stand for."""

from capsift.redaction.lazy_regexes import regex

# In each, a backslash escapes the next character. SQL also writes a single quote as two.
_DOUBLE_QUOTED = rb'"(?:[^"\\\n]|\\.){0,4096}+"'
_SINGLE_QUOTED = rb"'(?:[^'\\\n]|\\.|''){0,4096}+'"
# One with a substitution, such as `${user}`, is no fixed value.
_TEMPLATE_LITERAL = rb"`(?:(?!\$\{)[^`\\\n]|\\.){0,4096}+`"
QUOTED = b"|".join([_DOUBLE_QUOTED, _SINGLE_QUOTED, _TEMPLATE_LITERAL])
"""A string on one line."""
_ESCAPED_CHARACTER = regex(r"""\\([\\/"'])""")
_SHELL_ESCAPE = regex(r"\\([$`])")


def as_text(data: bytes) -> str:
    return data.decode(errors="replace")


def without_quotes(word: bytes) -> str:
    """Return the value of a string as shells, SQL and scripts write it. A word without quotes is its own value.

    An escaped `$` or backtick keeps its backslash. No codec knows those escapes, so masking must seek them as written.
    """
    text = as_text(word)
    if not text.startswith(('"', "'", "`")) or not text.endswith(text[0]):
        return text
    inner = text[1:-1]
    if text.startswith("'"):
        inner = inner.replace("''", "'")
    return _ESCAPED_CHARACTER.sub(r"\1", inner)


def without_shell_escapes(value: str) -> str:
    r"""Return `pa$s` for `pa\$s`, as a shell reads it in double quotes."""
    return _SHELL_ESCAPE.sub(r"\1", value)
