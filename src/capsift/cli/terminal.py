"""Prints a tool's progress and its reply: laid out at a terminal, and as plain fields into a pipe or a file."""

import sys

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from capsift.progress import Job
from capsift.tools.framework.runner import Outcome

from . import piped_output
from .next_commands import NextCommands


def progress_bar(job: Job) -> Live:
    def draw() -> RenderableType:
        line = Table.grid(padding=(0, 1))
        if job.stage:
            line.add_row(job.stage, ProgressBar(total=1, completed=job.fraction, width=40), f"{job.fraction:.0%}")
        return line

    return Live(console=Console(stderr=True), get_renderable=draw, transient=True, refresh_per_second=5)


def render(outcome: Outcome, tool_name: str, commands: NextCommands) -> None:
    """Print the reply to stdout, or a failed call's error to stderr."""
    console = Console(stderr=not outcome.succeeded, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not outcome.succeeded:
        piped_output.print_error(console, outcome.envelope["error"])
        return
    data = dict(outcome.envelope["data"])
    if not sys.stdout.isatty():
        piped_output.print_reply(console, data)
        return

    from .layouts import lay_out
    from .layouts.screen import Screen, terminal_glyphs

    # This takes a script or a report out of `data` and prints it. What remains of such a reply goes to stderr.
    piped_output.print_document(console, data)
    screen = Screen(console.width, terminal_glyphs(), commands)
    lay_out(screen, tool_name, data)
    for line in screen.lines:
        console.print(line)
