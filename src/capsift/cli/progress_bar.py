"""Draws a running tool's progress on standard error."""

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from capsift.progress import Job


def progress_bar(job: Job) -> Live:
    def draw() -> RenderableType:
        line = Table.grid(padding=(0, 1))
        if job.stage:
            line.add_row(job.stage, ProgressBar(total=1, completed=job.fraction, width=40), f"{job.fraction:.0%}")
        return line

    return Live(console=Console(stderr=True), get_renderable=draw, transient=True, refresh_per_second=5)
