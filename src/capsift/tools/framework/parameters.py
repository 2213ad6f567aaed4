"""One argument of a tool: its schema for clients, and how a given value is checked and converted."""

import inspect
from contextlib import suppress
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

import msgspec

from capsift.content.json_content import parse_json
from capsift.content.text import well_formed
from capsift.errors import InvalidParameter
from capsift.registry import Registry

SwitchOrText = bool | str
"""An argument that is true, false, or a text that says more."""

_SHARED_HELP = {
    "capture": "Path, name or live",
    "reveal": "Unmask secrets",
    "proto_file": "For field names",
}
# Shown on the command line and in the docs, but not sent to MCP clients: a model needs less help with these names.
_HELP_FOR_PEOPLE = {
    "capture": "Path, open_capture name, or live",
    "index": "Request number, from 0",
    "proto_file": ".proto file, for field names",
    "proto_type": "Its message type",
    "proto_root": "Folder of its imports",
    "map_local": "{from:location,local_path}",
    "map_remote": "{from:location,to:location}",
    "rewrite_sets": "{name,locations,rules:[{kind,match_header,match_value,new_header,new_value}]}",
    "limit": "Most items to return",
    "offset": "Where to go on: next_offset of the last reply",
    "confirm": "Say that you mean it",
    "overwrite": "Replace an existing file",
    "host": "Part of the host name",
    "method": "HTTP method",
    "mime": "Part of the response's media type",
}
_MINIMUMS = {"limit": 1, "offset": 0}
_LARGEST_NUMBER = 1 << 53
"""JSON numbers are exact only up to here."""
_MAX_REASON_CHARS = 300


class Parameter(NamedTuple):
    name: str
    type: Any
    """The type without `| None`: a null argument counts as one that was not given."""
    default: Any
    own_help: str
    """The help from the tool's docstring, or an empty string."""

    @classmethod
    def declared(cls, declaration: inspect.Parameter, own_help: str) -> "Parameter":
        """Create it from a parameter in a tool's signature."""
        annotation = _with_choices(_without_none(declaration.annotation))
        return cls(declaration.name, annotation, declaration.default, own_help)

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def help(self) -> str:
        return self.own_help or _HELP_FOR_PEOPLE.get(self.name) or _SHARED_HELP.get(self.name, "")

    @property
    def is_list(self) -> bool:
        return get_origin(self.type) is list

    @property
    def is_mapping(self) -> bool:
        return get_origin(self.type) is dict

    @property
    def choices(self) -> list[str]:
        """The allowed values of a `Literal` parameter. Empty for any other."""
        if get_origin(self.type) is not Literal:
            return []
        return [str(choice) for choice in get_args(self.type)]

    def schema(self) -> dict[str, Any]:
        if self.is_mapping or self.type == SwitchOrText:
            # Some clients reject a union, or an object without named properties. So these are offered as text.
            schema: dict[str, Any] = {"type": "string"}
        else:
            full_schema = msgspec.json.schema(self.type)
            schema = _flattened(full_schema, full_schema.get("$defs", {}))
        if not self.required and self.default:
            schema["default"] = self.default
        description = self.own_help or _SHARED_HELP.get(self.name)
        if description:
            schema["description"] = description
        return schema

    def convert(self, value: Any) -> Any:
        """Return the value as the tool's function takes it. Raises InvalidParameter if it does not fit."""
        try:
            converted = msgspec.convert(self._coerced(value), self.type, strict=False)
        except msgspec.ValidationError as error:
            message = f"{self.name} is not valid: {str(error)[:_MAX_REASON_CHARS]}."
            if self.choices:
                message += f" Choose from {', '.join(self.choices)}."
            raise InvalidParameter(message) from None
        if isinstance(converted, int | float):
            self._check_range(converted)
        return converted

    def _coerced(self, value: Any) -> Any:
        """Accept what callers often send: a number for a text, one item for a list, JSON as text."""
        if isinstance(value, str):
            value = well_formed(value)
        if self.type is str and isinstance(value, int | float) and not isinstance(value, bool):
            return str(value)
        if self.type == SwitchOrText and isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        if self.is_list and not isinstance(value, list):
            return _as_list(value)
        if self.is_mapping and isinstance(value, str):
            return self._parse_mapping(value)
        return value

    def _parse_mapping(self, text: str) -> Any:
        try:
            return parse_json(text.strip() or "{}")
        except ValueError:
            raise InvalidParameter(f'{self.name} must be a JSON object, such as {{"name": "value"}}.') from None

    def _check_range(self, number: float) -> None:
        minimum = _MINIMUMS.get(self.name, -_LARGEST_NUMBER)
        if minimum <= number < _LARGEST_NUMBER:
            return
        message = f"{self.name} is out of range."
        if self.name in _MINIMUMS:
            message += f" It must be at least {minimum}."
        raise InvalidParameter(message)


def _as_list(value: Any) -> list[Any]:
    """Return the list that the value spells in JSON, or else a list of the value."""
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            return list(parse_json(value))
    return [value]


def _flattened(schema: Any, definitions: dict[str, Any]) -> Any:
    """Return the schema without `$ref`, which some clients do not follow, or nullable unions, which some reject."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _flattened(definitions[name], definitions)
    non_null_options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
    if len(non_null_options) == 1:
        return _flattened(non_null_options[0], definitions)

    flat = _portable_keywords(schema)
    if "items" in schema:
        flat["items"] = _flattened(schema["items"], definitions)
    if "properties" in schema:
        flat["properties"] = {name: _flattened(inner, definitions) for name, inner in schema["properties"].items()}
    return flat


def _portable_keywords(schema: dict[str, Any]) -> dict[str, Any]:
    """Return those of the schema's own keywords that every client understands."""
    keywords = {}
    if schema.get("enum"):  # msgspec gives an enum no type
        keywords["type"] = "string" if isinstance(schema["enum"][0], str) else "integer"
    return keywords | {key: schema[key] for key in ("type", "enum", "required") if schema.get(key)}


def _with_choices(annotation: Any) -> Any:
    """Turn `Annotated[str, REGISTRY]` into a `Literal` of the registry's names, also inside a list."""
    if get_origin(annotation) is list:
        (item_type,) = get_args(annotation)
        return GenericAlias(list, _with_choices(item_type))
    if get_origin(annotation) is Annotated:
        metadata = get_args(annotation)[1]
        if isinstance(metadata, Registry):
            return Literal[tuple(metadata)]
    return annotation


def _without_none(annotation: Any) -> Any:
    """Turn `X | None` into `X`. `SwitchOrText` is the only other union that a tool may declare."""
    if get_origin(annotation) in (Union, UnionType) and annotation != SwitchOrText:
        (annotation,) = [option for option in get_args(annotation) if option is not NoneType]
    return annotation
