"""Lays a reply out for a person at a terminal.

A tool's layout pops from the reply the fields that it shows. Whatever it leaves is shown field by field, so a tool
without a layout, or a field that its layout does not know, is never lost.
"""

from collections.abc import Callable
from typing import Any

from capsift.component_failures import log_traceback

from . import cases, cookies, diffs, exchanges_and_streams, findings, overviews, request_chains, traces
from .fields import write_fields
from .printable_values import inline
from .screen import INDENT, Screen

_LAYOUTS: dict[str, Callable[[Screen, dict[str, Any]], None]] = {
    "open_capture": overviews.open_capture,
    "analyze_protocol": overviews.analyze_protocol,
    "diagnose": findings.check_results,
    "detect_threats": findings.check_results,
    "diff_captures": diffs.diff_captures,
    "get_request": exchanges_and_streams.get_request,
    "follow_stream": exchanges_and_streams.follow_stream,
    "trace_value": traces.trace_value,
    "trace_request": request_chains.trace_request,
    "cookie_map": cookies.cookie_map,
    "token_map": traces.token_map,
    "investigate": cases.investigate,
}


def lay_out(screen: Screen, tool_name: str, reply: dict[str, Any]) -> None:
    data = dict(reply)
    coverage = data.pop("coverage", [])  # notes on what the tool could not examine
    next_offset = data.pop("next_offset", None)
    # A reply that was clipped has notes in place of items, which a layout would not expect.
    if tool_name in _LAYOUTS and "truncated" not in data:
        data = _run_layout(screen, tool_name, data)
    is_paged = "next_offset" in reply
    if is_paged:
        data.pop("total", None)  # It is stated below, if there are more pages.
    write_fields(screen, data)

    screen.blank_line()
    if next_offset is not None:
        screen.paragraph(_note_on_next_page(next_offset, reply.get("total")))
    for note in coverage:
        screen.paragraph((f"Note: {inline(note)}", "yellow"), hanging=INDENT)
    ends_with_blank_line = screen.lines and not screen.lines[-1].plain
    if ends_with_blank_line:
        screen.lines.pop()


def _note_on_next_page(next_offset: int, total: int | None) -> str:
    progress = f"Shown up to {next_offset} of {total}." if total else "More follows."
    return f"{progress} For more, repeat with --offset {next_offset}"


def _run_layout(screen: Screen, tool_name: str, data: dict[str, Any]) -> dict[str, Any]:
    """Run the tool's layout, and return the fields that it did not show. If it throws, that is all of them."""
    left_over = dict(data)
    try:
        _LAYOUTS[tool_name](screen, left_over)
    except Exception as error:
        log_traceback(f"The layout of {tool_name}", error)
        screen.lines.clear()
        return data
    return left_over
