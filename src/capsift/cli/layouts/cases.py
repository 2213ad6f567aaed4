"""Shows investigate's reply: a case with its findings, one finding, or the list of playbooks and cases.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

from typing import Any

from .fields import write_fields, write_remaining_fields
from .findings import tally, title, write_evidence
from .printable_values import inline, moment
from .screen import INDENT, Screen
from .tables import write_table

_SHOWN_OF_FINDING = ("id", "kind", "severity", "confidence", "status", "mitre", "summary", "evidence", "time")


def investigate(screen: Screen, data: dict[str, Any]) -> None:
    is_listing = "playbooks" in data
    is_whole_case = "resumed" in data  # a case's reply always has this key, which is false for a new case
    if is_listing:
        _write_playbooks_and_cases(screen, data)
        return
    if is_whole_case:
        _write_case(screen, data)
        return
    # The reply is about one entry. Only a finding has a layout.
    if _is_finding(data["entry"]):
        _write_finding(screen, data.pop("case"), dict(data.pop("entry")))


def _write_playbooks_and_cases(screen: Screen, data: dict[str, Any]) -> None:
    playbooks = [[name, purpose] for name, purpose in data.pop("playbooks").items()]
    write_table(screen, ["playbook", "purpose"], playbooks)
    screen.heading("Cases")
    write_table(screen, data.pop("columns"), data.pop("rows"))


def _is_finding(entry: dict[str, Any]) -> bool:
    return all(key in entry for key in ("severity", "summary", "evidence"))


def _write_finding(screen: Screen, case: str, finding: dict[str, Any]) -> None:
    screen.paragraph(f"{inline(finding['id'])} ", title(finding), f" in case {inline(case)}", hanging=INDENT)
    screen.paragraph(inline(finding["summary"]), indent=INDENT)
    write_evidence(screen, finding, INDENT)
    events = finding.pop("events", [])
    if events:
        screen.heading("Events")
    for event in events:
        screen.paragraph((_time_and_place(event), "dim"), indent=INDENT)
        screen.paragraph(inline(event["text"]), indent=INDENT * 2)
    screen.blank_line()
    details = {key: value for key, value in finding.items() if key not in _SHOWN_OF_FINDING}
    write_fields(screen, {**details, "numbers": finding["evidence"].get("numbers", {})})


def _time_and_place(event: dict[str, Any]) -> str:
    facts = []
    if event.get("time"):
        facts.append(moment(event["time"]))
    if event.get("frame") is not None:
        facts.append(f"frame {event['frame']}")
    if event.get("index") is not None:
        facts.append(f"request {event['index']}")
    return ", ".join(facts)


def _write_case(screen: Screen, data: dict[str, Any]) -> None:
    name = data.pop("case")
    _write_case_header(screen, name, data)

    findings = data.pop("findings")
    screen.heading(tally(data["total"], data.pop("severities", {})))
    for finding in findings:
        screen.blank_line()
        screen.paragraph(f"{inline(finding['id'])} ", title(finding), hanging=INDENT)
        screen.paragraph(inline(finding["summary"]), indent=INDENT)

    run = data.pop("run", None)
    if run:
        _write_playbook_run(screen, run)
    screen.blank_line()
    write_remaining_fields(screen, data, leave=["total"])  # the heading above has given the total

    screen.heading("Next")
    if findings:
        screen.command(screen.commands.for_tool("investigate", case=name, show=findings[0]["id"]))
    screen.command(screen.commands.for_tool("generate_report", case=name))


def _write_case_header(screen: Screen, name: str, data: dict[str, Any]) -> None:
    capture = data.pop("capture")
    verb = "Resumed" if data.pop("resumed") else "Opened"
    screen.heading(f"{verb} case {inline(name)}")
    screen.line(f"{inline(capture['source'])} ({inline(capture['state'])})")
    if "updated" in data:
        screen.paragraph(f"Updated {moment(data.pop('updated'))}.")
    if "conclusion" in data:
        screen.heading("Conclusion")
        screen.paragraph(inline(data.pop("conclusion")), indent=INDENT)


def _write_playbook_run(screen: Screen, run: dict[str, Any]) -> None:
    screen.heading(f"Playbook {inline(run['playbook'])}")
    columns = ["id", "step", "tool", "status", "detail"]
    rows = []
    for step in run["steps"]:
        rows.append([step.get(column) for column in columns])
    write_table(screen, columns, rows, INDENT)
