"""Parses the `json_path` of a rewrite into steps, since the embedded proxy has no JSONPath library."""

import json
import re

from .input_validation import invalid
from .rules import JsonStep

_STEP = re.compile(
    r"""
      (?P<every> \.\* | \[\*\] )                        # .* or [*]
    | \. (?P<masked> <REDACTED\ [^<>]+> )               # .<REDACTED len=32 id=0f19e59b53b6>
    | \. (?P<name> [^.\[\]*?\s]+ )                      # .price
    | \[ (?P<index> -?[0-9]{1,9} ) \]                   # [0] or [-1]
    | \[ ' (?P<single_quoted> (?:[^'\\]|\\.)* ) ' \]    # ['a.b']
    | \[ (?P<double_quoted> " (?:[^"\\]|\\.)* " ) \]    # ["a.b"]
    """,
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(.)")
_SYNTAX = "takes names, indexes and *, as in $.items[0].price, $.items[*].price or $['a.b']; no filters, slices or .."


def parse_json_path(path: str, where: str) -> tuple[JsonStep, ...]:
    """Return the path's steps. The leading `$.` may be left out. Raises InvalidParameter."""
    path = path.strip()
    if not path:
        raise invalid(where, "is needed: the field to change, such as $.user.plan")
    path = _below_root(path)
    steps = []
    position = 0
    while position < len(path):
        match = _STEP.match(path, position)
        if not match:
            raise invalid(where, _SYNTAX)
        try:
            steps.append(_step(match))
        except ValueError:
            raise invalid(where, _SYNTAX) from None
        position = match.end()
    return tuple(steps)


def _below_root(path: str) -> str:
    """Return the path as nothing but steps: both `$.user.plan` and `user.plan` give `.user.plan`."""
    if path == "$" or path.startswith(("$.", "$[")):
        return path.removeprefix("$")
    if path.startswith((".", "[")):
        return path
    return f".{path}"


def _step(match: re.Match[str]) -> JsonStep:
    """Return the step that `_STEP` matched, with None for `*`. Raises ValueError for a bad escape in quotes."""
    if match["every"]:
        return None
    if match["index"]:
        return int(match["index"])
    if match["double_quoted"]:
        return str(json.loads(match["double_quoted"]))
    if match["masked"]:
        return match["masked"]
    if match["name"]:
        return match["name"]
    return _ESCAPE.sub(r"\1", match["single_quoted"])
