"""The options that the installer's commands share, and what they select."""

from collections.abc import Sequence
from pathlib import Path

import click

from capsift import tools
from capsift.cli.setting_flags import current_settings, given_flags
from capsift.installer.clients import Client, Machine, all_clients, client_named
from capsift.installer.entry_spec import EntrySpec, spec_for
from capsift.installer.install_operations import Installer

ALL = "all"

client_option = click.option(
    "--client", "names", multiple=True, metavar="NAME", help="A name from `capsift clients`, or all; repeatable"
)
path_option = click.option(
    "--path", type=click.Path(dir_okay=False, path_type=Path), help="The settings file of the one --client"
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and write nothing")
format_option = click.option(
    "--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True
)


def names_specific_clients(names: Sequence[str]) -> bool:
    """Return whether --client names particular clients, and is neither missing nor `all`."""
    return bool(names) and ALL not in names


def clients_for(names: Sequence[str]) -> list[Client]:
    """Return the named clients, or else every one. Raises InvalidParameter for an unknown name."""
    named = [client_named(name) for name in names if name != ALL]  # An unknown name is an error even beside `all`.
    if not names_specific_clients(names):
        return all_clients()
    return [client for client in all_clients() if client in named]


def installer_for(names: Sequence[str], path: Path | None, dry_run: bool = False) -> Installer:
    if path:
        if len(names) != 1 or ALL in names:
            raise click.UsageError("--path needs exactly one --client, which tells the file's form.")
        path = path.expanduser().absolute()
    return Installer(Machine.current(), path, dry_run)


def spec_from_flags() -> EntrySpec:
    """Return what capsift's entry in a client's settings should contain, given this command line's flags."""
    settings = current_settings()
    tools.offered(settings)  # raises for a misspelt toolset now, rather than when a client starts the server
    return spec_for(settings, given_flags())
