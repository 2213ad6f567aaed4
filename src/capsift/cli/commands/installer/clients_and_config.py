"""The read-only commands `capsift clients`, which lists MCP clients, and `capsift config`, which prints an entry."""

from typing import Any

import click

from capsift.installer.client_file import snippet
from capsift.installer.clients import Machine, client_named
from capsift.installer.entry_editing import new_entry
from capsift.installer.install_operations import Installer, Presence

from .shared_options import client_option, clients_for, format_option, spec_from_flags
from .status_output import CLIENT_ID_WIDTH, STATE_WIDTH, print_json, status_cell

_LOCATION_WIDTH = 13


@click.command()
@client_option
@format_option
def clients(names: tuple[str, ...], output: str) -> None:
    """List the MCP clients, their files, and which have capsift."""
    installer = Installer(Machine.current())
    presences = [installer.presence(client) for client in clients_for(names)]
    if output == "json":
        print_json({"clients": [_as_json(presence) for presence in presences]})
        return
    for presence in presences:
        client_id = presence.client.id.ljust(CLIENT_ID_WIDTH)
        state = status_cell(presence.state, STATE_WIDTH)
        # Whether the location of the client's settings file has been verified.
        location = "confirmed" if presence.client.confirmed else "unconfirmed"
        click.echo(f"{client_id}{state}{location:<{_LOCATION_WIDTH}}{presence.path or '-'}")


def _as_json(presence: Presence) -> dict[str, Any]:
    client = presence.client
    return {
        "client": client.id,
        "name": client.name,
        "state": presence.state,
        "path": str(presence.path) if presence.path else None,
        "confirmed": client.confirmed,
        "source": client.source,
        "checked": client.checked,
    }


@click.command()
@click.option("--client", "name", metavar="NAME", help="Print it in this client's form")
@click.option(
    "--format", "output", type=click.Choice(["json", "codex-toml"]), help="...or in this one  [default: json]"
)
def config(name: str | None, output: str | None) -> None:
    """Print the entry, to add it to a client by hand."""
    default_name = "codex" if output == "codex-toml" else "claude-desktop"
    client = client_named(name or default_name)
    wanted_format = "toml" if output == "codex-toml" else output
    if wanted_format and wanted_format != client.format:
        raise click.UsageError(f"{client.name} does not read {output}. Leave out --format.")
    click.echo(snippet(client, new_entry(client, spec_from_flags())), nl=False)
