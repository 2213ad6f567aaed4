"""The current state of an investigation, worked out from its stored log of entries.

Entries are appended. To change the status, severity or confidence of a finding, a later `Note` refers to it. A playbook
is a saved sequence of tool calls, and each time that it is executed the log gains a `Run`.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from capsift.checks.findings import SEVERITIES, Confidence, Severity
from capsift.checks.grouping import distinct, grouped
from capsift.errors import NotFound

from .model import AnyEntry, Conclusion, Entry, Event, Hypothesis, Note, Observation, Run, Status, StepResult, Subject

E = TypeVar("E", bound=Entry)


class TimelineEvent(NamedTuple):
    event: Event
    findings: list[str]
    """The ids of the findings that the event belongs to."""


class Case:
    """A snapshot of a stored case. Secrets in its text were masked before it was stored."""

    def __init__(self, name: str, entries: Iterable[AnyEntry]) -> None:
        self.name = name
        self.entries = {entry.id: entry for entry in entries}
        self._notes = grouped(self.all(Note), lambda note: note.about)
        self.subject = self.all(Subject)[-1]
        """The most recent description of the capture under investigation."""

    def all(self, entry_type: type[E]) -> list[E]:
        """Return the entries of one type, oldest first."""
        return [entry for entry in self.entries.values() if isinstance(entry, entry_type)]

    def get(self, entry_id: str) -> AnyEntry:
        """Return the entry with this id, in upper or lower case. Raises NotFound."""
        if entry_id.upper() not in self.entries:
            raise NotFound(f"The case has no entry {entry_id[:40]}. investigate(case) lists them with their ids.")
        return self.entries[entry_id.upper()]

    @property
    def opened(self) -> float:
        """When the case was created, in seconds since the epoch."""
        return self.all(Subject)[0].at

    @property
    def updated(self) -> float:
        """When the case was last changed, in seconds since the epoch."""
        return max(entry.at for entry in self.entries.values())

    @property
    def conclusion(self) -> str:
        """The latest conclusion, or empty text."""
        conclusions = self.all(Conclusion)
        if not conclusions:
            return ""
        return conclusions[-1].text

    def notes(self, about: str = "") -> list[Note]:
        """Return the notes on the entry with this id, or by default those on the case as a whole."""
        return self._notes.get(about, [])

    def status(self, entry: Entry) -> Status:
        """Return the status most recently set by a note on the entry, or "open" if no note sets one."""
        for note in reversed(self.notes(entry.id)):
            if note.status:
                return note.status
        return "open"

    def confidence(self, entry: Observation | Hypothesis) -> Confidence | None:
        """Return the confidence most recently set by a note, or else the finding's own.

        A hypothesis has no confidence of its own, so it gives None until a note sets one.
        """
        for note in reversed(self.notes(entry.id)):
            if note.confidence:
                return note.confidence
        if isinstance(entry, Observation):
            return entry.finding.confidence
        return None

    def severity(self, entry: Observation) -> Severity:
        """Return the severity most recently set by a note, or else the finding's own."""
        for note in reversed(self.notes(entry.id)):
            if note.severity:
                return note.severity
        return entry.finding.severity

    def findings(self) -> list[Observation]:
        """Return the findings that have not been refuted, worst first."""
        return [entry for entry in self._worst_first() if self.status(entry) != "refuted"]

    def refuted_findings(self) -> list[Observation]:
        return [entry for entry in self._worst_first() if self.status(entry) == "refuted"]

    def _worst_first(self) -> list[Observation]:
        return sorted(self.all(Observation), key=lambda entry: SEVERITIES.index(self.severity(entry)), reverse=True)

    def timeline(self) -> list[TimelineEvent]:
        """Return the events behind the unrefuted findings in time order. An event that several share is listed once."""
        merged: dict[object, TimelineEvent] = {}
        for entry in self.findings():
            for event in entry.incident.events:
                key = (event.kind, event.frame, event.index, event.text)
                if key not in merged:
                    merged[key] = TimelineEvent(event, findings=[])
                merged[key].findings.append(entry.id)
        return sorted(merged.values(), key=lambda item: item.event.time_order())

    def latest_runs(self) -> list[Run]:
        """Return the last run of each playbook."""
        by_playbook = {run.playbook: run for run in self.all(Run)}
        return list(by_playbook.values())

    def steps(self, run: Run) -> list[StepResult]:
        return [result for result in self.all(StepResult) if result.run == run.id]

    def latest_steps(self) -> list[StepResult]:
        """Return the step results from the last run of each playbook."""
        results = []
        for run in self.latest_runs():
            results += self.steps(run)
        return results

    def unfinished(self, run: Run) -> list[str]:
        """Return the ids of the steps that an interrupted run did not reach."""
        reached = {result.step for result in self.steps(run)}
        return [step_id for step_id in run.planned if step_id not in reached]

    def gaps(self) -> list[str]:
        """Return sentences that say what was not examined."""
        gaps = list(self.subject.summary.coverage)
        for run in self.latest_runs():
            for result in self.steps(run):
                gaps += result.gaps
            unfinished = self.unfinished(run)
            if unfinished:
                gaps.append(f"The playbook {run.playbook} did not finish. Steps not run: {', '.join(unfinished)}.")
        gaps += self._gaps_without_triage()
        return distinct(gaps)

    def _gaps_without_triage(self) -> list[str]:
        """Return a sentence on the checks that did not run, unless the playbook triage has run them all."""
        playbooks = [run.playbook for run in self.latest_runs()]
        if "triage" in playbooks:
            return []
        if not playbooks:
            return ["No playbook was run, so the case holds only what was entered by hand."]
        return [f"Only the checks of {', '.join(playbooks)} were run. The playbook triage runs them all."]
