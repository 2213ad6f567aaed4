"""Output helpers shared by the installer's commands: coloured status columns, and JSON."""

from typing import Any

import click
import msgspec

CLIENT_ID_WIDTH = 17
STATE_WIDTH = 12

_COLOURS = {"failed": "red", "unreadable": "red", "warning": "yellow", "ok": "green", "installed": "green"}


def status_cell(status: str, width: int) -> str:
    """Return the word padded to a column's width, in its colour."""
    return click.style(status.ljust(width), fg=_COLOURS.get(status))


def print_json(value: Any) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)).decode())
