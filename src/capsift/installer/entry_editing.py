"""Reads and updates capsift's entry in an MCP client's settings: the command that starts it, and its environment.

A client's `shape` is "split" if its entries have `command` and `args`, or "joined" if `command` is a single list.
"""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from .clients import Client
from .entry_spec import NAME, SECRET_SETTINGS, SETTINGS, EntrySpec, negated, variable_of

Entry = dict[str, Any]

_TSHARK_VARIABLE = variable_of("tshark_path")
# A variable that a wrapper sets, as in `env NAME=value`, `docker run -e NAME=value` or `--env=NAME=value`.
_VARIABLE_ASSIGNMENT = re.compile(r"^(?P<name>(?:--env=)?\w+)=.*", re.DOTALL)
_HIDDEN = "<hidden>"


class Launch(NamedTuple):
    """The command and environment of an entry, in a form that is the same for every client."""

    command: list[str]
    environment: dict[str, Any]


def launch_of(client: Client, entry: Entry) -> Launch | None:
    """Return the entry's command and environment, or None if it has no valid command, as with an entry for a URL."""
    command = _command_of(client, entry)
    environment = entry.get(_environment_key(client)) or {}
    is_valid_command = command and all(isinstance(word, str) for word in command)
    if is_valid_command and isinstance(environment, dict):
        return Launch(command, dict(environment))
    return None


def _command_of(client: Client, entry: Entry) -> list[Any]:
    """Return the program followed by its arguments. It is empty if the entry has no list where one belongs."""
    command = entry.get("command")
    if client.shape == "joined":
        return list(command) if isinstance(command, list) else []
    arguments = entry.get("args") or []
    return [command, *arguments] if isinstance(arguments, list) else []


def _environment_key(client: Client) -> str:
    return "env" if client.shape == "split" else "environment"


def _with_launch(client: Client, entry: Entry, launch: Launch) -> Entry:
    entry = dict(entry)
    if client.shape == "split":
        entry["command"] = launch.command[0]
        entry["args"] = launch.command[1:]
    else:
        entry["command"] = launch.command
    if launch.environment:
        entry[_environment_key(client)] = launch.environment
    return entry


def new_entry(client: Client, spec: EntrySpec) -> Entry:
    bare_launch = Launch([NAME, "serve"], environment={})
    return _with_launch_and_defaults(client, {}, _updated_launch(bare_launch, spec))


def updated_entry(client: Client, spec: EntrySpec, existing: Entry) -> Entry | None:
    """Return the existing entry updated to the spec, keeping what the user added.

    Returns None if the existing entry has no valid command.
    """
    launch = launch_of(client, existing)
    if launch is None:
        return None
    return _with_launch_and_defaults(client, existing, _updated_launch(launch, spec))


def _with_launch_and_defaults(client: Client, existing: Entry, launch: Launch) -> Entry:
    """Return a copy of the entry with this launch, adding any missing keys that the client requires."""
    entry = _with_launch(client, existing, launch)
    for key, value in client.extra.items():
        entry.setdefault(key, value)
    return entry


def _updated_launch(launch: Launch, spec: EntrySpec) -> Launch:
    """Return the launch with the spec's program, flags and secrets. Its other flags and variables stay."""
    command, environment = _with_programs_of(spec, launch)
    return Launch(_with_flags_of(spec, command), {**environment, **spec.secrets})


def _with_programs_of(spec: EntrySpec, launch: Launch) -> Launch:
    """Return the launch with the spec's capsift and tshark, if it starts capsift directly.

    A wrapper such as uvx or docker is the user's choice, and may be unable to reach that tshark.
    """
    arguments = _arguments_of_capsift(launch.command)
    if arguments is None:
        return launch
    environment = dict(launch.environment)
    if spec.tshark and not _has_tshark_to_keep(environment):
        environment[_TSHARK_VARIABLE] = spec.tshark
    return Launch(spec.program + arguments, environment)


def _with_flags_of(spec: EntrySpec, command: list[str]) -> list[str]:
    """Return the command with the spec's flags. If the spec sets a secret as a variable, its flag is removed."""
    for flag, words in spec.flags.items():
        command = _with_flag(command, flag, words)
    for name in SECRET_SETTINGS:
        if variable_of(name) in spec.secrets:
            command = _without_flag(command, SETTINGS[name].flag)  # the flag would win over the variable
    return command


def _arguments_of_capsift(command: list[str]) -> list[str] | None:
    """Return the arguments after `capsift` or `python -m capsift`, or None if the command starts another program."""
    program = PureWindowsPath(command[0]).stem.lower()  # PureWindowsPath understands both / and \ in paths.
    arguments = command[1:]
    if program == NAME:
        return arguments
    if program.startswith("python"):
        for prefix in (["-m", NAME], ["-P", "-m", NAME]):
            if arguments[: len(prefix)] == prefix:
                return arguments[len(prefix) :]
    return None


def _has_tshark_to_keep(environment: Mapping[str, Any]) -> bool:
    """Return whether the entry's choice of tshark should be left alone.

    Several variables can name tshark. The one that capsift writes is kept if its program still exists. Any other was
    set by the user, and is always kept.
    """
    if _TSHARK_VARIABLE in environment:
        return shutil.which(str(environment[_TSHARK_VARIABLE])) is not None
    return any(variable in environment for variable in SETTINGS["tshark_path"].variables)


def _with_flag(command: Sequence[str], flag: str, words: Sequence[str]) -> list[str]:
    """Return the command with every use of the flag replaced by one use of `words`, such as `["--proxy", "charles"]`.

    The words take the place of the first use, or go at the end if there was none.
    """
    is_switch = len(words) == 1
    first_use = _first_use_of(flag, command)
    rest = _without_flag(command[first_use:], flag, is_switch=is_switch)
    return [*command[:first_use], *words, *rest]


def _first_use_of(flag: str, command: Sequence[str]) -> int:
    """Return the position of the flag in the command, or the command's length if it is not there."""
    for position, word in enumerate(command):
        if _is_use_of(flag, word):
            return position
    return len(command)


def _is_use_of(flag: str, word: str) -> bool:
    """Return whether the word is `--flag`, `--no-flag` or `--flag=value`."""
    name = word.partition("=")[0]
    return name in (flag, negated(flag))


def _without_flag(command: Sequence[str], flag: str, *, is_switch: bool = False) -> list[str]:
    """Return the command without any use of this flag, or its values. A switch is a flag that takes no value."""
    kept = []
    remaining = iter(command)
    for word in remaining:
        if not _is_use_of(flag, word):
            kept.append(word)
        elif not is_switch and "=" not in word:
            next(remaining, None)  # skips the flag's value
    return kept


def without_secrets(client: Client, entry: Entry) -> Entry:
    """Return the entry with the value of each secret flag and each variable hidden. Only tshark's path is shown.

    Returns an empty entry if the given one has no valid command.
    """
    launch = launch_of(client, entry)
    if launch is None:
        return {}
    command = [_VARIABLE_ASSIGNMENT.sub(rf"\g<name>={_HIDDEN}", word) for word in launch.command]
    for name in SECRET_SETTINGS:
        flag = SETTINGS[name].flag
        has_flag = _without_flag(command, flag) != command
        if has_flag:
            command = _with_flag(command, flag, [flag, _HIDDEN])
    environment: dict[str, Any] = dict.fromkeys(launch.environment, _HIDDEN)
    if _TSHARK_VARIABLE in environment:
        environment[_TSHARK_VARIABLE] = launch.environment[_TSHARK_VARIABLE]
    return _with_launch(client, entry, Launch(command, environment))
