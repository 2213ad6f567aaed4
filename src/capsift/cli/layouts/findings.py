"""Shows the findings of diagnose, detect_threats and diff_captures, each symptom under its cause.

A layout pops from the reply's `data` the fields that it shows. `lay_out` shows whatever remains.
"""

from typing import Any, NamedTuple

import msgspec
from rich.text import Text

from capsift.cases.cause_chains import position_of_cause
from capsift.checks.findings import SEVERITIES, Finding
from capsift.replies.envelope import to_json
from capsift.wording import counted

from .line_breaking import glued
from .printable_values import inline, moment, numbered
from .screen import INDENT, Screen

_SEVERITY_STYLES = {"high": "bold red", "medium": "bold yellow", "low": "bold cyan", "info": "bold"}
_MOST_NAMED_CHECKS = 12


class _CauseTree(NamedTuple):
    finding: dict[str, Any]
    symptoms: list["_CauseTree"]


def check_results(screen: Screen, data: dict[str, Any]) -> None:
    screen.heading(tally(data["total"], data.pop("severities")))
    for tree in _cause_trees(data.pop("findings")):
        _write_root(screen, tree)

    screen.blank_line()
    checked = data.pop("checked")
    if len(checked) > _MOST_NAMED_CHECKS:
        screen.paragraph((f"{len(checked)} checks ran. --json names them, and has each finding's measurements.", "dim"))
    elif checked:
        screen.paragraph((f"Checked: {inline(checked)}.", "dim"), hanging=INDENT)
    for skipped in data.pop("not_checked"):
        label = f"Not checked: {inline(skipped['check'])}"
        screen.paragraph((label, "yellow"), f" ({inline(skipped['reason'])})", hanging=INDENT)


def tally(total: int, severities: dict[str, int]) -> str:
    """Return a sentence such as "3 findings: 1 high, 2 low."."""
    if not total:
        return "No findings."
    counts = [f"{severities[severity]} {severity}" for severity in reversed(SEVERITIES) if severities.get(severity)]
    if not counts:
        return f"{counted(total, '[finding|findings]')}."
    return f"{counted(total, '[finding|findings]')}: {', '.join(counts)}."


def title(finding: dict[str, Any]) -> Text:
    """Return a finding's title, such as "HIGH beacon (likely, ATT&CK T1071)". The status "open" is left out."""
    severity = inline(finding["severity"])
    remarks = [inline(finding[key]) for key in ("confidence", "status") if finding.get(key) not in (None, "open")]
    if finding.get("mitre"):
        remarks.append(f"ATT&CK {inline(finding['mitre'])}")
    return Text.assemble(
        (severity.upper(), _SEVERITY_STYLES.get(severity, "")),
        (f" {inline(finding['kind'])}", "bold"),
        f" ({', '.join(remarks)})",
    )


def _cause_trees(records: list[dict[str, Any]]) -> list[_CauseTree]:
    """Return a tree for each finding whose cause is not on this page, with its symptoms under it."""
    findings = [_as_finding(record) for record in records]
    trees = [_CauseTree(record, symptoms=[]) for record in records]
    roots = []
    for position, tree in enumerate(trees):
        # A cause comes before its symptoms. Looking only among the earlier findings rules out a cycle.
        cause_position = position_of_cause(findings[position], findings[:position])
        if cause_position is None:
            roots.append(tree)
        else:
            trees[cause_position].symptoms.append(tree)
    return roots


def _as_finding(record: dict[str, Any]) -> Finding:
    """Convert a reply's finding back. Its time is dropped, since a reply has text where `Finding` has a number."""
    return msgspec.json.decode(to_json({**record, "time": None}), type=Finding)


def _write_root(screen: Screen, tree: _CauseTree) -> None:
    finding = tree.finding
    screen.blank_line()
    screen.paragraph(title(finding), hanging=INDENT)
    screen.paragraph(inline(finding["summary"]), indent=INDENT)
    cause = finding.get("caused_by")
    if cause:  # A root's cause is on an earlier page, so it can only be named.
        sentence = f"Caused by {inline(cause['kind'])} at {inline(cause['server'])}, frame {cause['frame']}."
        screen.paragraph(sentence, indent=INDENT)
    write_evidence(screen, finding, INDENT)
    for symptom in tree.symptoms:
        _write_symptom(screen, symptom, INDENT)


def _write_symptom(screen: Screen, tree: _CauseTree, indent: str) -> None:
    finding = tree.finding
    branch = screen.glyphs.last_branch
    inner = indent + " " * len(branch)
    screen.blank_line()
    screen.paragraph("causes ", title(finding), indent=indent + branch, hanging=inner)
    screen.paragraph(inline(finding["summary"]), indent=inner)
    write_evidence(screen, finding, inner)
    for symptom in tree.symptoms:
        _write_symptom(screen, symptom, inner)


def write_evidence(screen: Screen, finding: dict[str, Any], indent: str) -> None:
    """Write the requests and frames that the finding cites, and the commands that show them."""
    evidence = finding.get("evidence", {})
    cited = []
    if evidence.get("indexes"):
        cited.append(numbered("request", evidence["indexes"]))
    if evidence.get("frames"):
        cited.append(numbered("frame", evidence["frames"]))
    if finding.get("time"):
        cited.append(glued(f"at {moment(finding['time'])}"))
    if cited:
        screen.paragraph((f"Evidence: {'; '.join(cited)}", "dim"), indent=indent, hanging=indent + INDENT)

    commands = screen.commands
    cites_second_capture_of_diff = evidence.get("numbers", {}).get("capture") == "second"
    if cites_second_capture_of_diff:
        second_capture = commands.arguments.get("other", "OTHER")  # the argument `other` of diff_captures
        commands = commands.about(second_capture)
    screen.command(commands.for_call(evidence.get("call", "")), indent)
    display_filter = evidence.get("filter")
    if display_filter and "<REDACTED" not in display_filter:
        screen.command(commands.for_tool("list_packets", filter=display_filter), indent)
