"""What a report says, in the order in which its reader needs it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from capsift.cases.indicators import indicators_of
from capsift.cases.model import ANALYST, BINS, Case, Event, Hypothesis, Note, Observation, StepResult
from capsift.checks.findings import Evidence
from capsift.version import __version__
from capsift.wording import counted, shortened, size

from . import rules
from .outline import (
    Badge,
    Block,
    Bullets,
    Code,
    Facts,
    Lane,
    Line,
    Listing,
    Paragraph,
    Rankings,
    Reference,
    Section,
    Table,
    Timeline,
)
from .text_formats import clock, duration, moment

_HEADLINES, _LANES, _TICKS = 8, 20, 5
_MOST_EVENTS, _SHOWN_ROWS, _LONGEST_CELL = 150, 10, 160
_STATES = {
    "unchanged": "The file still has this hash.",
    "changed": "The file at this path has changed since. The report is about its earlier content.",
    "missing": "The file is no longer at this path. The report rests on the stored evidence.",
}
_RULES = (
    ("Suricata", "text", rules.as_suricata),
    ("Snort", "text", rules.as_snort),
    ("Sigma", "yaml", rules.as_sigma),
    ("YARA", "yara", rules.as_yara),
)


def timeline_of(case: Case) -> list[tuple[Event, list[str]]]:
    """The events of all standing findings in time order, each once, with the findings that it belongs to."""
    merged: dict[object, tuple[Event, list[str]]] = {}
    for entry in case.findings():
        for event in entry.incident.events:
            merged.setdefault((event.kind, event.frame, event.index, event.text), (event, []))[1].append(entry.id)
    return sorted(merged.values(), key=lambda item: (item[0].time is None, item[0].time or 0, item[0].frame or 0))


class Contents:
    def __init__(self, case: Case, state: str) -> None:
        self._case, self._state, self._survey = case, state, case.subject.survey
        self._span_s = (self._survey.ended or 0) - (self._survey.started or 0)
        self._findings = case.findings()

    def report(self) -> Section:
        sections = {
            "Summary": self._summary(),
            "Not examined": self._gaps(),
            "Timeline": self._timeline(),
            "Findings": map(self._finding, self._findings),
            "Hypotheses": map(self._hypothesis, self._case.all(Hypothesis)),
            "Ruled out": map(self._finding, self._case.findings(refuted=True)),
            "Notes": [Bullets([self._note(note) for note in notes])] if (notes := self._case.notes()) else [],
            "Indicators": self._indicators(),
            "Suggested rules": self._rules(),
            "Capture": self._capture(),
            "Method": self._method(),
        }
        filled = {title: list(blocks) for title, blocks in sections.items()}
        changed = f"Last changed {moment(self._case.updated)[:16]}. Times are UTC, and secrets are masked."
        head = Paragraph([Code(self._case.subject.source), f". {changed} Made with capsift {__version__}."])
        parts = (Section(title, blocks, title.lower().replace(" ", "-")) for title, blocks in filled.items() if blocks)
        return Section(f"Case {self._case.name}", [head, *parts])

    def _summary(self) -> Iterator[Block]:
        case = self._case
        yield from (Paragraph(" ".join(part.split())) for part in case.conclusion.split("\n\n") if part.strip())
        severities = Counter(map(case.severity, self._findings))
        graded = ", ".join(f"{count} {severity}" for severity, count in severities.items())
        found = f"{counted(len(self._findings), '[finding|findings]')} ({graded})" if graded else "No finding"
        reviewed = sum(entry.origin == ANALYST or case.status(entry) != "open" for entry in self._findings)
        review = f" An analyst entered or confirmed {reviewed or 'none'} of them." if self._findings else ""
        ran = ", ".join(run.playbook for run in case.latest_runs()) or "none"
        failed = sum(result.status == "failed" for run in case.latest_runs() for result in case.steps(run))
        trouble = f" {counted(failed, '[step|steps]')} failed." if failed else ""
        indicators = counted(len(indicators_of(case)), "[indicator|indicators]")
        yield Paragraph(f"{found} and {indicators}.{review} Playbooks run: {ran}.{trouble}")
        if self._state != "unchanged":
            yield Paragraph(_STATES[self._state])
        if rows := [
            (Reference(e.id), Badge(case.severity(e)), case.confidence(e) or "", e.finding.summary)
            for e in self._findings[:_HEADLINES]
        ]:
            yield Table(("Finding", "Severity", "Confidence", "What"), rows)
        if more := len(self._findings[_HEADLINES:]):
            yield Paragraph(f"{more} more under Findings.")

    def _gaps(self) -> Iterator[Block]:
        if gaps := self._case.gaps():
            yield Bullets(gaps)
        else:
            yield Paragraph("No step failed, and none reported a gap.")
        if self._case.latest_runs():
            yield Paragraph("The automatic search went no further than the steps under Method.")

    def _timeline(self) -> Iterator[Block]:
        survey = self._survey
        if survey.activity and survey.started is not None:
            most = max(survey.activity)
            amount = size(most) if survey.has_packets else counted(most, "[request|requests]")
            times = (self._clock(survey.started + self._span_s * step / (_TICKS - 1)) for step in range(_TICKS))
            ticks = [time.partition(".")[0] if self._span_s > 20 else time for time in times]
            lanes = [
                Lane(entry.id, _name(entry), self._case.severity(entry), entry.incident.bins)
                for entry in self._findings[:_LANES]
            ]
            cut = f" The {_LANES} worst are drawn." if self._findings[_LANES:] else ""
            caption = f"A finding's marks show when the connections, look-ups or requests behind it were active.{cut}"
            yield Timeline(survey.activity, f"peak {amount} in {duration(self._span_s / BINS)}", ticks, lanes, caption)
        if events := timeline_of(self._case):
            rows = [(*self._event(event), _references(ids)) for event, ids in events[:_MOST_EVENTS]]
            yield Table(("Time", "Event", "What", "Where", "Finding"), rows)
        if more := len(events[_MOST_EVENTS:]):
            yield Paragraph(f"{more} later events are under their findings.")

    def _event(self, event: Event) -> tuple[str, str, str, str]:
        return self._clock(event.time), event.kind, event.text, _place(event.frame, event.index)

    def _clock(self, time: float | None) -> str:
        return clock(time, self._span_s)

    def _finding(self, entry: Observation) -> Section:
        finding, case = entry.finding, self._case
        facts: list[tuple[str, Line]] = [
            ("Confidence", case.confidence(entry) or ""),
            ("Source", entry.origin + ("" if case.status(entry) == "open" else f"; {case.status(entry)} on review")),
            ("Hosts", _joined(map(Code, finding.hosts))),
            ("Began", moment(finding.time)),
            ("ATT&CK", finding.mitre),
            *_evidence(finding.evidence),
            *(("Note", self._note(note)) for note in case.notes(entry.id)),
        ]
        blocks: list[Block] = [Paragraph(finding.summary), Facts([pair for pair in facts if pair[1]])]
        if entry.incident.events:
            blocks.append(Table(("Time", "Event", "What", "Where"), list(map(self._event, entry.incident.events))))
        return Section([f"{entry.id} {_name(entry)} ", Badge(case.severity(entry))], blocks, entry.id)

    def _hypothesis(self, entry: Hypothesis) -> Section:
        notes = [self._note(note) for note in self._case.notes(entry.id)]
        blocks: list[Block] = [Paragraph(entry.text), *([Bullets(notes)] if notes else [])]
        return Section([f"{entry.id} ", Badge(self._case.status(entry))], blocks, entry.id)

    def _note(self, note: Note) -> list[str]:
        grades = {"Status": note.status, "Severity": note.severity, "Confidence": note.confidence}
        line = [f"{moment(note.at)[:16]}:", f" {note.text}" if note.text else ""]
        line += (f" {name}: {grade}." for name, grade in grades.items() if grade)
        for name, value in _evidence(note.evidence) if note.evidence else ():
            line += [f" {name}: ", value, "."] if value else []
        for cited in note.cites:
            is_refuted = self._case.status(self._case.get(cited)) == "refuted"
            line += [" See ", Reference(cited), ", which was ruled out." if is_refuted else "."]
        return line

    def _indicators(self) -> Iterator[Block]:
        rows = [
            (
                seen.type.replace("_", " "),
                Code(seen.value),
                seen.role,
                self._clock(seen.first_seen),
                self._clock(seen.last_seen),
                _place(seen.frame, seen.index),
                _references(findings),
            )
            for seen, findings, *_ in indicators_of(self._case)
        ]
        if rows:
            yield Table(("Type", "Value", "Role", "First seen", "Last seen", "Where", "Finding"), rows)
        left_out = "Internal addresses, and what only a refuted finding points to, are left out."
        yield Paragraph(left_out if rows else f"None. {left_out}")

    def _rules(self) -> Iterator[Block]:
        written = [(title, Listing(language, text)) for title, language, write in _RULES if (text := write(self._case))]
        if written:
            yield Paragraph(
                "They match the indicators above. An address or name may serve others too: review them first."
            )
        yield from (Section(title, [listing], folded=True) for title, listing in written)

    def _capture(self) -> Iterator[Block]:
        subject, survey = self._case.subject, self._survey
        facts: list[tuple[str, Line]] = [
            ("File", Code(subject.source)),
            ("SHA-256", [Code(subject.sha256), f" {_STATES[self._state]}"]),
            ("Time", (survey.started and f"{moment(survey.started)}, for {duration(self._span_s)}") or ""),
            ("Key log", subject.options.keylog and Code(subject.options.keylog)),
            *(
                (name.capitalize(), f"{value:,}" if isinstance(value, int) else value)
                for name, value in survey.facts.items()
            ),
        ]
        yield Facts([pair for pair in facts if pair[1]])
        in_words = size if survey.has_packets else _plain
        ranked = ((title, rows) for title, rows in survey.rankings.items() if rows)
        yield Rankings({title: [(label, n, in_words(n)) for label, n in rows] for title, rows in ranked})

    def _method(self) -> Iterator[Block]:
        for run in self._case.latest_runs():
            results = self._case.steps(run)
            rows: list[tuple[Line, ...]] = [
                (r.step, r.description, Code(_call(r)), Badge(r.status), r.detail) for r in results
            ]
            rows += [(step, "", "", Badge("not run"), "") for step in self._case.unfinished(run)]
            blocks: list[Block] = [Table(("Step", "Purpose", "Call", "Status", "Result"), rows)]
            replies = (
                Section(f"{r.step}: {r.description or r.tool}", list(_reply(r.reply)), folded=True)
                for r in results
                if r.tool != "follow_stream"  # mostly ciphertext; the case keeps it
            )
            blocks += (reply for reply in replies if reply.blocks)
            yield Section(f"Playbook {run.playbook}, run {moment(run.at)[:16]}", blocks)


def _name(entry: Observation) -> str:
    return entry.finding.kind.replace("_", " ")


def _place(frame: int | None, index: int | None) -> str:
    return ", ".join(f"{name} {n}" for name, n in (("frame", frame), ("request", index)) if n is not None)


def _joined(items: Iterable[str]) -> list[str]:
    return [piece for item in items for piece in (", ", item)][1:]


def _references(ids: Iterable[str]) -> list[str]:
    return _joined(map(Reference, ids))


def _evidence(evidence: Evidence) -> list[tuple[str, str]]:
    numbers = (f"{name.replace('_', ' ')}: {_plain(value)}" for name, value in evidence.numbers.items())
    return [
        ("Measured", "; ".join(numbers)),
        ("Frames", ", ".join(map(str, evidence.frames))),
        ("Requests", ", ".join(map(str, evidence.indexes))),
        ("Wireshark filter", evidence.filter and Code(evidence.filter)),
        ("capsift call", evidence.call and Code(evidence.call)),
    ]


def _plain(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_plain, value))
    if isinstance(value, dict):
        return ", ".join(f"{name}: {_plain(item)}" for name, item in value.items())
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int) and value > 99_999:
        return f"{value:,}"
    return "" if value is None else str(value)


def _call(result: StepResult) -> str:
    def shown(value: Any) -> str:
        return json.dumps(" ".join(value.split()) if isinstance(value, str) else value, ensure_ascii=False, default=str)

    return f"{result.tool}({', '.join(f'{name}={shown(value)}' for name, value in result.arguments.items())})"


def _reply(reply: dict[str, Any]) -> Iterator[Block]:
    """The first rows of the list that a reply is about. They were masked whole, so they may be cut."""
    items = next(
        (value for value in reply.values() if isinstance(value, list) and value and isinstance(value[0], dict)), []
    )
    if "checked" in reply:
        if reply["checked"]:
            yield Paragraph(f"Checked: {_plain(reply['checked'])}.")
        return
    if reply.get("rows") and "columns" in reply:
        columns, rows = reply["columns"], reply["rows"]
    elif items:
        columns = list(dict.fromkeys(name for item in items[:_SHOWN_ROWS] for name in item))
        rows = [[item.get(name) for name in columns] for item in items]
    else:
        return
    cells = ([_plain(cell) for cell in row] for row in rows[:_SHOWN_ROWS])
    yield Table(columns, [[shortened(cell, _LONGEST_CELL) for cell in row] for row in cells])
    if (total := reply.get("total", len(rows))) > (shown := len(rows[:_SHOWN_ROWS])):
        yield Paragraph(f"The first {shown} of {total}.")
