"""Renders a report as one self-contained HTML page. Its Content Security Policy forbids scripts and remote content."""

from functools import cache
from typing import TYPE_CHECKING

from .outline import Line, Section, pieces
from .value_formatting import printable

if TYPE_CHECKING:
    from jinja2 import Template

_LONGEST_UNWRAPPED_CELL = 24


def render(report: Section) -> str:
    return _template().render(report=report)


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("capsift.cases.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(pieces=pieces, printable=printable)
    environment.tests.update(a=_is_a, short=_is_short)
    return environment.get_template("report.html")


def _is_a(value: object, class_name: str) -> bool:
    """Return whether the value is of this `outline` class. Templates use it as a test: `block is a "Table"`."""
    return type(value).__name__ == class_name


def _is_short(cell: Line) -> bool:
    return len("".join(pieces(cell))) <= _LONGEST_UNWRAPPED_CELL
