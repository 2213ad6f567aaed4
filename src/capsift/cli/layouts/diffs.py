"""Shows diff_captures' reply: the findings on two captures, or the differences between two requests.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

from typing import Any

from capsift.wording import counted

from .findings import check_results
from .printable_values import inline
from .screen import INDENT, Screen


def diff_captures(screen: Screen, data: dict[str, Any]) -> None:
    if "findings" not in data:  # two single requests were compared
        _write_differences(screen, data)
        return
    verdict = "the same flow" if data.pop("same_flow") else "different flows"
    matched = counted(data.pop("matched"), "[request matches|requests match]")
    screen.paragraph(f"The captures show {verdict}: {matched}, {data.pop('new')} new, {data.pop('gone')} gone.")
    check_results(screen, data)


def _write_differences(screen: Screen, data: dict[str, Any]) -> None:
    del data["columns"]  # not shown, since the rows are written as a diff instead of a table
    if data["total"]:
        screen.heading(f"{counted(data['total'], '[difference|differences]')}: - is the first request, + the second.")
    else:
        screen.heading("No differences.")
    screen.blank_line()
    for side, where, before, after in data.pop("rows"):
        screen.paragraph((f"{inline(side)} {inline(where)}", "cyan"), hanging=INDENT * 2)
        _write_diff_line(screen, "-", before, "red")
        _write_diff_line(screen, "+", after, "green")
    set_aside = data.pop("set_aside")
    if set_aside:
        screen.blank_line()
        screen.paragraph(f"Set aside, as expected to differ: {inline(set_aside)}", hanging=INDENT)


def _write_diff_line(screen: Screen, sign: str, value: Any, style: str) -> None:
    """Write one request's value. None means that it lacks the field, and empty text is shown as quotes."""
    if value is not None:
        screen.paragraph((inline(value) or '""', style), indent=f"{INDENT}{sign} ", hanging=INDENT * 2)
