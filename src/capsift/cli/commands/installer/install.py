"""The commands `install`, `update` and `uninstall`, which edit capsift's entry in the settings of MCP clients."""

import json
from pathlib import Path

import click

from capsift.cli.setting_flags import given_flags
from capsift.installer.entry_spec import warnings_about
from capsift.installer.install_operations import Change

from .client_picker import choose_clients
from .proxy_offer import offer_proxy
from .shared_options import (
    ALL,
    client_option,
    dry_run_option,
    format_option,
    installer_for,
    path_option,
    spec_from_flags,
)
from .status_output import CLIENT_ID_WIDTH, print_json, status_cell

_RESULT_WIDTH = 15
_RESULTS_THAT_WRITE = ("installed", "updated", "removed")
_DRY_RUN_WORDING = {"installed": "would install", "updated": "would update", "removed": "would remove"}


@click.command()
@client_option
@path_option
@dry_run_option
@format_option
def install(names: tuple[str, ...], path: Path | None, dry_run: bool, output: str) -> None:
    """Add capsift to MCP clients.

    Settings given as flags, such as --allowed-dirs or --read-only, go into the entry. If mitmproxy is missing, it
    offers to set that up too.
    """
    installer = installer_for(names, path, dry_run)
    spec = spec_from_flags()
    changes = []
    for client in choose_clients(installer, names, states=("detected", "installed", "unreadable")):
        changes += installer.install(client, spec)
    notes = list(warnings_about(spec, given_flags()))
    notes += [duplicate.advice for duplicate in installer.double_entries()]
    if changes:
        notes += offer_proxy(may_ask=output == "text" and not dry_run)
    _report_and_exit(changes, notes, dry_run, output, needs_a_client=True)


@click.command()
@client_option
@path_option
@dry_run_option
@format_option
def update(names: tuple[str, ...], path: Path | None, dry_run: bool, output: str) -> None:
    """Point existing entries at this capsift.

    What you added to an entry stays. Settings given as flags replace those of the same name.
    """
    installer = installer_for(names, path, dry_run)
    spec = spec_from_flags()
    changes = []
    for client in choose_clients(installer, names or [ALL], states=("installed", "unreadable")):
        changes += installer.update(client, spec)
    notes = list(warnings_about(spec, given_flags()))
    _report_and_exit(changes, notes, dry_run, output)


@click.command()
@client_option
@path_option
@dry_run_option
@format_option
def uninstall(names: tuple[str, ...], path: Path | None, dry_run: bool, output: str) -> None:
    """Take capsift out of MCP clients."""
    installer = installer_for(names, path, dry_run)
    changes = []
    for client in choose_clients(installer, names, states=("installed", "unreadable")):
        changes += installer.uninstall(client)
    _report_and_exit(changes, [], dry_run, output)


def _report_and_exit(
    changes: list[Change], notes: list[str], dry_run: bool, output: str, *, needs_a_client: bool = False
) -> None:
    """Print the changes and exit. With `needs_a_client`, finding no client is a failure."""
    has_failed_change = any(change.result == "failed" for change in changes)
    lacks_needed_client = needs_a_client and not changes
    succeeded = not (has_failed_change or lacks_needed_client)
    shown_notes = _notes_to_show(changes, notes, dry_run)
    if output == "json":
        print_json({"success": succeeded, "dry_run": dry_run, "changes": changes, "notes": shown_notes})
    else:
        for change in changes:
            _print_change(change, dry_run)
        for note in shown_notes:
            click.echo(note)
    click.get_current_context().exit(0 if succeeded else 1)


def _notes_to_show(changes: list[Change], notes: list[str], dry_run: bool) -> list[str]:
    if not changes:
        return ["No client was found for this. `capsift clients` shows where capsift looks."]
    has_written = not dry_run and any(change.result in _RESULTS_THAT_WRITE for change in changes)
    if has_written:
        return [*notes, "Restart the client for the change to take effect."]
    return notes


def _print_change(change: Change, dry_run: bool) -> None:
    result: str = change.result
    if dry_run:
        result = _DRY_RUN_WORDING.get(result, result)
    lines = [text for text in (change.path, change.detail) if text]
    if change.backup:
        lines.append(f"Backup: {change.backup}")
    if change.entry:
        lines.append(json.dumps(change.entry))
    first_columns = change.client.ljust(CLIENT_ID_WIDTH) + status_cell(result, _RESULT_WIDTH)
    indent = " " * (CLIENT_ID_WIDTH + _RESULT_WIDTH)
    click.echo(first_columns + f"\n{indent}".join(lines))
