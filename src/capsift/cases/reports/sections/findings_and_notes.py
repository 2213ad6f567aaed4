"""The sections that list a case's entries: findings, hypotheses and notes."""

from collections.abc import Iterator

from capsift.cases.case import Case
from capsift.cases.model import Hypothesis, Note, Observation
from capsift.cases.reports.chain_ranking import ranked_chains
from capsift.cases.reports.measurement_units import label_of, with_unit
from capsift.cases.reports.outline import (
    Badge,
    Block,
    Bullets,
    Code,
    Facts,
    Line,
    Paragraph,
    Reference,
    Section,
    Table,
    comma_separated,
    known_facts,
    pieces,
)
from capsift.cases.reports.value_formatting import timestamp, timestamp_to_the_minute
from capsift.checks.findings import Evidence

from .timeline import EVENT_COLUMNS, event_cells


def findings(case: Case) -> Iterator[Block]:
    """Yield a section for each finding, chain by chain. A chain is a root cause followed by its symptoms."""
    for chain in ranked_chains(case):
        for entry in chain.entries:
            yield _finding_section(case, entry, chain.causes.get(entry.id))


def refuted_findings(case: Case) -> Iterator[Block]:
    for entry in case.refuted_findings():
        yield _finding_section(case, entry)


def hypotheses(case: Case) -> Iterator[Block]:
    for entry in case.all(Hypothesis):
        title = [f"{entry.id} ", Badge(case.status(entry))]
        yield Section(title, [Paragraph(entry.text), *notes(case, about=entry.id)], anchor=entry.id)


def notes(case: Case, about: str = "") -> Iterator[Block]:
    """Yield the notes on one entry, or by default those on the case as a whole."""
    lines = [_note_line(case, note) for note in case.notes(about)]
    if lines:
        yield Bullets(lines)


def _finding_section(case: Case, entry: Observation, cause: Observation | None = None) -> Section:
    blocks: list[Block] = [Paragraph(entry.finding.summary)]
    if cause:
        blocks.append(Paragraph(["This is a symptom of ", Reference(cause.id), "."]))
    blocks.append(_finding_facts(case, entry))
    rows = [event_cells(event, case.subject.summary) for event in entry.incident.events]
    if rows:
        blocks.append(Table(EVENT_COLUMNS, rows))
    title = [f"{entry.id} {entry.title} ", Badge(case.severity(entry))]
    return Section(title, blocks, anchor=entry.id)


def _finding_facts(case: Case, entry: Observation) -> Facts:
    finding = entry.finding
    source = entry.origin
    if case.status(entry) != "open":
        source += f"; {case.status(entry)} on review"
    facts = known_facts(
        {
            "Confidence": case.confidence(entry) or "",
            "Source": source,
            "Hosts": comma_separated(map(Code, finding.hosts)),
            "Began": timestamp(finding.time),
            "ATT&CK": finding.mitre,
        }
    )
    facts += _evidence_facts(finding.evidence)
    for note in case.notes(entry.id):
        facts.append(("Note", _note_line(case, note)))
    return Facts(facts)


def _evidence_facts(evidence: Evidence) -> list[tuple[str, Line]]:
    measurements = []
    for name, value in evidence.numbers.items():
        if value is not None:
            measurements.append(f"{label_of(name)}: {with_unit(name, value)}")
    return known_facts(
        {
            "Measured": "; ".join(measurements),
            "Frame numbers": ", ".join(map(str, evidence.frames)),
            "Request numbers": ", ".join(map(str, evidence.indexes)),
            "Wireshark filter": Code(evidence.filter),
            "capsift call": Code(evidence.call),
        }
    )


def _note_line(case: Case, note: Note) -> list[str]:
    line = [f"{timestamp_to_the_minute(note.at)}:"]
    if note.text:
        line.append(f" {note.text}")
    grades = {"Status": note.status, "Severity": note.severity, "Confidence": note.confidence}
    for name, grade in grades.items():
        if grade:
            line.append(f" {name}: {grade}.")
    if note.evidence:
        for name, value in _evidence_facts(note.evidence):
            line += [f" {name}: ", *pieces(value), "."]
    for cited_id in note.cites:
        line += _citation(case, cited_id)
    return line


def _citation(case: Case, cited_id: str) -> list[str]:
    if case.status(case.get(cited_id)) == "refuted":
        return [" See ", Reference(cited_id), ", which was ruled out", "."]
    return [" See ", Reference(cited_id), "."]
