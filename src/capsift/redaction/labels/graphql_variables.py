"""Names GraphQL variables after their argument: in `login(password: $p)`, the variable `p` is a password."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.field import Field, JsonPath
from capsift.content.text import to_bytes
from capsift.redaction.json_paths import json_path_of
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import suspicion_of

from .label import Label, Standing
from .quoting import without_quotes

# `password: $p`
_BINDING = regex(r"(?<![\w$])(?P<argument>\w++)\s*+:\s*+\$(?P<variable>\w++)")
# `$p: String = "abc"`
_DEFAULT = regex(r'\$(?P<variable>\w++)\s*+:\s*+[\w!\[\]]++\s*+=\s*+(?P<string>"(?:[^"\\]++|\\.)*+")')
VARIABLES = "variables"


class _Variable(NamedTuple):
    """A batch holds several operations, so a variable is known by its operation's path and its own name."""

    operation: JsonPath
    name: str


def read_fields(fields: list[Field]) -> Iterator[tuple[str, Field]]:
    """Yield the argument's name and the value's field for each variable that is passed as a secret argument."""
    arguments = _secret_arguments(fields)
    if not arguments:
        return
    for field in fields:
        variable = _as_variable(field)
        if variable and variable in arguments:
            yield arguments[variable], field


def _secret_arguments(fields: list[Field]) -> dict[_Variable, str]:
    """Map each variable to its argument, for the arguments with a secret's name in all queries among the fields."""
    arguments = {}
    for field in fields:
        if field.name in ("query", "mutation") and "$" in field.value:
            operation = json_path_of(field)[:-1]
            for name, argument in _bindings(field.value).items():
                arguments[_Variable(operation, name)] = argument
    return arguments


def _as_variable(field: Field) -> _Variable | None:
    """Return the variable whose value the field is, or None if it is not under `variables`."""
    path = json_path_of(field)
    if VARIABLES in path:
        return _Variable(operation=path[: path.index(VARIABLES)], name=field.name)
    # In a URL's query or a form there is one operation, and its `variables` parameter is a document of its own.
    if any(step.key == VARIABLES for step in field.steps):
        return _Variable(operation=(), name=field.name)
    return None


def read_defaults(field: Field) -> Iterator[Label]:
    """Yield the default values in `mutation($p: String = "…")`.

    Each is named after its variable's argument if that has a secret's name, and otherwise after the variable.
    """
    if field.name != "query" or "$" not in field.value:
        return
    bindings = _bindings(field.value)
    for default in _DEFAULT.finditer(field.value):
        name = bindings.get(default["variable"], default["variable"])
        yield Label(name, without_quotes(to_bytes(default["string"])), Standing.SETTING)


def _bindings(query: str) -> dict[str, str]:
    """Map variables to the arguments that have a secret's name. `password: $p` gives `{"p": "password"}`."""
    matches = _BINDING.finditer(query)
    return {match["variable"]: match["argument"] for match in matches if suspicion_of(match["argument"])}
