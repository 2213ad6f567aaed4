"""The report's "Method" section: the tool calls that each playbook made, and an excerpt of each reply."""

import json
from collections.abc import Iterator
from typing import Any

from capsift.cases.case import Case
from capsift.cases.model import Run, StepResult
from capsift.cases.reports.measurement_units import label_of, with_unit
from capsift.cases.reports.outline import Badge, Block, Code, Line, Paragraph, Section, Table
from capsift.cases.reports.value_formatting import as_text, timestamp_to_the_minute
from capsift.wording import shortened

_MAX_ROWS = 10
_LONGEST_CELL = 160


def method(case: Case) -> Iterator[Block]:
    for run in case.latest_runs():
        blocks: list[Block] = [_steps_table(case, run)]
        for result in case.steps(run):
            excerpt = list(_reply_excerpt(result))
            if excerpt:
                blocks.append(Section(f"{result.step}: {result.description or result.tool}", excerpt, folded=True))
        yield Section(f"Playbook {run.playbook}, run {timestamp_to_the_minute(run.at)}", blocks)


def _steps_table(case: Case, run: Run) -> Table:
    rows: list[list[Line]] = []
    for result in case.steps(run):
        rows.append([result.step, result.description, Code(_call_text(result)), Badge(result.status), result.detail])
    for step_id in case.unfinished(run):
        rows.append([step_id, "", "", Badge("not run"), ""])
    return Table(("Step", "Purpose", "Call", "Status", "Result"), rows)


def _call_text(result: StepResult) -> str:
    """Return the step's call on one line, such as `get_request(index=3)`."""
    arguments = []
    for name, value in result.arguments.items():
        if isinstance(value, str):
            value = " ".join(value.split())
        arguments.append(f"{name}={json.dumps(value, ensure_ascii=False, default=str)}")
    return f"{result.tool}({', '.join(arguments)})"


def _reply_excerpt(result: StepResult) -> Iterator[Block]:
    """Yield the checks that a step ran, or the first rows of the list that it returned."""
    reply = result.reply
    if result.tool == "follow_stream":
        return  # Its reply is mostly ciphertext. The case keeps it.
    if "checked" in reply:
        if reply["checked"]:
            yield Paragraph(f"Checked: {as_text(reply['checked'])}.")
        return
    columns, rows = _as_table(reply)
    if not rows:
        return
    shown = [_cells(columns, row) for row in rows[:_MAX_ROWS]]
    yield Table([label_of(name) for name in columns], shown)
    total = reply.get("total", len(rows))
    if total != len(shown):
        yield Paragraph(f"The first {len(shown)} of {total} rows.")


def _as_table(reply: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """Return the columns and rows of the reply's table, or else of its first list of objects."""
    if reply.get("rows") and "columns" in reply:
        return reply["columns"], reply["rows"]
    items = _first_list_of_objects(reply)
    columns: list[str] = []
    for item in items[:_MAX_ROWS]:
        columns += [name for name in item if name not in columns]
    rows = []
    for item in items:
        rows.append([item.get(name) for name in columns])
    return columns, rows


def _first_list_of_objects(reply: dict[str, Any]) -> list[dict[str, Any]]:
    for value in reply.values():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            # A reply that was too large ends its lists with a note, which is not an object.
            return [item for item in value if isinstance(item, dict)]
    return []


def _cells(columns: list[str], row: list[Any]) -> list[str]:
    """Return a row's cells as shortened text. Their secrets are already masked, so a cut cannot expose part of one."""
    return [shortened(with_unit(name, value), _LONGEST_CELL) for name, value in zip(columns, row, strict=False)]
