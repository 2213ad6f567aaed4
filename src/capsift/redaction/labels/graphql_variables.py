"""Names GraphQL variables after their argument: in `login(password: $p)`, the variable `p` is a password."""

from collections.abc import Iterator

from capsift.content.field import Field, JsonPath
from capsift.redaction.json_paths import json_path_of
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import suspicion_of

from .label import Label, Standing

# `password: $p`
_BINDING = regex(r"(?<![\w$])(?P<argument>\w++)\s*+:\s*+\$(?P<variable>\w++)")
# `$p: String = "abc"`
_DEFAULT = regex(r'\$(?P<variable>\w++)\s*+:\s*+[\w!\[\]]++\s*+=\s*+"(?P<value>[^"\\]*+)"')
VARIABLES = "variables"


def read_fields(fields: list[Field]) -> Iterator[tuple[str, Field]]:
    """Yield each variable that is bound to a secret's name, with that name."""
    # A batch holds several operations, so a variable is known by its operation's path and its own name.
    arguments: dict[tuple[JsonPath, str], str] = {}
    for field in fields:
        if field.name in ("query", "mutation") and "$" in field.value:
            operation_path = json_path_of(field)[:-1]
            for variable, argument in _bindings(field.value).items():
                arguments[operation_path, variable] = argument
    if not arguments:
        return
    for field in fields:
        operation = _operation_of_variable(field)
        if operation is not None and (operation, field.name) in arguments:
            yield arguments[operation, field.name], field


def _operation_of_variable(field: Field) -> JsonPath | None:
    """Return the path of the operation whose variable the field is, or None if the field is no variable."""
    path = json_path_of(field)
    if VARIABLES in path:
        return path[: path.index(VARIABLES)]
    # In a URL's query or a form there is one operation, and its `variables` parameter is a document of its own.
    if any(step.key == VARIABLES for step in field.steps):
        return ()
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
        yield Label(name, default["value"], Standing.SETTING)


def _bindings(query: str) -> dict[str, str]:
    """Return the argument that each variable is bound to, where that has a secret's name."""
    matches = _BINDING.finditer(query)
    return {match["variable"]: match["argument"] for match in matches if suspicion_of(match["argument"])}
