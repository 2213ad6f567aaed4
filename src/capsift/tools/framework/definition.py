"""A tool is a typed function with a docstring. Its MCP schema, its command and its reference all come from that.

The docstring is the description, then a blank line, then `name: help` lines for the arguments that need one.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import GenericAlias, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec

from capsift.content.text import well_formed
from capsift.errors import InvalidParameter, suggestion
from capsift.registry import Registry

Toolset = Literal["captures", "http", "provenance", "live", "packets", "security", "cases"]
TOOLSETS: tuple[Toolset, ...] = get_args(Toolset)
Reply = dict[str, Any]
F = TypeVar("F", bound=Callable[..., Reply])

_SHARED_HELP = {
    "capture": "Path, open_capture name, or live",
    "index": "Request number, from 0",
    "reveal": "Unmask secrets",
    "proto_file": ".proto file, for field names",
    "proto_type": "Its message type",
    "proto_root": "Folder of its imports",
}
# For people only. A model needs no help with these, and tools/list must stay small.
_OBVIOUS = {
    "limit": "Most items to return",
    "offset": "Where to go on: next_offset of the last reply",
    "confirm": "Say that you mean it",
    "overwrite": "Replace an existing file",
    "host": "Part of the host name",
    "method": "HTTP method",
    "mime": "Part of the response's media type",
}
_LEAST = {"limit": 1, "offset": 0}
_LARGEST_NUMBER = 1 << 53


class Parameter(NamedTuple):
    name: str
    type: Any
    """Without `| None`: a null argument counts as one that was not given."""
    default: Any
    own_help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @property
    def help(self) -> str:
        return self.own_help or (_SHARED_HELP | _OBVIOUS).get(self.name, "")

    @property
    def _is_mapping(self) -> bool:
        return get_origin(self.type) is dict

    def schema(self) -> dict[str, Any]:
        schema = msgspec.json.schema(self.type)
        schema = _inlined(schema, schema.get("$defs", {}))
        if self._is_mapping:
            # Some clients reject an object without named properties, so a free mapping is offered as JSON text.
            schema = {"type": "string"}
        if not self.required and self.default:
            schema["default"] = self.default
        description = self.own_help or _SHARED_HELP.get(self.name)
        return {**schema, "description": description} if description else schema

    def convert(self, value: Any) -> Any:
        if self.type is str and isinstance(value, int | float) and not isinstance(value, bool):
            value = str(value)
        if get_origin(self.type) is list and not isinstance(value, list):
            value = [value]
        if self._is_mapping and isinstance(value, str):
            value = self._parse_mapping(value)
        try:
            value = msgspec.convert(well_formed(value) if isinstance(value, str) else value, self.type, strict=False)
        except msgspec.ValidationError as error:
            choices = (
                f" Choose from {', '.join(map(str, get_args(self.type)))}." if get_origin(self.type) is Literal else ""
            )
            raise InvalidParameter(f"{self.name} is not valid: {str(error)[:300]}.{choices}") from None
        if isinstance(value, int | float) and not _LEAST.get(self.name, -_LARGEST_NUMBER) <= value < _LARGEST_NUMBER:
            least = f" It must be at least {_LEAST[self.name]}." if self.name in _LEAST else ""
            raise InvalidParameter(f"{self.name} is out of range.{least}")
        return value

    def _parse_mapping(self, text: str) -> Any:
        try:
            return msgspec.json.decode(well_formed(text).strip() or "{}")
        except (msgspec.DecodeError, RecursionError):
            raise InvalidParameter(f'{self.name} must be a JSON object, such as {{"name": "value"}}.') from None


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """Some clients follow no `$ref`, and some stumble on nullable unions."""
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    if len(options := [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]) == 1:
        return _inlined(options[0], definitions)
    flat = {key: schema[key] for key in ("type", "enum", "required") if schema.get(key)}
    if "enum" in flat:
        flat = {"type": "string" if isinstance(flat["enum"][0], str) else "integer", **flat}
    if "items" in schema:
        flat["items"] = _inlined(schema["items"], definitions)
    if "properties" in schema:
        flat["properties"] = {name: _inlined(inner, definitions) for name, inner in schema["properties"].items()}
    return flat


@dataclass
class Tool:
    function: Callable[..., Reply]
    toolset: Toolset
    writes: bool
    destroys: bool
    sends: bool
    shows_traffic: bool

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def read_only(self) -> bool:
        return not (self.writes or self.destroys)

    @property
    def destructive(self) -> bool:
        """Whether some call of it cannot be undone. Replacing a file counts."""
        return self.destroys or "overwrite" in self.parameters

    @cached_property
    def description(self) -> str:
        return " ".join(inspect.cleandoc(self.function.__doc__ or "").partition("\n\n")[0].split())

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        arguments_text = inspect.cleandoc(self.function.__doc__ or "").partition("\n\n")[2]
        helps = dict(re.findall(r"^(\w+): (.+)$", arguments_text, re.MULTILINE))
        _, *declared = inspect.signature(self.function).parameters.values()
        found = [
            Parameter(p.name, _with_choices(_without_none(p.annotation)), p.default, helps.get(p.name, ""))
            for p in declared
        ]
        if self.shows_traffic:
            found.append(Parameter("reveal", bool, False, ""))
        return {parameter.name: parameter for parameter in found}

    def input_schema(self) -> dict[str, Any]:
        schema = {"type": "object", "properties": {name: p.schema() for name, p in self.parameters.items()}}
        required = [name for name, parameter in self.parameters.items() if parameter.required]
        return {**schema, "required": required} if required else schema

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Checked and converted. A misspelt filter must not pass for no filter, so an unknown name is an error."""
        known = self.parameters
        if unknown := arguments.keys() - known.keys():
            name = min(unknown)
            raise InvalidParameter(
                f"{self.name} has no argument {name[:80]}.{suggestion(name, known)} It takes: {', '.join(known)}."
            )
        given = {name: known[name].convert(value) for name, value in arguments.items() if value is not None}
        if missing := [name for name, parameter in known.items() if parameter.required and name not in given]:
            raise InvalidParameter(f"{self.name} needs {' and '.join(missing)}.")
        return given


def _with_choices(annotation: Any) -> Any:
    """Turn `Annotated[str, REGISTRY]` into a `Literal` of the registry's names, also inside a list."""
    if get_origin(annotation) is list:
        return GenericAlias(list, _with_choices(get_args(annotation)[0]))
    if get_origin(annotation) is Annotated and isinstance(get_args(annotation)[1], Registry):
        return Literal[tuple(get_args(annotation)[1])]
    return annotation


def _without_none(annotation: Any) -> Any:
    if get_origin(annotation) in (Union, UnionType):
        (annotation,) = (option for option in get_args(annotation) if option is not NoneType)
    return annotation


DEFINED: list[Tool] = []


def tool(
    toolset: Toolset, *, writes: bool = False, destroys: bool = False, sends: bool = False, shows_traffic: bool = True
) -> Callable[[F], F]:
    """Offer a function whose first parameter is the `Call`.

    `writes`: it changes something besides our cache. `destroys`: that may not be undone. `sends`: it may reach other
    hosts. `shows_traffic`: its reply may hold captured text, so it takes `reveal`.
    """

    def define(function: F) -> F:
        DEFINED.append(Tool(function, toolset, writes, destroys, sends, shows_traffic))
        return function

    return define
