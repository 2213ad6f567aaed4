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
_LONGEST_LEFT_SIDE = 71
"""The most characters that `_ASSIGNMENT` matches before its operator."""
_ESCAPE = re.compile(r"""\\(?:u(?P<unit>[0-9a-fA-F]{4})|x(?P<byte>[0-9a-fA-F]{2})|(?P<character>[/\\"']))""")
_SURROGATES = range(0xD800, 0xE000)


def assignments(text: str) -> Iterator[Field]:
    """Yield a field for each of `apiKey: '…'`, `token = "…"` and the like."""
    for match in _matches(text):
        name, in_double_quotes, in_single_quotes, in_backticks = match.groups()
        value = in_double_quotes or in_single_quotes or in_backticks
        yield located("assigned", name, _ESCAPE.sub(_unescape, value), JsonEscapes.name)


def _matches(text: str) -> Iterator[re.Match[str]]:
    """Yield what `_ASSIGNMENT.finditer` would, but skip ahead to each operator, which is much faster to find."""
    position = 0
    while True:
        operator = _OPERATOR_AND_QUOTE.search(text, position)
        if operator is None:
            return
        match = _ASSIGNMENT.search(text, max(position, operator.start() - _LONGEST_LEFT_SIDE))
        if match is None:
            return
        yield match
        position = match.end()


def _unescape(escape: re.Match[str]) -> str:
    if escape["character"]:
        return escape["character"]
    code = int(escape["unit"] or escape["byte"], 16)
    if code in _SURROGATES:  # half a pair is not valid text
        return escape[0]
    return chr(code)
