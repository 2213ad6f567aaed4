"""Tests capsift's entry in the settings of each MCP client, by launching the command that the entry gives."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from capsift.errors import CapsiftError
from capsift.installer.client_file import ClientFile
from capsift.installer.clients import Client
from capsift.installer.entry_editing import Entry, Launch, launch_of
from capsift.installer.install_operations import Installer

from .check_result import CheckResult
from .entry_launch import LaunchOutcome, try_launch


def check_clients(installer: Installer, clients: Iterable[Client], *, required: bool) -> Iterator[CheckResult]:
    """Check each client's entry. With `required`, a client without an entry is a failure."""
    checker = _EntryChecker(installer)
    clients_with_entry = []
    for client in clients:
        results = list(checker.check_files_of(client))
        yield from results
        if results:
            clients_with_entry.append(client)
        if required and not results:
            yield CheckResult(client.name, "failed", "It has no entry.", _install_advice(client))
    if not clients_with_entry and not required:
        yield CheckResult("clients", "warning", "No client has an entry.", "Run `capsift install`.")
    # A client that also reads another client's file may find capsift in both files.
    for double in installer.double_entries():
        if double.client in clients_with_entry:
            yield CheckResult.from_error(double.client.name, "warning", double.advice)


class _EntryChecker:
    def __init__(self, installer: Installer) -> None:
        self._installer = installer
        self._outcomes: dict[str, LaunchOutcome] = {}

    def check_files_of(self, client: Client) -> Iterator[CheckResult]:
        """Yield a result for each file that has an entry or cannot be read."""
        for path in self._installer.files(client):
            try:
                entry = ClientFile(client, path).entry
            except CapsiftError as error:
                yield CheckResult.from_error(client.name, "failed", error)
                continue
            if entry is not None:
                yield self._check_entry(client, path, entry)

    def _check_entry(self, client: Client, path: Path, entry: Entry) -> CheckResult:
        launch = launch_of(client, entry)
        has_client_variable = "${" in repr(launch)  # such as ${workspaceFolder}, in an argument or the environment
        if launch is None or has_client_variable:
            detail = f"The entry in {path} was not launched: it has no command, or one that only the client can expand."
            return CheckResult(client.name, "warning", detail, "Try it in the client.")

        outcome = self._launch_once(launch)
        detail = f"The entry in {path} {outcome.description}"
        if not outcome.works:
            fix = f"Run `capsift update --client {client.id}`, or uninstall and install to drop the entry's settings."
            return CheckResult(client.name, "failed", detail, fix)
        if entry.get("disabled") is True or entry.get("enabled") is False:
            return CheckResult(client.name, "warning", f"{detail}, but is switched off.", "Switch it on in the client.")
        file_in_use = self._installer.file_in_use(client)
        if path != file_in_use:
            detail = f"{detail}, but the client has a newer file, {file_in_use}."
            return CheckResult(client.name, "warning", detail, _install_advice(client))
        # A launch proves that the entry works, but not that the client reads this file. clients.toml records whether
        # the file's location has been confirmed.
        location = "confirmed" if client.confirmed else "unconfirmed"
        return CheckResult(client.name, "ok", f"{detail} (location {location})")

    def _launch_once(self, launch: Launch) -> LaunchOutcome:
        """Launch the entry, or return the outcome of an earlier identical launch.

        Most clients have the same entry, and a launch takes seconds.
        """
        key = repr(launch)
        if key not in self._outcomes:
            self._outcomes[key] = try_launch(launch)
        return self._outcomes[key]


def _install_advice(client: Client) -> str:
    return f"Run `capsift install --client {client.id}`."
