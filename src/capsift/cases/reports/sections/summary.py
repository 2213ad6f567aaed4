"""The report's sections "Summary" and "Not examined"."""

from collections import Counter
from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.indicators import indicators_of
from capsift.cases.model import ANALYST, Observation
from capsift.cases.reports.outline import Badge, Block, Bullets, Line, Paragraph, Reference, Table
from capsift.cases.subject import CaptureState
from capsift.wording import counted

from .capture import STATE_SENTENCES

_MAX_FINDINGS_SHOWN = 8


def summary(case: Case, state: CaptureState) -> Iterator[Block]:
    for paragraph in case.conclusion.split("\n\n"):
        if paragraph.strip():
            yield Paragraph(" ".join(paragraph.split()))
    yield Paragraph(" ".join(_totals(case)))
    if state != "unchanged":
        yield Paragraph(STATE_SENTENCES[state])
    findings = case.findings()
    if findings:
        rows = [_finding_row(case, entry) for entry in findings[:_MAX_FINDINGS_SHOWN]]
        yield Table(("Finding", "Severity", "Confidence", "What"), rows)
    if len(findings) > _MAX_FINDINGS_SHOWN:
        yield Paragraph(f"{len(findings) - _MAX_FINDINGS_SHOWN} more under Findings.")


def _totals(case: Case) -> Iterator[str]:
    """Yield sentences that say how much was found, reviewed and run."""
    findings = case.findings()
    indicators = counted(len(indicators_of(case)), "[indicator|indicators]")
    if findings:
        severities = Counter(map(case.severity, findings))
        by_severity = ", ".join(f"{count} {severity}" for severity, count in severities.items())
        yield f"{counted(len(findings), '[finding|findings]')} ({by_severity}) and {indicators}."
        yield _review_sentence(case)
    else:
        yield f"No finding and {indicators}."

    playbooks = ", ".join(run.playbook for run in case.latest_runs())
    yield f"Playbooks run: {playbooks or 'none'}."
    failed = [result for result in case.latest_steps() if result.status == "failed"]
    if failed:
        yield f"{counted(len(failed), '[step|steps]')} failed."


def _review_sentence(case: Case) -> str:
    reviewed = 0
    for entry in case.findings():
        if entry.origin == ANALYST or case.status(entry) != "open":
            reviewed += 1
    if not reviewed:
        return "No finding has been confirmed by an analyst."
    return f"An analyst entered or confirmed {reviewed} of them."


def _finding_row(case: Case, entry: Observation) -> list[Line]:
    return [Reference(entry.id), Badge(case.severity(entry)), case.confidence(entry) or "", entry.finding.summary]


def not_examined(case: Case) -> Iterator[Block]:
    gaps = case.gaps()
    if gaps:
        yield Bullets(gaps)
    else:
        yield Paragraph("No step failed, and none reported a gap.")
    if case.latest_runs():
        yield Paragraph("The automatic search went no further than the steps under Method.")
