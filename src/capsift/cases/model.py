"""A case is a log of entries. Later entries revise earlier ones; `Case` is what they add up to."""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from msgspec import Struct, field

from capsift.checks.findings import SEVERITIES, Confidence, Evidence, Finding, Severity
from capsift.errors import NotFound
from capsift.model import Options

Status = Literal["open", "confirmed", "refuted"]
IndicatorType = Literal["ipv4", "ipv6", "domain", "url", "file_sha256", "certificate_sha256", "ja3", "ja4"]
ANALYST = "analyst"
BINS = 120
"""The capture's time is cut into this many equal parts for charts."""


class CaptureSummary(Struct):
    """The capture at a glance."""

    holds: list[str]
    """`packets`, `requests`, and Wireshark's names of its protocols."""
    facts: dict[str, str | int]
    started: float | None
    ended: float | None
    activity: list[int]
    """Bytes, or without packets requests, in each bin."""
    rankings: dict[str, list[tuple[str, int]]]
    coverage: list[str]

    @property
    def has_packets(self) -> bool:
        return "packets" in self.holds


class Event(Struct, omit_defaults=True):
    time: float | None
    kind: str
    text: str
    frame: int | None = None
    index: int | None = None


class Indicator(Struct, omit_defaults=True):
    type: IndicatorType
    value: str
    first_seen: float | None
    last_seen: float | None
    frame: int | None = None
    index: int | None = None
    size: int | None = None
    """Of a file."""
    role: str = ""


class Incident(Struct, omit_defaults=True):
    """What the traffic adds to a finding. It is kept, so that a report needs no capture."""

    events: list[Event] = []
    bins: list[int] = []
    """Those in which its hosts were at it."""
    indicators: list[Indicator] = []
    connection: tuple[str, int] | None = None
    """Transport and stream of its first evidence."""


class Entry(Struct, kw_only=True, omit_defaults=True, tag=str.lower):
    id: str = ""
    at: float = 0


class Subject(Entry):
    """The capture. A later one means that it was moved, or opened with other keys."""

    source: str
    sha256: str
    options: Options
    """Without those that may be secret."""
    needs_keys: bool
    """Some options were left out for that reason."""
    survey: CaptureSummary


class Observation(Entry):
    finding: Finding
    origin: str
    """The tool that found it, or `analyst`."""
    incident: Incident = field(default_factory=Incident)


class Hypothesis(Entry):
    text: str


class Note(Entry):
    """A remark on the case or on one entry, whose grading it may change."""

    text: str = ""
    about: str = ""
    status: Status | None = None
    severity: Severity | None = None
    confidence: Confidence | None = None
    evidence: Evidence | None = None
    cites: list[str] = []


class Conclusion(Entry):
    text: str


class Run(Entry):
    playbook: str
    planned: list[str]


class StepResult(Entry):
    run: str
    step: str
    description: str
    tool: str
    status: Literal["done", "failed", "skipped"]
    detail: str = ""
    arguments: dict[str, Any] = {}
    reply: dict[str, Any] = {}
    findings: list[str] = []
    gaps: list[str] = []
    """What it could not examine."""


AnyEntry = Subject | Observation | Hypothesis | Note | Conclusion | Run | StepResult
E = TypeVar("E", bound=Entry)
ID_LETTERS: dict[type[Entry], str] = {
    Subject: "K",
    Observation: "F",
    Hypothesis: "H",
    Note: "N",
    Conclusion: "C",
    Run: "R",
    StepResult: "S",
}


class Case:
    def __init__(self, name: str, entries: Iterable[AnyEntry]) -> None:
        self.name = name
        self.entries = {entry.id: entry for entry in entries}
        self._notes: dict[str, list[Note]] = {}
        for note in self.all(Note):
            self._notes.setdefault(note.about, []).append(note)

    def all(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries.values() if isinstance(entry, kind)]

    def get(self, entry_id: str) -> AnyEntry:
        if entry_id.upper() not in self.entries:
            raise NotFound(f"The case has no entry {entry_id[:40]}. investigate(case) lists them with their ids.")
        return self.entries[entry_id.upper()]

    @property
    def subject(self) -> Subject:
        return self.all(Subject)[-1]

    @property
    def opened(self) -> float:
        return self.all(Subject)[0].at

    @property
    def updated(self) -> float:
        return max(entry.at for entry in self.entries.values())

    @property
    def conclusion(self) -> str:
        return next((entry.text for entry in reversed(self.all(Conclusion))), "")

    def notes(self, about: str = "") -> list[Note]:
        return self._notes.get(about, [])

    def status(self, entry: Entry) -> Status:
        return next((note.status for note in reversed(self.notes(entry.id)) if note.status), "open")

    def confidence(self, entry: Observation | Hypothesis) -> Confidence | None:
        first = entry.finding.confidence if isinstance(entry, Observation) else None
        return next((note.confidence for note in reversed(self.notes(entry.id)) if note.confidence), first)

    def severity(self, entry: Observation) -> Severity:
        return next((note.severity for note in reversed(self.notes(entry.id)) if note.severity), entry.finding.severity)

    def findings(self, *, refuted: bool = False) -> list[Observation]:
        """Those that stand, or those that were ruled out. Worst first."""
        found = [entry for entry in self.all(Observation) if (self.status(entry) == "refuted") == refuted]
        return sorted(found, key=lambda entry: -SEVERITIES.index(self.severity(entry)))

    def latest_runs(self) -> list[Run]:
        """The last of each playbook."""
        return list({run.playbook: run for run in self.all(Run)}.values())

    def steps(self, run: Run) -> list[StepResult]:
        return [result for result in self.all(StepResult) if result.run == run.id]

    def unfinished(self, run: Run) -> list[str]:
        """The steps that an interrupted run did not reach."""
        reached = {result.step for result in self.steps(run)}
        return [step for step in run.planned if step not in reached]

    def gaps(self) -> list[str]:
        """What was not examined."""
        found = list(self.subject.survey.coverage)
        for run in self.latest_runs():
            found += [gap for result in self.steps(run) for gap in result.gaps]
            if unfinished := self.unfinished(run):
                found.append(f"The playbook {run.playbook} did not finish. Steps not run: {', '.join(unfinished)}.")
        ran = [run.playbook for run in self.latest_runs()]
        if not ran:
            found.append("No playbook was run, so the case holds only what was entered by hand.")
        elif "triage" not in ran:
            found.append(f"Only the checks of {', '.join(ran)} were run. The playbook triage runs them all.")
        return list(dict.fromkeys(found))
