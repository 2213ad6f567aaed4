"""Collects the lines of a reply, wrapped to the terminal's width."""

import locale
import os
import sys
from typing import NamedTuple

from rich.text import Text

from capsift.cli.next_commands import NextCommands

from .line_breaking import GLUE, line_spans

INDENT = "  "

Part = str | Text | tuple[str, str]
"""Text that is safe to print, perhaps with a style. Captured text must have gone through `printable_values.inline`."""


class Glyphs(NamedTuple):
    branch: str
    last_branch: str
    rail: str
    """The vertical line that leads down to a later branch."""
    ellipsis: str


UNICODE = Glyphs("├─ ", "└─ ", "│  ", "…")
ASCII = Glyphs("|- ", "`- ", "|  ", "...")


def terminal_glyphs() -> Glyphs:
    """Return ASCII for a terminal that may lack Unicode, such as the old Windows console."""
    if sys.platform == "win32":
        has_unicode = "WT_SESSION" in os.environ or "TERM_PROGRAM" in os.environ
    else:
        has_unicode = "utf" in locale.getencoding().lower()
    return UNICODE if has_unicode else ASCII


class Node(NamedTuple):
    """A line of a tree, with what hangs under it."""

    label: Part
    children: tuple["Node", ...] = ()


class Screen:
    def __init__(self, width: int, glyphs: Glyphs, commands: NextCommands) -> None:
        self.width = width
        self.glyphs = glyphs
        self.commands = commands
        self.lines: list[Text] = []

    def line(self, *parts: Part) -> None:
        """Add a line as it is. If it is too long, the terminal wraps it, and it can still be copied whole."""
        line = Text.assemble(*parts)
        line.plain = line.plain.replace(GLUE, " ").rstrip(" ")
        self.lines.append(line)

    def paragraph(self, *parts: Part, indent: str = "", hanging: str | None = None) -> None:
        """Add a paragraph. Its first line starts with `indent`, and the others with `hanging` if that is given."""
        if hanging is None:
            hanging = indent
        text = Text.assemble(*parts)
        prefix = indent
        for span in line_spans(text.plain, self.width - len(indent), self.width - len(hanging)):
            self.line((prefix, "dim"), text[span])
            prefix = hanging

    def blank_line(self) -> None:
        """Add an empty line, unless it would be the first or follow another."""
        if self.lines and self.lines[-1].plain:
            self.lines.append(Text())

    def heading(self, *parts: Part) -> None:
        self.blank_line()
        self.paragraph(Text.assemble(*parts, style="bold"), hanging=INDENT)

    def command(self, line: str | None, indent: str = INDENT) -> None:
        """Add a command on a line of its own, with nothing around it that would spoil a paste."""
        if line:
            self.line(indent, (line, "green"))

    def tree(self, nodes: list[Node] | tuple[Node, ...], indent: str = "") -> None:
        for number, node in enumerate(nodes, start=1):
            is_last = number == len(nodes)
            if is_last:
                branch = self.glyphs.last_branch
                child_indent = indent + " " * len(self.glyphs.rail)
            else:
                branch = self.glyphs.branch
                child_indent = indent + self.glyphs.rail
            # If the label wraps, a rail beside its further lines leads down to its children.
            hanging = child_indent + (self.glyphs.rail if node.children else INDENT)
            self.paragraph(node.label, indent=indent + branch, hanging=hanging)
            self.tree(node.children, child_indent)
