"""Chooses which MCP clients an installer command acts on, asking the user if `--client` was not given."""

import sys
from collections.abc import Sequence
from functools import partial

import click

from capsift.installer.clients import Client
from capsift.installer.install_operations import Installer, Presence, State

from .shared_options import ALL, clients_for, names_specific_clients
from .status_output import STATE_WIDTH, status_cell

_NAME_WIDTH = 26


def choose_clients(installer: Installer, names: Sequence[str], states: Sequence[State]) -> list[Client]:
    """Return the clients that `names`, the values of `--client`, select.

    `all` selects every client whose state is in `states`. Without any name, the user is asked to pick among those.
    """
    clients = clients_for(names)
    if names_specific_clients(names):
        return clients
    presences = [installer.presence(client) for client in clients]
    offered = [presence for presence in presences if presence.state in states]
    if ALL in names or not offered:
        return [presence.client for presence in offered]
    return _ask(offered)


def _ask(offered: list[Presence]) -> list[Client]:
    if not sys.stdin.isatty():
        ids = ", ".join(presence.client.id for presence in offered)
        raise click.UsageError(f"Name the clients with --client, or pass --client all. Found here: {ids}.")

    for number, presence in enumerate(offered, 1):
        state = status_cell(presence.state, STATE_WIDTH)
        click.echo(f"{number:>3}  {presence.client.name:<{_NAME_WIDTH}}{state}{presence.path}", err=True)
    parse_answer = partial(_parse_answer, offered)
    picked: list[Client] = click.prompt("Which? Numbers, or all", value_proc=parse_answer, err=True)
    return picked


def _parse_answer(offered: list[Presence], answer: str) -> list[Client]:
    """Return the clients that an answer such as `1, 3` or `all` picks."""
    by_number = {str(number): presence.client for number, presence in enumerate(offered, 1)}
    if answer.strip() == ALL:
        return list(by_number.values())
    numbers = answer.replace(",", " ").split()
    if any(number not in by_number for number in numbers):
        raise click.BadParameter(f"Give numbers from 1 to {len(offered)}.")
    return [by_number[number] for number in dict.fromkeys(numbers)]
