"""Prints a tool's reply: laid out at a terminal, and as plain fields into a pipe or a file."""

import sys
from typing import Any

from rich.console import Console
from rich.text import Text

from capsift.tools.framework.runner import Outcome

from . import piped_output
from .next_commands import NextCommands

# Output that is piped or redirected gets lines this wide, so that nothing is wrapped.
_PIPE_WIDTH = 4000


def render(outcome: Outcome, tool_name: str, commands: NextCommands) -> None:
    """Print the reply to stdout, or a failed call's error to stderr."""
    console = Console(stderr=not outcome.succeeded, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not outcome.succeeded:
        _print_error(console, outcome.envelope["error"])
        return
    data = dict(outcome.envelope["data"])
    is_piped = not sys.stdout.isatty()
    if is_piped and not console.is_terminal:
        console.width = _PIPE_WIDTH
    _pop_and_print_document(console, data)
    if is_piped:
        piped_output.print_reply(console, data)
    else:
        _print_laid_out(console, tool_name, data, commands)


def _print_error(console: Console, error: dict[str, str]) -> None:
    console.print(Text.assemble((f"{error['error_type']}: ", "bold red"), piped_output.plain(error["message"])))


def _pop_and_print_document(console: Console, data: dict[str, Any]) -> None:
    """If the reply holds a script or a report, print that and remove it from `data`.

    The console is then switched to standard error, so that redirecting the output saves only the document.
    """
    for key in ("script", "report"):
        if isinstance(data.get(key), str):
            document = data.pop(key)
            if console.is_terminal:
                document = piped_output.plain(document)
            print(document, end="")
            console.stderr = True


def _print_laid_out(console: Console, tool_name: str, data: dict[str, Any], commands: NextCommands) -> None:
    from .layouts import lay_out
    from .layouts.screen import Screen, terminal_glyphs

    screen = Screen(console.width, terminal_glyphs(), commands)
    lay_out(screen, tool_name, data)
    for line in screen.lines:
        console.print(line)
