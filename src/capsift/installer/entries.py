"""What an entry says: the command that starts capsift, and the settings that go with it."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

from capsift import settings as settings_module
from capsift.errors import CapsiftError, InvalidParameter
from capsift.packets.tshark import programs
from capsift.proxy.mitmproxy import mitmdump
from capsift.settings import IN_MEMORY, Settings

from .clients import Client

NAME = "capsift"
Entry = dict[str, Any]
TSHARK_VARIABLE = "CAPSIFT_TSHARK_PATH"
# Any user of the machine can read a process's arguments.
SECRET_SETTINGS = ("web_pass", "proxy_auth", "urlhaus_key")
_FILE_SETTINGS = ("config", "allowed_dirs", "db_path", "charles_config_path", "upstream_ca", "geoip_db", "threat_lists")
_SETTINGS = {setting.name: setting for setting in settings_module.described()}


class Launch(NamedTuple):
    command: list[str]
    environment: dict[str, Any]


class EntrySpec(NamedTuple):
    """What is to be in an entry."""

    program: list[str]
    flags: dict[str, list[str]]
    """For each flag, the words that stand for it on the command line."""
    secrets: dict[str, str]
    tshark: str = ""


def wish_for(settings: Settings, given: Mapping[str, Any]) -> EntrySpec:
    """This installation, with the settings that were given as flags."""
    flags, secrets, tshark = {}, {}, ""
    for name in given:
        value = getattr(settings, name, given[name])
        flag = "--" + name.replace("_", "-")
        if name in SECRET_SETTINGS:
            secrets[_SETTINGS[name].variables[0]] = value
        elif isinstance(value, bool):
            flags[flag] = [flag if value else f"--no-{flag[2:]}"]
        else:
            items = value if isinstance(value, tuple) else [value]
            flags[flag] = [word for item in items for word in (flag, _anchored(name, str(item)))]
    if given.get("proxy") == "mitmproxy":
        with suppress(CapsiftError):
            flags["--mitmdump-path"] = ["--mitmdump-path", mitmdump.find(settings)]
    with suppress(CapsiftError):
        tshark = str(programs.locate(settings, "tshark"))
    return EntrySpec(_own_program(), flags, secrets, tshark)


def _own_program() -> list[str]:
    script = shutil.which(NAME, path=sysconfig.get_path("scripts"))
    # -P, or Python would import from whichever project the client starts it in.
    return [str(Path(script).absolute())] if script else [sys.executable, "-P", "-m", NAME]


def _anchored(name: str, value: str) -> str:
    """A client starts capsift in another folder, and a desktop client with hardly any PATH."""
    is_program = name not in _FILE_SETTINGS and name.endswith(("_path", "_bin"))
    if value in ("", IN_MEMORY) or not (is_program or name in _FILE_SETTINGS):
        return value
    path = str(Path((is_program and shutil.which(value)) or value).expanduser().absolute())
    if name in _SETTINGS and isinstance(_SETTINGS[name].default, tuple) and {",", os.pathsep} & set(path):
        raise InvalidParameter(f"As a flag, {path} would be read as a list. Put {name} in config.json instead.")
    return path


def launch_of(client: Client, entry: Entry) -> Launch | None:
    """None for an entry that starts no command, such as one with a URL."""
    command, environment = entry.get("command"), entry.get(_environment_key(client)) or {}
    if client.shape == "split":
        arguments = entry.get("args") or []
        command = [command, *arguments] if isinstance(arguments, list) else None
    is_words = isinstance(command, list) and command and all(isinstance(word, str) for word in command)
    return Launch(list(command or ()), dict(environment)) if is_words and isinstance(environment, dict) else None


def _environment_key(client: Client) -> str:
    return "env" if client.shape == "split" else "environment"


def _with_launch(client: Client, entry: Entry, launch: Launch) -> Entry:
    program, *arguments = launch.command
    parts: Entry = {"command": program, "args": arguments} if client.shape == "split" else {"command": launch.command}
    if launch.environment:
        parts[_environment_key(client)] = launch.environment
    return {**entry, **parts}


def fulfilled(client: Client, wish: EntrySpec, existing: Entry | None = None) -> Entry | None:
    """The entry after the wish. What the user added stays. None if the existing one starts no command."""
    launch = Launch([NAME, "serve"], {}) if existing is None else launch_of(client, existing)
    if not launch:
        return None
    command, environment = launch
    # A launcher of the user's choice (uvx, docker, a script) stays, and may not see this machine's tshark.
    if (arguments := _own_arguments(command)) is not None:
        command = [*wish.program, *arguments]
        if wish.tshark and not _names_tshark(environment):
            environment[TSHARK_VARIABLE] = wish.tshark
    for flag, words in wish.flags.items():
        command = _with_flag(command, flag, words)
    for name in SECRET_SETTINGS:
        if _SETTINGS[name].variables[0] in wish.secrets:
            command = _with_flag(command, _SETTINGS[name].flag, [])
    entry = _with_launch(client, existing or {}, Launch(command, {**environment, **wish.secrets}))
    return {**entry, **{key: value for key, value in client.extra.items() if key not in entry}}


def _own_arguments(command: Sequence[str]) -> Sequence[str] | None:
    """The words after the program, if that is capsift itself."""
    program = PureWindowsPath(command[0]).stem.lower()  # it splits at both kinds of slash
    if program == NAME:
        return command[1:]
    for start in (["-m", NAME], ["-P", "-m", NAME]):
        if program.startswith("python") and command[1 : len(start) + 1] == start:
            return command[len(start) + 1 :]
    return None


def _names_tshark(environment: Mapping[str, Any]) -> bool:
    """Whether the entry has a tshark to keep: one that exists, or one under a variable that only the user sets."""
    if TSHARK_VARIABLE in environment:
        return bool(shutil.which(str(environment[TSHARK_VARIABLE])))
    return any(variable in environment for variable in _SETTINGS["tshark_path"].variables)


def _with_flag(command: Sequence[str], flag: str, words: Sequence[str]) -> list[str]:
    """`words` in the place of every use of the flag, or else at the end."""
    takes_value = len(words) != 1
    kept: list[str] = []
    place = None
    remaining = iter(command)
    for word in remaining:
        if word.partition("=")[0] not in (flag, f"--no-{flag[2:]}"):
            kept.append(word)
            continue
        place = len(kept) if place is None else place
        if takes_value and "=" not in word:
            next(remaining, None)
    return [*kept, *words] if place is None else [*kept[:place], *words, *kept[place:]]


def without_secrets(client: Client, entry: Entry) -> Entry:
    """The entry to show. Any variable but tshark's may hold a credential."""
    if not (launch := launch_of(client, entry)):
        return {}
    command, hidden = launch.command, "<hidden>"
    for flag in (_SETTINGS[name].flag for name in SECRET_SETTINGS):
        if _with_flag(command, flag, []) != command:
            command = _with_flag(command, flag, [flag, hidden])
    environment = {name: value if name == TSHARK_VARIABLE else hidden for name, value in launch.environment.items()}
    return _with_launch(client, entry, Launch(command, environment))
