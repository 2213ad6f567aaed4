"""The report's sections "Indicators" (of compromise) and "Suggested rules" (to detect them)."""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.indicators import GradedIndicator, indicators_of
from capsift.cases.model import Observation
from capsift.cases.reports.outline import Block, Code, CodeBlock, Line, Paragraph, Section, Table, references
from capsift.cases.reports.rules import RULE_FORMATS
from capsift.cases.reports.value_formatting import clock, location
from capsift.checks.registry import kind_named

_COLUMNS = ("Type", "Value", "Role", "First seen", "Last seen", "Where", "Finding")
_LEFT_OUT = "Internal addresses, and what only a refuted finding points to, are left out."


def indicators(case: Case) -> Iterator[Block]:
    """Yield the table of indicators. Without any, say "None" only where a reader would expect some."""
    rows = [_row(graded, case.subject.summary.duration_s) for graded in indicators_of(case)]
    if rows:
        yield Table(_COLUMNS, rows)
        yield Paragraph(_LEFT_OUT)
        return
    has_hostile_party = any(kind_named(entry.finding.kind).suspect for entry in case.all(Observation))
    if has_hostile_party:
        yield Paragraph(f"None. {_LEFT_OUT}")


def _row(graded: GradedIndicator, capture_duration_s: float) -> list[Line]:
    indicator = graded.indicator
    return [
        indicator.type.replace("_", " "),
        Code(indicator.value),
        indicator.role,
        clock(indicator.first_seen, capture_duration_s),
        clock(indicator.last_seen, capture_duration_s),
        location(indicator.frame, indicator.index),
        references(graded.findings),
    ]


def suggested_rules(case: Case) -> Iterator[Block]:
    sections = []
    for rule_format in RULE_FORMATS.values():
        text = rule_format.write(case)
        if text:
            sections.append(Section(rule_format.title, [CodeBlock(rule_format.language, text)], folded=True))
    if sections:
        yield Paragraph("They match the indicators above. An address or name may serve others too: review them first.")
        yield from sections
