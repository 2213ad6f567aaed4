"""Shows the summaries of a capture and of one protocol: open_capture and analyze_protocol.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

from typing import Any

from capsift.wording import counted, size

from .fields import write_remaining_fields, write_suggestions
from .line_breaking import glued
from .printable_values import duration, inline, moment
from .screen import INDENT, Screen
from .tables import write_table

_COUNTS = ("hosts", "statuses", "classes", "connections", "protocols")


def open_capture(screen: Screen, data: dict[str, Any]) -> None:
    name = data.pop("name")
    file_facts = [inline(data.pop(key)) for key in ("format", "producer", "link_type") if data.get(key)]
    data.pop("producer", None)  # An empty producer is still in `data`, and would be shown with the remaining fields.
    screen.heading(f"Opened as {inline(name)}", (f" ({', '.join(file_facts)})", "not bold"))
    screen.line(inline(data.pop("source")))
    screen.blank_line()
    screen.paragraph(" ".join(_pop_totals_as_sentences(data)))

    screen.blank_line()
    _write_counts(screen, data)
    suggestions = data.pop("next")
    write_remaining_fields(screen, data)
    if suggestions:
        screen.heading("Next")
        # The commands use the capture's name, not its path, because the name carries its options, such as a key log.
        screen.commands = screen.commands.about(name)
        write_suggestions(screen, suggestions)


def _write_counts(screen: Screen, data: dict[str, Any]) -> None:
    """Write a line such as "statuses: 200 (31), 404 (2)" for each of `_COUNTS` that the reply has."""
    host_count = data.pop("host_count", 0)
    for key in _COUNTS:
        counts = data.pop(key, None) or {}
        items = [glued(f"{inline(label)} ({inline(count)})") for label, count in counts.items()]
        if key == "hosts" and host_count > len(counts):
            items.append(glued(f"and {host_count - len(counts)} more"))
        if items:
            screen.paragraph((f"{key}: ", "cyan"), ", ".join(items), hanging=INDENT)


def _pop_totals_as_sentences(data: dict[str, Any]) -> list[str]:
    sentences = [_pop_amount_and_time(data)]
    if "errors" in data:
        failed = data.pop("errors") or "None"  # as in "None failed."
        sent = size(data.pop("request_bytes"))
        received = size(data.pop("response_bytes"))
        sentences += [f"{failed} failed.", f"Bodies: {sent} sent, {received} received."]
    median = data.pop("p50_ms", None)
    p95 = data.pop("p95_ms", None)
    longest = data.pop("max_ms", None)
    if median is not None:
        sentences.append(f"Times: median {duration(median)}, p95 {duration(p95)}, longest {duration(longest)}.")
    return sentences


def _pop_amount_and_time(data: dict[str, Any]) -> str:
    """Return a sentence such as "40 requests in 3.2 s, from 2026-03-01 09:30:05 UTC."."""
    if "requests" in data:
        sentence = counted(data.pop("requests"), "[request|requests]")
    else:
        sentence = f"{counted(data.pop('packets', 0), '[packet|packets]')} ({size(data.pop('bytes', 0))})"
    span_s = data.pop("span_s", None)
    if span_s:
        sentence += f" in {duration(span_s * 1000)}"
    started = data.pop("started", None)
    if started:
        sentence += f", from {glued(moment(started))}"
    return f"{sentence}."


def analyze_protocol(screen: Screen, data: dict[str, Any]) -> None:
    """Show a protocol's totals, the table of its chosen view, and the first rows of its other views."""
    screen.heading(f"{inline(data.pop('protocol'))}: {counted(data.pop('packets', 0), '[packet|packets]')}")
    view = data.pop("view", "")
    columns = data.pop("columns", [])
    rows = data.pop("rows", [])
    previews = data.pop("views", {})
    write_remaining_fields(screen, data, leave=["total"])
    if view:
        screen.heading(inline(view))
        write_table(screen, columns, rows, INDENT)
    for name, preview in previews.items():
        title = inline(name)
        if preview["total"] > len(preview["rows"]):
            title += f" ({len(preview['rows'])} of {preview['total']}: see --view {inline(name)})"
        screen.heading(title)
        write_table(screen, preview["columns"], preview["rows"], INDENT)
