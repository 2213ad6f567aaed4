"""Assembles the sections of a case's report, in order."""

from capsift.cases.case import Case
from capsift.cases.investigated_capture import CaptureState
from capsift.cases.reports.outline import Block, Code, Paragraph, Section
from capsift.cases.reports.value_formatting import timestamp_to_the_minute
from capsift.version import __version__

from . import capture, findings_and_notes, indicators, method, not_examined, summary, timeline, waterfalls


def outline_of(case: Case, state: CaptureState) -> Section:
    """Return the whole report. A section that would be empty is left out."""
    sections = {
        "Summary": summary.summary(case, state),
        "Where the time went": waterfalls.waterfalls(case),
        "Not examined": not_examined.not_examined(case),
        "Findings": findings_and_notes.findings(case),
        "Timeline": timeline.timeline(case),
        "Hypotheses": findings_and_notes.hypotheses(case),
        "Ruled out": findings_and_notes.refuted_findings(case),
        "Notes": findings_and_notes.notes(case),
        "Indicators": indicators.indicators(case),
        "Suggested rules": indicators.suggested_rules(case),
        "Capture": capture.capture(case, state),
        "Method": method.method(case),
    }
    blocks: list[Block] = [_byline(case)]
    for title, section in sections.items():
        contents = list(section)
        if contents:
            blocks.append(Section(title, contents, anchor=title.lower().replace(" ", "-")))
    return Section(f"Case {case.name}", blocks)


def _byline(case: Case) -> Paragraph:
    text = (
        f". Last changed {timestamp_to_the_minute(case.updated)}. Times are UTC, and secrets are masked. "
        f"Made with capsift {__version__}."
    )
    return Paragraph([Code(case.subject.source), text])
