"""Install, update and uninstall, one client's file at a time. A fault in one file does not stop the others."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from capsift import settings
from capsift.errors import CapsiftError, FileNotFound

from . import entries
from .client_file import ClientFile, own_program
from .clients import Client, Machine, all_clients, named
from .entries import Entry, EntrySpec

Result = Literal["installed", "updated", "removed", "unchanged", "not installed", "failed"]
State = Literal["installed", "detected", "not found", "unreadable"]


class Change(msgspec.Struct, omit_defaults=True):
    client: str
    result: Result
    path: str = ""
    backup: str = ""
    detail: str = ""
    entry: Entry | None = None
    """What a dry run would have written, with credentials hidden."""


class Presence(NamedTuple):
    client: Client
    state: State
    path: Path | None


class Installer(NamedTuple):
    machine: Machine
    path: Path | None = None
    """A file to use instead of the client's usual ones."""
    dry_run: bool = False

    def files(self, client: Client) -> list[Path]:
        return [self.path] if self.path else self.machine.files(client)

    def presence(self, client: Client) -> Presence:
        state: State = "detected"
        for path in self.files(client):
            try:
                if ClientFile(client, path).entry is not None:
                    return Presence(client, "installed", path)
            except CapsiftError:
                state = "unreadable"
        if in_use := self.path or self.machine.file_in_use(client):
            return Presence(client, state, in_use)
        return Presence(client, "not found", next(iter(self.files(client)), None))

    def install(self, client: Client, wish: EntrySpec) -> list[Change]:
        try:
            return [self._put(ClientFile(client, self._destination(client)), wish)]
        except CapsiftError as error:
            return [Change(client.id, "failed", detail=str(error))]

    def update(self, client: Client, wish: EntrySpec) -> list[Change]:
        return list(self._each_entry(client, wish)) or [Change(client.id, "not installed")]

    def uninstall(self, client: Client) -> list[Change]:
        return list(self._each_entry(client, None)) or [Change(client.id, "not installed")]

    def double_entries(self) -> Iterator[tuple[Client, str]]:
        """Each client that would start capsift twice, with the advice."""
        for client in all_clients():
            if client.also_reads and not self.path:
                other = named(client.also_reads)
                if self.presence(client).state == self.presence(other).state == "installed":
                    advice = f"If the tools show twice, run `capsift uninstall --client {client.id}`."
                    yield client, f"{client.name} also reads the file of {other.name}, and both name capsift. {advice}"

    def _destination(self, client: Client) -> Path:
        if self.path and not self.path.parent.is_dir():
            raise FileNotFound(f"There is no folder at {self.path.parent}. Create it, or check --path.")
        if destination := self.path or self.machine.file_in_use(client):
            return destination
        looked = f" (looked for {', '.join(map(str, files))})" if (files := self.files(client)) else ""
        raise FileNotFound(f"{client.name} was not found{looked}. Start it once, or name its file with --path.")

    def _each_entry(self, client: Client, wish: EntrySpec | None) -> Iterator[Change]:
        """Older places count too: the client may have moved its file since the entry was written."""
        for path in self.files(client):
            try:
                if (file := ClientFile(client, path)).entry is not None:
                    yield self._put(file, wish) if wish else self._save(file, None, "removed")
            except CapsiftError as error:
                yield Change(client.id, "failed", detail=str(error))

    def _put(self, file: ClientFile, wish: EntrySpec) -> Change:
        entry = entries.fulfilled(file.client, wish, file.entry)
        if entry is None:
            detail = "The entry starts no command, so it was left as it is. Uninstall first to replace it."
            return Change(
                file.client.id, "failed" if wish.flags or wish.secrets else "unchanged", str(file.path), detail=detail
            )
        if entry == file.entry:
            return Change(file.client.id, "unchanged", str(file.path))
        return self._save(file, entry, "installed" if file.entry is None else "updated", private=bool(wish.secrets))

    def _save(self, file: ClientFile, entry: Entry | None, result: Result, *, private: bool = False) -> Change:
        change = Change(file.client.id, result, str(file.path))
        shown = entry and entries.without_secrets(file.client, entry)
        if self.dry_run:
            file.text_with(entry)
            change.entry = shown
            return change
        # The client's program takes the entry as an argument, which is no place for a credential.
        delegates = shown == entry and not self.path
        program = own_program(file.client, self.machine.environment.get("PATH", "")) if delegates else None
        change.backup = str(file.save(entry, private=private, program=program) or "")
        if private:
            change.detail = "The file holds a credential, so only you can read it now."
        return change


def cautions(wish: EntrySpec, given: Iterable[str]) -> Iterator[str]:
    """Why a client may not get the server that this shell gets."""
    if any(part.startswith("archive-v") for part in Path(wish.program[0]).parts):
        yield (
            "This capsift runs from uv's cache, which uv may empty. "
            "Install it with `uv tool install`, then run `capsift update`."
        )
    carried = {*given, "tshark_path"}
    for setting in settings.described():
        if setting.name not in carried and (variable := next(filter(os.environ.get, setting.variables), None)):
            yield f"{variable} is set in this shell only. Pass {setting.flag} to put it in the entry."
