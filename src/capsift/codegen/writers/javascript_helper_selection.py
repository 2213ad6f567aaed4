"""Reads the helpers that are written in JavaScript, and picks those that a script uses."""

import re
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Literal

Platform = Literal["k6", "postman"]

# An empty line before one that is not indented.
_BETWEEN_DEFINITIONS = re.compile(r"\n\n(?=\S)")
# The name in `function send(`, `let cookieJar` or `import { check }`.
_DEFINED_NAME = re.compile(r"^(?:function|class|let|import)(?: \{)? (\w+)", re.MULTILINE)
_COMMENT = re.compile(r"(?:^| )// .*", re.MULTILINE)
# A name that is called, passed on or asked for a member. Neither a member nor a word in a message is one.
_USED_NAME = re.compile(
    r"(?<!\w)"
    r"(?<![^.]\.)"  # not after the dot of `object.member`, but after that of `...spread`
    r"([A-Za-z]\w*)"
    r"(?=[(),;]|\.\w|\[\w| = )"  # followed by code, and not by another word
)


@cache
def helpers_of(platform: Platform) -> dict[str, str]:
    """Return the source of each helper and import, by the name that it defines."""
    definitions = {}
    for file_name in (f"{platform}.js", "client.js", "values.js"):
        source = resources.files("capsift.codegen.helpers").joinpath(file_name).read_text(encoding="utf-8")
        for block in _BETWEEN_DEFINITIONS.split(source.strip()):
            defined = _DEFINED_NAME.search(block)
            if defined:
                definitions[defined[1]] = block
    return definitions


def names_in(code: str) -> set[str]:
    """Return the names that a piece of capsift's own JavaScript refers to."""
    return set(_USED_NAME.findall(_COMMENT.sub("", code)))


def helpers_for(names: Iterable[str], platform: Platform) -> list[str]:
    """Return the source of these helpers, and of all that they use."""
    definitions = helpers_of(platform)
    used = set()
    pending = set(names) & definitions.keys()
    while pending:
        name = pending.pop()
        used.add(name)
        pending |= (_free_names(definitions[name]) & definitions.keys()) - used
    return [source for name, source in definitions.items() if name in used]


def _free_names(definition: str) -> set[str]:
    """Return the names that a definition uses, without its own parameters."""
    signature = re.search(r"^function \w+\((.*)\) \{$", definition, re.MULTILINE)
    parameters = re.findall(r"\w+", signature[1]) if signature else []
    return names_in(definition) - set(parameters)
