"""Replies for people. Captured text is printed as text: never as markup, never with its control characters."""

import re
from collections.abc import Iterator
from typing import Any

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from capsift.progress import Job
from capsift.replies.envelope import to_json
from capsift.tools.framework.runner import Outcome
from capsift.wording import visible

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_CALL = re.compile(r'(?:^|(?<=, ))([a-z_]+)(?:\(((?:\w+=(?:\w+|"[\w .=-]*")(?:, )?)*)\))?(?=$|, )')
_PIPE_WIDTH = 4000
_INLINE = 90


def progress_bar(job: Job) -> Live:
    def draw() -> RenderableType:
        line = Table.grid(padding=(0, 1))
        if job.stage:
            line.add_row(job.stage, ProgressBar(1, job.fraction, width=40), f"{job.fraction:.0%}")
        return line

    return Live(console=Console(stderr=True), get_renderable=draw, transient=True, refresh_per_second=5)


def render(outcome: Outcome) -> None:
    console = Console(stderr=not outcome.succeeded, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    if not outcome.succeeded:
        error = outcome.envelope["error"]
        console.print(Text.assemble((f"{error['error_type']}: ", "bold red"), _plain(error["message"])))
        return
    data = dict(outcome.envelope["data"])
    for key in ("script", "report"):
        if isinstance(data.get(key), str):
            # It alone goes to standard output, so that it can be redirected into a file.
            print(_plain(data.pop(key)) if console.is_terminal else data.pop(key), end="")
            console.stderr = True
    coverage, next_offset = data.pop("coverage", []), data.pop("next_offset", None)
    if data.get("findings") == [] and not data.get("total"):
        console.print("No findings.")
        data = {key: value for key, value in data.items() if key not in ("severities", "total")}
    for key, value in data.items():
        if key == "rows" and "columns" in data:
            console.print(_table(data["columns"], value), soft_wrap=False)
        elif key != "columns" and value != []:
            for line in _lines(key, value, ""):
                line.rstrip()
                console.print(line)
    if next_offset is not None:
        console.print(f"More follows: repeat with --offset {next_offset}", style="dim")
    for note in coverage:
        console.print(f"Note: {_plain(note)}", style="yellow")


def _plain(value: Any) -> str:
    if isinstance(value, list) and all(not isinstance(item, dict | list) for item in value):
        listed = ", ".join(map(_plain, value))
        return f"[{listed}]" if value and isinstance(value[0], int) else listed  # or one index reads as a count
    if value is None:
        return "-"
    text = value.replace("\r\n", "\n") if isinstance(value, str) else to_json(value)
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", visible(text))


def _table(columns: list[str], rows: list[Any]) -> Table:
    table = Table(box=None, pad_edge=False)
    rows = [row if isinstance(row, list) else [row] for row in rows]
    for position, name in enumerate(columns):
        cells = [row[position] for row in rows if position < len(row)]
        is_number = all(cell is None or isinstance(cell, int | float) for cell in cells)
        is_short = max((len(_plain(cell)) for cell in cells), default=0) < 20
        table.add_column(
            Text(_plain(name)), justify="right" if is_number else "left", overflow="fold", no_wrap=is_short
        )
    for row in rows:
        table.add_row(*(Text(_plain(cell).replace("\n", "\\n")) for cell in row))
    return table


def _lines(key: str, value: Any, indent: str) -> Iterator[Text]:
    label = Text.assemble(indent, (f"{_plain(key)}: " if key else "- ", "cyan"))
    if isinstance(value, dict) and value:
        inner = [line for name, item in value.items() if item != [] for line in _lines(name, item, indent + "  ")]
        if not key and len(to_json(value)) <= _INLINE:
            yield label + Text("  ").join(line[len(indent) + 2 :] for line in inner)
        elif key or not inner:
            yield from (label, *inner)
        else:  # an item of a list starts on the line of its dash
            yield from (label + inner[0][len(indent) + 2 :], *inner[1:])
    elif isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        yield label
        for item in value:
            is_header = key in ("headers", "trailers") and isinstance(item, list) and len(item) == 2
            name, shown = item if is_header else ("", item)
            yield from _lines(name, shown, indent + "  ")
    elif key == "lines" and isinstance(value, list):
        yield from (Text(_plain(line)) for line in value)
    elif "\n" in (text := _plain(value)):
        yield from (label, Text(text))
    else:
        yield label + Text(_CALL.sub(_as_command, text) if key in ("call", "next") else text)


def _as_command(call: re.Match[str]) -> str:
    """`get_request(index=2)` as it is typed here."""
    flags = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*"|[^,]+)', call[2] or "")
    return " ".join(
        [
            call[1].replace("_", "-"),
            *(f"--{name.replace('_', '-')} {value}".removesuffix(" true") for name, value in flags),
        ]
    )
