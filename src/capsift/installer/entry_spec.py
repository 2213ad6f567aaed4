"""Works out what capsift's entry in an MCP client's settings should contain: the command, flags and secrets."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from capsift import settings as settings_module
from capsift.errors import CapsiftError, InvalidParameter
from capsift.packets.tshark import programs
from capsift.proxy.mitmproxy import mitmdump
from capsift.settings import IN_MEMORY, Settings

NAME = "capsift"
"""The name of the program, and of its entry."""
SETTINGS = {setting.name: setting for setting in settings_module.described()}
SECRET_SETTINGS = ("web_pass", "proxy_auth", "urlhaus_key")
"""These are passed as environment variables, because any user of the machine can read a process's arguments."""

_FILE_SETTINGS = ("config", "allowed_dirs", "db_path", "charles_config_path", "upstream_ca", "geoip_db", "threat_lists")


class EntrySpec(NamedTuple):
    program: list[str]
    """The command that starts this installation of capsift."""
    flags: dict[str, list[str]]
    """The command-line words for each flag, such as `{"--proxy": ["--proxy", "charles"]}`."""
    secrets: dict[str, str]
    """Environment variables that hold credentials."""
    tshark: str = ""
    """The path of tshark, or an empty string if it is not installed."""


def spec_for(settings: Settings, given: Mapping[str, Any]) -> EntrySpec:
    """Return the entry to install. `given` holds the settings that were given as flags, by name."""
    flags = {}
    secrets = {}
    for name, given_value in given.items():
        value = getattr(settings, name, given_value)  # --config is a flag, but not an attribute of Settings
        if name in SECRET_SETTINGS:
            secrets[variable_of(name)] = value
        else:
            flag = "--" + name.replace("_", "-")
            flags[flag] = _flag_words(name, flag, value)
    # A client may start capsift with a minimal PATH, so the programs found here are written into the entry.
    if given.get("proxy") == "mitmproxy":
        with suppress(CapsiftError):
            flags["--mitmdump-path"] = ["--mitmdump-path", mitmdump.find(settings)]

    tshark = ""
    with suppress(CapsiftError):
        tshark = str(programs.locate(settings, "tshark"))
    return EntrySpec(_capsift_command(), flags, secrets, tshark)


def variable_of(setting_name: str) -> str:
    """Return capsift's own environment variable for the setting."""
    return SETTINGS[setting_name].variables[0]


def negated(flag: str) -> str:
    return "--no-" + flag.removeprefix("--")


def _flag_words(name: str, flag: str, value: Any) -> list[str]:
    """Return the words that give a setting this value. The flag is repeated for each item of a tuple."""
    if value is True:
        return [flag]
    if value is False:
        return [negated(flag)]
    items = value if isinstance(value, tuple) else [value]
    words = []
    for item in items:
        words += [flag, _absolute_if_path(name, str(item))]
    return words


def _absolute_if_path(name: str, value: str) -> str:
    """Make the value absolute if it is a path, since a client starts capsift elsewhere, perhaps with a minimal PATH.

    Raises InvalidParameter if the setting takes a list and the path contains a separator, at which it would be split.
    """
    if value in ("", IN_MEMORY):
        return value
    if name in _FILE_SETTINGS:
        location = value
    elif name.endswith(("_path", "_bin")):  # a program
        location = shutil.which(value) or value
    else:
        return value
    path = str(Path(location).expanduser().absolute())

    is_list = name in SETTINGS and isinstance(SETTINGS[name].default, tuple)
    if is_list and ("," in path or os.pathsep in path):
        raise InvalidParameter(f"As a flag, {path} would be read as a list. Put {name} in config.json instead.")
    return path


def _capsift_command() -> list[str]:
    script = shutil.which(NAME, path=sysconfig.get_path("scripts"))
    if script:
        return [str(Path(script).absolute())]
    # Without -P, Python would import from whichever project the client starts it in.
    return [sys.executable, "-P", "-m", NAME]


def warnings_about(spec: EntrySpec, given: Iterable[str]) -> Iterator[str]:
    """Yield warnings that the server may behave differently in a client than in this shell.

    `given` holds the names of the settings that were given as flags.
    """
    runs_from_uv_cache = any(part.startswith("archive-v") for part in Path(spec.program[0]).parts)
    if runs_from_uv_cache:
        yield (
            "This capsift runs from uv's cache, which uv may empty. "
            "Install it with `uv tool install`, then run `capsift update`."
        )
    in_entry = {*given, "tshark_path"}  # tshark's path needs no flag: the entry gets it from `spec.tshark`
    for setting in SETTINGS.values():
        variables_set = [variable for variable in setting.variables if os.environ.get(variable)]
        if variables_set and setting.name not in in_entry:
            yield f"{variables_set[0]} is set in this shell only. Pass {setting.flag} to put it in the entry."
