"""Finds the quoted values that a script assigns to a name."""

import re
from collections.abc import Iterator

from capsift.codecs.encodings.json_escapes import JsonEscapes

from .field import Field, located

_ASSIGNMENT = re.compile(
    r"""(?<![\w$-]) ([A-Za-z_$][\w$-]{0,60}+)   # the name
        ["']? \]? \s{0,8} [:=] \s{0,8}          # which may be in quotes or brackets
        (?: "((?:[^"\\\n]|\\.){1,4096}+)"
          | '((?:[^'\\\n]|\\.){1,4096}+)'
          | `([^`\n{]{1,4096}+)`                # a template literal without substitutions
        )""",
    re.VERBOSE,
)
_OPERATOR_AND_QUOTE = re.compile(r"""[:=]\s{0,8}+["'`]""")
# What `_ASSIGNMENT` matches before its operator, read from right to left.
_REVERSED_LEFT_SIDE = re.compile(r"""\s{0,8}+\]?+["']?+[\w$-]++""")
_LONGEST_LEFT_SIDE = 71  # a name of 61 characters, a quote, a bracket and 8 spaces
# `\u00e9`, `\xe9`, or a backslash before a slash, a backslash or a quote.
_ESCAPE = re.compile(r"""\\(?:u(?P<unit>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|(?P<character>[/\\"']))""")
_SURROGATES = range(0xD800, 0xE000)


def assignments(text: str) -> Iterator[Field]:
    """Yield a field for each of `apiKey: '…'`, `token = "…"` and the like."""
    for match in _matches(text):
        name, in_double_quotes, in_single_quotes, in_backticks = match.groups()
        value = in_double_quotes or in_single_quotes or in_backticks
        yield located("assigned", name, _ESCAPE.sub(_unescape, value), JsonEscapes.name)


def _matches(text: str) -> Iterator[re.Match[str]]:
    """Yield what `_ASSIGNMENT.finditer` would, but start from each operator, which is much faster to find."""
    end_of_last_match = 0
    for operator in _OPERATOR_AND_QUOTE.finditer(text):
        # A regex cannot match backwards, so the name is sought in the reversed text before the operator.
        earliest_start = max(end_of_last_match, operator.start() - _LONGEST_LEFT_SIDE)
        preceding = text[earliest_start : operator.start()]
        left_side = _REVERSED_LEFT_SIDE.match(preceding[::-1])
        if left_side is None:
            continue
        name_start = operator.start() - len(left_side[0])
        match = _ASSIGNMENT.match(text, name_start)
        if match:
            yield match
            end_of_last_match = match.end()


def _unescape(escape: re.Match[str]) -> str:
    if escape["character"]:
        return escape["character"]
    code = int(escape["unit"] or escape["byte"], 16)
    if code in _SURROGATES:  # half a pair is not valid text
        return escape[0]
    return chr(code)
