"""Writes the commands that a reply suggests, so that they can be pasted into the shell."""

import re
import shlex
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from capsift import tools
from capsift.cli.positional_arguments import positional_parameters
from capsift.tools.framework.definition import Tool

# A call as a reply suggests it: `diagnose`, `get_request(index=3)` or `list_packets(capture, filter="tcp")`.
_CALL = re.compile(
    r"""
    (?P<tool> [a-z_]+ )
    (?: \(
        (?P<arguments> (?:
            \w+                                     # a name,
            (?: = (?: [\w.]+ | "[\w .=-]*" ) )?     # perhaps with a bare or quoted value
            (?: ,[ ] )?
        )* )
    \) )?
    """,
    re.VERBOSE,
)
# One argument of such a call: `capture`, `index=3` or `filter="tcp"`.
_ARGUMENT = re.compile(r'(?P<name>\w+) (?: = (?: "(?P<quoted>[^"]*)" | (?P<bare>[\w.]+) ) )?', re.VERBOSE)
_BARE_ON_WINDOWS = re.compile(r"[\w./\\:-]+")
# Within double quotes, cmd or PowerShell still reads these. PowerShell takes curly quotes for quotes.
# A backslash at the end would escape the closing quote.
_UNQUOTABLE_ON_WINDOWS = re.compile(r'["$`%!\u201c-\u201e]|\\$')
# A URL's query, login or fragment may be secret.
_URL_WITH_SECRETS = re.compile(r"\w+://.*[?@#]")
# One backslash, as a POSIX shell reads it.
_QUOTED_BACKSLASH = r'"\\"'
_SECRET_SETTINGS = ("web_user", "web_pass", "proxy_auth", "urlhaus_key")


@dataclass(frozen=True)
class NextCommands:
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """The arguments of the call that was answered. A suggested command is about the same capture."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The settings that were given as flags. A suggested command repeats those that are no secret."""
    is_windows: bool = sys.platform == "win32"

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """Return those of the named arguments that the answered call was given."""
        return {name: self.arguments[name] for name in names if self.arguments.get(name)}

    def about(self, capture: str) -> "NextCommands":
        """Return a copy whose commands are about another capture."""
        return replace(self, arguments={**self.arguments, "capture": capture})

    def for_call(self, call: str) -> str | None:
        """Return the command for a call such as `get_request(index=3)`, or None if the text is no such call."""
        match = _CALL.fullmatch(call)
        if not match or match["tool"] not in tools.all_tools():
            return None
        arguments = {}
        for argument in _ARGUMENT.finditer(match["arguments"] or ""):
            arguments[argument["name"]] = self._value_of(argument)
        return self.for_tool(match["tool"], **arguments)

    def _value_of(self, argument: re.Match[str]) -> Any:
        """Return an argument's value. `index=...` is left to fill in, and a bare name repeats the answered call's."""
        name = argument["name"]
        if argument["bare"] == "...":
            return _to_fill_in(name)
        written = argument["quoted"] or argument["bare"]
        return written or self.arguments.get(name, _to_fill_in(name))

    def for_tool(self, tool_name: str, /, **given: Any) -> str:
        """Return the command that calls the tool with these arguments, on the same capture and with the same flags."""
        tool = tools.all_tools()[tool_name]
        arguments = self._completed(tool, given)
        positional_names = _names_to_give_by_position(tool, arguments)
        words = ["capsift", tool_name.replace("_", "-")]
        words += [self._word(name, arguments[name]) for name in positional_names]
        for name, value in arguments.items():
            if name not in positional_names:
                words += self._flag(name, _as_bool_if_switch(tool, name, value))
        for name, value in self.settings.items():
            if name not in _SECRET_SETTINGS:
                words += self._flag(name, value)
        return " ".join(words)

    def _completed(self, tool: Tool, given: dict[str, Any]) -> dict[str, Any]:
        """Return the given arguments, with the missing positional ones added.

        `capture` and `other`, which names a second capture, are taken from the answered call. Any
        other required argument is left for the user to fill in, as `INDEX` is.
        """
        arguments = dict(given)
        for parameter in positional_parameters(tool):
            name = parameter.name
            is_capture_of_answered_call = name in ("capture", "other") and name in self.arguments
            if is_capture_of_answered_call:
                arguments.setdefault(name, self.arguments[name])
            if parameter.required:
                arguments.setdefault(name, _to_fill_in(name))
        return arguments

    def _flag(self, name: str, value: Any) -> list[str]:
        flag = name.replace("_", "-")
        if isinstance(value, list):
            return [f"--{flag} {self._word(name, item)}" for item in value]
        if isinstance(value, bool):
            return [f"--{flag}" if value else f"--no-{flag}"]
        return [f"--{flag}", self._word(name, value)]

    def _word(self, name: str, value: Any) -> str:
        """Return the value quoted for the shell. One that cannot be shown or quoted is left to fill in, as `NAME`."""
        text = str(value)
        if not text.isprintable() or _URL_WITH_SECRETS.match(text):
            return _to_fill_in(name)
        if not self.is_windows:
            return _posix_word(text)
        if _BARE_ON_WINDOWS.fullmatch(text):
            return text
        return _to_fill_in(name) if _UNQUOTABLE_ON_WINDOWS.search(text) else f'"{text}"'


def _to_fill_in(name: str) -> str:
    """Return the word that stands for a value which the user must fill in, such as `INDEX`."""
    return name.upper()


def _as_bool_if_switch(tool: Tool, name: str, value: Any) -> Any:
    """Return the value as a bool if its flag is a switch, or else unchanged. `for_call` gives True as "true"."""
    is_switch = name in tool.parameters and tool.parameters[name].type is bool
    return value in (True, "true") if is_switch else value


def _names_to_give_by_position(tool: Tool, arguments: dict[str, Any]) -> list[str]:
    """Return the tool's positional arguments, up to the first that is missing or would be mistaken for a flag.

    The later ones need their flags too, since a bare word would fill the wrong place.
    """
    names = []
    for parameter in positional_parameters(tool):
        if parameter.name not in arguments or str(arguments[parameter.name]).startswith("-"):
            break
        names.append(parameter.name)
    return names


def _posix_word(text: str) -> str:
    """Quote for sh, bash, zsh and fish. Backslashes go in double quotes, since fish reads them within single ones."""
    if not text:
        return "''"
    between_backslashes = [shlex.quote(piece) if piece else "" for piece in text.split("\\")]
    return _QUOTED_BACKSLASH.join(between_backslashes)
