"""The commands that put capsift into MCP clients, and check on it."""

import json
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from capsift import tools
from capsift.cli.setting_flags import current_settings, given_flags
from capsift.errors import CapsiftError
from capsift.installer import changes, entries
from capsift.installer.changes import Change, Installer, State
from capsift.installer.client_file import snippet
from capsift.installer.clients import Client, Machine, all_clients, named
from capsift.installer.doctor import Check, check_clients, check_machine

_ALL = "all"
_COLOURS = {"failed": "red", "unreadable": "red", "warning": "yellow", "ok": "green", "installed": "green"}
_WOULD = {"installed": "would install", "updated": "would update", "removed": "would remove"}

_client = click.option(
    "--client", "names", multiple=True, metavar="NAME", help="A name from `capsift clients`, or all; repeatable"
)
_path = click.option(
    "--path", type=click.Path(dir_okay=False, path_type=Path), help="The settings file of the one --client"
)
_dry_run = click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing")
_format = click.option("--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True)


def _editing(function: Callable[..., None]) -> click.Command:
    return click.command()(_client(_path(_dry_run(_format(function)))))


@_editing
def install(names: tuple[str, ...], path: Path | None, dry_run: bool, output: str) -> None:
    """Add capsift to MCP clients.

    Settings given as flags, such as --allowed-dirs or --read-only, go into the entry.
    """
    installer, wish = _installer(names, path, dry_run), _wish()
    clients = _chosen(installer, names, ("detected", "installed", "unreadable"))
    made = [change for client in clients for change in installer.install(client, wish)]
    doubles = [advice for _, advice in installer.double_entries()]
    _report(made, [*changes.cautions(wish, given_flags()), *doubles], dry_run, output)


@_editing
def update(names: tuple[str, ...], path: Path | None, dry_run: bool, output: str) -> None:
    """Point existing entries at this capsift.

    What you added to an entry stays. Settings given as flags replace those of the same name.
    """
    installer, wish = _installer(names, path, dry_run), _wish()
    clients = _chosen(installer, names or [_ALL], ("installed", "unreadable"))
    made = [change for client in clients for change in installer.update(client, wish)]
    _report(made, list(changes.cautions(wish, given_flags())), dry_run, output)


@_editing
def uninstall(names: tuple[str, ...], path: Path | None, dry_run: bool, output: str) -> None:
    """Take capsift out of MCP clients."""
    installer = _installer(names, path, dry_run)
    clients = _chosen(installer, names, ("installed", "unreadable"))
    _report([change for client in clients for change in installer.uninstall(client)], [], dry_run, output)


@click.command()
@_client
@_format
def clients(names: tuple[str, ...], output: str) -> None:
    """List the MCP clients, their files, and which have capsift."""
    installer = Installer(Machine.current())
    rows = [
        {"client": client.id, "name": client.name, "state": state, "path": path and str(path)}
        | {"confirmed": client.confirmed, "source": client.source, "checked": client.checked}
        for client, state, path in map(installer.presence, _named_or_every(names))
    ]
    if output == "json":
        _print_json({"clients": rows})
        return
    for row in rows:
        location = "confirmed" if row["confirmed"] else "unconfirmed"
        click.echo(f"{row['client']:<17}{_coloured(str(row['state']), 12)}{location:<13}{row['path'] or '-'}")


@click.command()
@click.option("--client", "name", metavar="NAME", help="Print it in this client's form")
@click.option(
    "--format", "output", type=click.Choice(["json", "codex-toml"]), help="...or in this one  [default: json]"
)
def config(name: str | None, output: str | None) -> None:
    """Print the entry, to add it to a client by hand."""
    client = named(name or ("codex" if output == "codex-toml" else "claude-desktop"))
    if output and not output.endswith(client.format):
        raise click.UsageError(f"{client.name} does not read {output}. Leave out --format.")
    click.echo(snippet(client, entries.fulfilled(client, _wish()) or {}), nl=False)


@click.command()
@_client
@_path
@_format
def doctor(names: tuple[str, ...], path: Path | None, output: str) -> None:
    """Check Wireshark, capture rights, the proxy, the store and each client's entry."""
    checks = []
    for check in _checks(_installer(names, path), names):
        checks.append(check)
        if output == "text":
            click.echo(f"{_coloured(check.status, 9)}{check.name}: {check.detail}")
            if check.fix:
                click.echo(f"{'':9}Fix: {check.fix}")
    healthy = all(check.status != "failed" for check in checks)
    if output == "json":
        _print_json({"success": healthy, "checks": checks})
    click.get_current_context().exit(0 if healthy else 1)


def _checks(installer: Installer, names: Sequence[str]) -> Iterator[Check]:
    clients = _named_or_every(names)
    try:
        settings = current_settings()
        tools.offered(settings)
    except CapsiftError as error:
        yield Check("settings", "failed", str(error), "Correct that; the machine cannot be checked until then.")
    else:
        yield from check_machine(settings)
    yield from check_clients(installer, clients, required=bool(names) and _ALL not in names)


def _installer(names: Sequence[str], path: Path | None, dry_run: bool = False) -> Installer:
    if path and (len(names) != 1 or _ALL in names):
        raise click.UsageError("--path needs exactly one --client, which tells the file's form.")
    return Installer(Machine.current(), path and path.expanduser().absolute(), dry_run)


def _wish() -> entries.EntrySpec:
    settings = current_settings()
    tools.offered(settings)  # a misspelt toolset would otherwise show only when a client starts the entry
    return entries.wish_for(settings, given_flags())


def _named_or_every(names: Sequence[str]) -> list[Client]:
    chosen = [named(name) for name in names if name != _ALL]
    return [client for client in all_clients() if client in chosen or not names or _ALL in names]


def _chosen(installer: Installer, names: Sequence[str], states: Sequence[State]) -> list[Client]:
    """The clients that were named, those in these states for `all`, or else the user's pick of them."""
    chosen = _named_or_every(names)
    if names and _ALL not in names:
        return chosen
    offered = [found for found in map(installer.presence, chosen) if found.state in states]
    if names or not offered:
        return [found.client for found in offered]
    if not sys.stdin.isatty():
        choices = ", ".join(found.client.id for found in offered)
        raise click.UsageError(f"Name the clients with --client, or pass --client all. Found here: {choices}.")
    for number, (client, state, path) in enumerate(offered, 1):
        click.echo(f"{number:>3}  {client.name:<26}{_coloured(state, 12)}{path}", err=True)
    by_number = {str(number): found.client for number, found in enumerate(offered, 1)}

    def pick(answer: str) -> list[Client]:
        words = list(by_number) if answer.strip() == _ALL else answer.replace(",", " ").split()
        if not set(words) <= set(by_number):
            raise click.BadParameter(f"Give numbers from 1 to {len(offered)}.")
        return [by_number[word] for word in dict.fromkeys(words)]

    picked: list[Client] = click.prompt("Which? Numbers, or all", value_proc=pick, err=True)
    return picked


def _report(made: Sequence[Change], notes: list[str], dry_run: bool, output: str) -> None:
    context = click.get_current_context()
    succeeded = all(change.result != "failed" for change in made) and bool(made or context.command is not install)
    if not made:
        notes = ["No client was found for this. `capsift clients` shows where capsift looks."]
    elif not dry_run and any(change.result in _WOULD for change in made):
        notes.append("Restart the client for the change to take effect.")
    if output == "json":
        _print_json({"success": succeeded, "dry_run": dry_run, "changes": made, "notes": notes})
    else:
        for change in made:
            result = _WOULD.get(change.result, change.result) if dry_run else change.result
            backup = change.backup and f"Backup: {change.backup}"
            entry = json.dumps(change.entry) if change.entry else ""
            lines = filter(None, (change.path, change.detail, backup, entry))
            click.echo(f"{change.client:<17}{_coloured(result, 15)}" + f"\n{'':32}".join(lines))
        for note in notes:
            click.echo(note)
    context.exit(0 if succeeded else 1)


def _coloured(word: str, width: int) -> str:
    return click.style(word.ljust(width), fg=_COLOURS.get(word))


def _print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)).decode())


COMMANDS = [install, update, uninstall, clients, config, doctor]
