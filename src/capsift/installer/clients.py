"""Loads the table of known MCP clients from clients.toml, and locates their settings files on a machine."""

import datetime
import os
import sys
from collections.abc import Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, Literal, NamedTuple

import msgspec

from capsift.errors import InvalidParameter, suggestion

System = Literal["linux", "macos", "windows"]
_SYSTEMS: dict[str, System] = {"darwin": "macos", "win32": "windows"}


class ConfigLocation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A file in which a client may keep its list of MCP servers. The fields are the keys of clients.toml."""

    file: str
    sign: str = ""
    """A path whose existence shows that the client is installed. By default, the file's folder."""
    pointer: str = ""
    """A file whose content is the path of the folder that holds `file`."""
    systems: tuple[System, ...] = ("linux", "macos", "windows")
    moves: bool = False
    """Whether this location, if it applies, replaces all those listed after it."""


class Client(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An MCP client, as described in clients.toml."""

    id: str
    name: str
    places: tuple[ConfigLocation, ...]
    source: str
    """Where the location of the client's settings is documented."""
    checked: datetime.date
    """When that source was last checked."""
    confirmed: bool = False
    aliases: tuple[str, ...] = ()
    format: Literal["json", "toml"] = "json"
    wrapper: str = "mcpServers"
    """The key under which the settings file lists the servers."""
    shape: Literal["split", "joined"] = "split"
    """Whether an entry has the program in `command` and the rest in `args`, or all in one `command` list."""
    extra: dict[str, Any] = {}
    """Further keys that the client requires in an entry."""
    also_reads: str = ""
    """The id of another client whose settings file this one reads too."""
    add_command: tuple[str, ...] = ()
    """The client's own command for adding a server, if it has one."""
    remove_command: tuple[str, ...] = ()


@cache
def all_clients() -> list[Client]:
    table = resources.files(__package__).joinpath("clients.toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, list[Client]])["client"]


def client_named(name: str) -> Client:
    """Find a client by its id or name, whatever the case, spaces and hyphens. Raises InvalidParameter."""
    for client in all_clients():
        known_names = [client.id, client.name, *client.aliases]
        if any(_normalized(known) == _normalized(name) for known in known_names):
            return client
    ids = [client.id for client in all_clients()]
    raise InvalidParameter(f"There is no client {name!r}.{suggestion(name, ids)} Choose from {', '.join(ids)}.")


def _normalized(name: str) -> str:
    return "".join(character for character in name.lower() if character.isalnum())


class _Candidate(NamedTuple):
    file: Path
    sign: Path
    """A path that exists once the client has been run, even if it has not yet created `file`."""


class Machine(NamedTuple):
    """The facts about a machine that determine where its clients keep their settings."""

    system: System
    home: Path
    environment: Mapping[str, str]

    @classmethod
    def current(cls) -> "Machine":
        return cls(_SYSTEMS.get(sys.platform, "linux"), Path.home(), os.environ)

    def files(self, client: Client) -> list[Path]:
        """Return every file in which the client may keep its servers, starting with its most recent location."""
        return [candidate.file for candidate in self._candidates(client)]

    def file_in_use(self, client: Client) -> Path | None:
        """Return the first of `files` that exists, or else the one that the client would create.

        Returns None if the client is not installed.
        """
        candidates = self._candidates(client)
        for candidate in candidates:
            if os.path.lexists(candidate.file):
                return candidate.file
        for candidate in candidates:
            if os.path.lexists(candidate.sign):
                return candidate.file
        return None

    def _candidates(self, client: Client) -> list[_Candidate]:
        candidates: list[_Candidate] = []
        for place in client.places:
            found = self._candidates_at(place)
            if found and place.moves:
                return [*candidates, found[0]]
            candidates += found
        return candidates

    def _candidates_at(self, place: ConfigLocation) -> list[_Candidate]:
        if self.system not in place.systems:
            return []
        return [_Candidate(file, self._sign_of(place, file)) for file in self._files_of(place)]

    def _sign_of(self, place: ConfigLocation, file: Path) -> Path:
        return self._expand(place.sign)[0] if place.sign else file.parent

    def _files_of(self, place: ConfigLocation) -> list[Path]:
        """Return the files that the location stands for here: none if its variable or pointer file is missing."""
        if not place.pointer:
            return self._expand(place.file)
        pointer = self._expand(place.pointer)[0]
        try:
            folder = Path(pointer.read_text(encoding="utf-8-sig").strip())
        except (OSError, ValueError):
            return []
        if not folder.is_absolute():
            return []
        return [folder / place.file]

    def _expand(self, template: str) -> list[Path]:
        """Return the paths that a template stands for, expanding `$VARIABLE`, `~`, and `*` at the end of a folder name.

        The list is empty if a variable is not set.
        """
        # `Packages/Claude_*/config.json` splits into `Packages/Claude_` and `config.json`.
        # Split before substituting, so that a `*` in a variable's value is not taken for a wildcard.
        before, wildcard, after = template.partition("*/")
        try:
            path = Path(Template(before).substitute(self._variables())).expanduser()
        except KeyError:
            return []
        if not wildcard:
            return [path]
        return [folder / after for folder in sorted(path.parent.glob(f"{path.name}*"))]

    def _variables(self) -> dict[str, str | Path]:
        """Return what `$NAME` may stand for in clients.toml: the environment, and HOME, CONFIG and APP."""
        variables: dict[str, str | Path] = {name: value for name, value in self.environment.items() if value}
        variables.setdefault("LOCALAPPDATA", self.home / "AppData/Local")
        variables["HOME"] = self.home
        variables["CONFIG"] = variables.get("XDG_CONFIG_HOME", self.home / ".config")
        if self.system == "macos":
            variables["APP"] = self.home / "Library/Application Support"
        elif self.system == "windows":
            variables["APP"] = variables.get("APPDATA", self.home / "AppData/Roaming")
        else:
            variables["APP"] = variables["CONFIG"]
        return variables
