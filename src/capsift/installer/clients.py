"""The MCP clients of clients.toml, and where their files are on a machine."""

import datetime
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, Literal, NamedTuple

import msgspec

from capsift.errors import InvalidParameter, suggestion

System = Literal["linux", "macos", "windows"]
_SYSTEMS: dict[str, System] = {"darwin": "macos", "win32": "windows"}


class Place(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    file: str
    sign: str = ""
    pointer: str = ""
    systems: tuple[System, ...] = ("linux", "macos", "windows")
    moves: bool = False


class Client(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A row of clients.toml, which explains the fields."""

    id: str
    name: str
    places: tuple[Place, ...]
    source: str
    checked: datetime.date
    confirmed: bool = False
    aliases: tuple[str, ...] = ()
    format: Literal["json", "toml"] = "json"
    wrapper: str = "mcpServers"
    shape: Literal["split", "joined"] = "split"
    extra: dict[str, Any] = {}
    also_reads: str = ""
    add_command: tuple[str, ...] = ()
    remove_command: tuple[str, ...] = ()


@cache
def all_clients() -> list[Client]:
    table = resources.files(__package__).joinpath("clients.toml").read_bytes()
    return msgspec.toml.decode(table, type=dict[str, list[Client]])["client"]


def named(name: str) -> Client:
    """The client of this id or name, whatever its case, spaces and hyphens."""

    def bare(text: str) -> str:
        return "".join(filter(str.isalnum, text.lower()))

    for client in all_clients():
        if bare(name) in map(bare, (client.id, client.name, *client.aliases)):
            return client
    ids = [client.id for client in all_clients()]
    raise InvalidParameter(f"There is no client {name!r}.{suggestion(name, ids)} Choose from {', '.join(ids)}.")


class Machine(NamedTuple):
    system: System
    home: Path
    environment: Mapping[str, str]

    @classmethod
    def current(cls) -> "Machine":
        return cls(_SYSTEMS.get(sys.platform, "linux"), Path.home(), os.environ)

    def files(self, client: Client) -> list[Path]:
        """Everywhere that the client may keep its servers, newest first."""
        return [file for file, _ in self._candidates(client)]

    def file_in_use(self, client: Client) -> Path | None:
        """The newest file that exists, or else the one that the client would make. None if it is not installed."""
        candidates = self._candidates(client)
        existing = [file for file, _ in candidates if os.path.lexists(file)]
        return next(iter(existing or [file for file, sign in candidates if os.path.lexists(sign)]), None)

    def _candidates(self, client: Client) -> list[tuple[Path, Path]]:
        found = []
        for place in client.places:
            if self.system in place.systems:
                for file in self._files_of(place):
                    found.append((file, next(self._expand(place.sign)) if place.sign else file.parent))
                    if place.moves:
                        return found
        return found

    def _files_of(self, place: Place) -> list[Path]:
        if not place.pointer:
            return list(self._expand(place.file))
        pointer = next(self._expand(place.pointer))
        try:
            folder = Path(pointer.read_text(encoding="utf-8-sig").strip())
        except (OSError, ValueError):
            return []
        return [folder / place.file] if folder.is_absolute() else []

    def _expand(self, template: str) -> Iterator[Path]:
        # The wildcard is split off first, so that none is seen in a variable's value.
        before, wildcard, after = template.partition("*/")
        try:
            path = Path(Template(before).substitute(self._variables())).expanduser()
        except KeyError:
            return
        if wildcard:
            yield from (folder / after for folder in sorted(path.parent.glob(f"{path.name}*")))
        else:
            yield path

    def _variables(self) -> dict[str, str | Path]:
        given = {name: value for name, value in self.environment.items() if value}
        config = given.get("XDG_CONFIG_HOME", self.home / ".config")
        app = {
            "linux": config,
            "macos": self.home / "Library/Application Support",
            "windows": given.get("APPDATA", self.home / "AppData/Roaming"),
        }[self.system]
        return {"LOCALAPPDATA": self.home / "AppData/Local", **given, "HOME": self.home, "CONFIG": config, "APP": app}
