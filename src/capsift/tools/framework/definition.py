"""A tool is a typed function with a docstring. Its MCP schema, its command and its reference all come from that.

The docstring is the description, then a blank line, then `name: help` lines for the arguments that need one.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from capsift.errors import InvalidParameter, suggestion
from capsift.redaction.reply_types import Record
from capsift.wording import echoed

from .parameters import Parameter

Toolset = Literal["captures", "http", "provenance", "live", "packets", "security", "cases"]
TOOLSETS: tuple[Toolset, ...] = get_args(Toolset)
F = TypeVar("F", bound=Callable[..., Record])

_HELP_LINE = re.compile(r"^(\w+): (.+)$", re.MULTILINE)


class _Docstring(NamedTuple):
    description: str
    argument_lines: str


@dataclass
class Tool:
    function: Callable[..., Record]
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
        """Whether the tool can make a change that cannot be undone. Replacing a file counts."""
        return self.destroys or "overwrite" in self.parameters

    @cached_property
    def _docstring(self) -> _Docstring:
        description, _, argument_lines = inspect.cleandoc(self.function.__doc__ or "").partition("\n\n")
        return _Docstring(description, argument_lines)

    @property
    def description(self) -> str:
        return " ".join(self._docstring.description.split())

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        helps = dict(_HELP_LINE.findall(self._docstring.argument_lines))
        _call, *declarations = inspect.signature(self.function).parameters.values()
        parameters = {}
        for declaration in declarations:
            parameters[declaration.name] = Parameter.declared(declaration, helps.get(declaration.name, ""))
        if self.shows_traffic:
            parameters["reveal"] = Parameter("reveal", bool, default=False, own_help="")
        return parameters

    @property
    def _required(self) -> list[str]:
        return [name for name, parameter in self.parameters.items() if parameter.required]

    def input_schema(self) -> dict[str, Any]:
        properties = {name: parameter.schema() for name, parameter in self.parameters.items()}
        schema: dict[str, Any] = {"type": "object", "properties": properties}
        if self._required:
            schema["required"] = self._required
        return schema

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the arguments, checked and converted.

        Raises InvalidParameter, also for an unknown name: a misspelt filter must not pass for no filter.
        """
        known = self.parameters
        unknown = arguments.keys() - known.keys()
        if unknown:
            name = min(unknown)
            raise InvalidParameter(
                f"{self.name} has no argument {echoed(name)}.{suggestion(name, known)} It takes: {', '.join(known)}."
            )
        bound = {}
        for name, value in arguments.items():
            if value is not None:
                bound[name] = known[name].convert(value)
        missing = [name for name in self._required if name not in bound]
        if missing:
            raise InvalidParameter(f"{self.name} needs {' and '.join(missing)}.")
        return bound


DEFINED: list[Tool] = []


def tool(
    toolset: Toolset, *, writes: bool = False, destroys: bool = False, sends: bool = False, shows_traffic: bool = True
) -> Callable[[F], F]:
    """Register the decorated function as a tool. Its first parameter must be the `Call`.

    `writes`: it changes something besides capsift's cache.
    `destroys`: it makes a change that cannot be undone.
    `sends`: it may contact other hosts.
    `shows_traffic`: its reply may hold captured text, so it gets the argument `reveal`.
    """

    def define(function: F) -> F:
        DEFINED.append(Tool(function, toolset, writes, destroys, sends, shows_traffic))
        return function

    return define
