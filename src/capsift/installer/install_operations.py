"""Installs, updates and removes capsift's entry in the settings files of MCP clients.

Each file gives a `Change`. A failure is reported in its `Change`, not raised, so the other files are still done.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from capsift.errors import CapsiftError, FileNotFound

from . import entry_editing
from .client_file import ClientFile, client_cli
from .clients import Client, Machine, all_clients, client_named
from .entry_editing import Entry
from .entry_spec import EntrySpec

Result = Literal["installed", "updated", "removed", "unchanged", "not installed", "failed"]
State = Literal["installed", "detected", "not found", "unreadable"]


class Change(msgspec.Struct, omit_defaults=True):
    """What was done to one file of a client."""

    client: str
    result: Result
    path: str = ""
    backup: str = ""
    detail: str = ""
    entry: Entry | None = None
    """What a dry run would have written, with credentials hidden."""


class Presence(NamedTuple):
    """Whether a client is on this machine, and whether it has capsift."""

    client: Client
    state: State
    """`installed` if the client has capsift's entry, and `detected` if the client is here without one."""
    path: Path | None


class DoubleEntry(NamedTuple):
    """A client that would start capsift twice, because it reads another client's settings as well as its own."""

    client: Client
    advice: str


class Installer(NamedTuple):
    machine: Machine
    path: Path | None = None
    """A file to use instead of the client's usual ones."""
    dry_run: bool = False

    def files(self, client: Client) -> list[Path]:
        if self.path:
            return [self.path]
        return self.machine.files(client)

    def file_in_use(self, client: Client) -> Path | None:
        return self.path or self.machine.file_in_use(client)

    def presence(self, client: Client) -> Presence:
        """Return the first state that holds: `installed` in any of its files, `not found`, `unreadable`, `detected`."""
        files = self.files(client)
        has_unreadable_file = False
        for path in files:
            try:
                if ClientFile(client, path).entry is not None:
                    return Presence(client, "installed", path)
            except CapsiftError:
                has_unreadable_file = True
        in_use = self.file_in_use(client)
        if not in_use:
            usual_file = files[0] if files else None
            return Presence(client, "not found", usual_file)
        if has_unreadable_file:
            return Presence(client, "unreadable", in_use)
        return Presence(client, "detected", in_use)

    def install(self, client: Client, spec: EntrySpec) -> list[Change]:
        """Add or update the entry in the file that the client uses."""
        try:
            file = ClientFile(client, self._destination(client))
            return [self._add_or_update_entry(file, spec)]
        except CapsiftError as error:
            return [Change(client.id, "failed", detail=str(error))]

    def update(self, client: Client, spec: EntrySpec) -> list[Change]:
        return self._change_each_entry(client, lambda file: self._add_or_update_entry(file, spec))

    def uninstall(self, client: Client) -> list[Change]:
        return self._change_each_entry(client, lambda file: self._save(file, None, "removed"))

    def double_entries(self) -> Iterator[DoubleEntry]:
        if self.path:
            return
        for client in all_clients():
            if not client.also_reads:
                continue
            other = client_named(client.also_reads)
            if self.presence(client).state == "installed" and self.presence(other).state == "installed":
                advice = (
                    f"{client.name} also reads the file of {other.name}, and both name capsift. "
                    f"If the tools show twice, run `capsift uninstall --client {client.id}`."
                )
                yield DoubleEntry(client, advice)

    def _destination(self, client: Client) -> Path:
        """Return the file for a new entry. Raises FileNotFound if the client is not installed."""
        if self.path and not self.path.parent.is_dir():
            raise FileNotFound(f"There is no folder at {self.path.parent}. Create it, or check --path.")
        destination = self.file_in_use(client)
        if destination:
            return destination
        problem = f"{client.name} was not found"
        files = self.files(client)
        if files:
            problem += f" (looked for {', '.join(map(str, files))})"
        raise FileNotFound(f"{problem}. Start it once, or name its file with --path.")

    def _change_each_entry(self, client: Client, change: Callable[[ClientFile], Change]) -> list[Change]:
        """Apply the change to each of the client's files that has an entry for capsift.

        That includes files at the client's former locations, where an earlier install may have left an entry.
        """
        changes = []
        for path in self.files(client):
            try:
                file = ClientFile(client, path)
                if file.entry is not None:
                    changes.append(change(file))
            except CapsiftError as error:
                changes.append(Change(client.id, "failed", detail=str(error)))
        return changes or [Change(client.id, "not installed")]

    def _add_or_update_entry(self, file: ClientFile, spec: EntrySpec) -> Change:
        client = file.client
        has_secrets = bool(spec.secrets)
        if file.entry is None:
            return self._save(file, entry_editing.new_entry(client, spec), "installed", private=has_secrets)

        updated = entry_editing.updated_entry(client, spec, file.entry)
        if updated is None:  # the existing entry has no command to update
            has_settings_to_apply = spec.flags or spec.secrets
            result: Result = "failed" if has_settings_to_apply else "unchanged"
            detail = "The entry starts no command, so it was left as it is. Uninstall first to replace it."
            return Change(client.id, result, str(file.path), detail=detail)
        if updated == file.entry:
            return Change(client.id, "unchanged", str(file.path))
        return self._save(file, updated, "updated", private=has_secrets)

    def _save(self, file: ClientFile, entry: Entry | None, result: Result, *, private: bool = False) -> Change:
        """Write the entry to the client's file, or remove the existing one if `entry` is None."""
        change = Change(file.client.id, result, str(file.path))
        masked_entry = None
        if entry is not None:
            masked_entry = entry_editing.without_secrets(file.client, entry)
        if self.dry_run:
            file.text_with(entry)  # raises if the real run would
            change.entry = masked_entry
            return change

        program = None
        # The client's own CLI is preferred for editing its file, but not for an entry with a credential, which other
        # users could read in that process's arguments.
        has_credential = masked_entry != entry
        if not has_credential and not self.path:
            program = client_cli(file.client, self.machine.environment.get("PATH", ""))
        backup = file.save(entry, private=private, program=program)
        if backup:
            change.backup = str(backup)
        if private:
            change.detail = "The file holds a credential, so only you can read it now."
        return change
