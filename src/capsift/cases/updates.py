"""What an analyst adds to a case."""

import re
from dataclasses import dataclass, field

from msgspec.structs import replace

from capsift.checks.findings import Confidence, Evidence, Finding, Severity
from capsift.errors import InvalidParameter, LimitExceeded

from .evidence import checked_evidence, checked_indicator, checked_technique
from .indicators import sighting
from .investigation import Investigation
from .model import ANALYST, Case, Conclusion, Hypothesis, Note, Observation, Status

LONGEST_TEXT = 10_000


@dataclass
class Update:
    hypothesis: str = ""
    finding: str = ""
    note: str = ""
    conclusion: str = ""
    id: str = ""
    status: Status | None = None
    severity: Severity | None = None
    confidence: Confidence | None = None
    frames: list[int] = field(default_factory=list)
    indexes: list[int] = field(default_factory=list)
    filter: str = ""
    cites: list[str] = field(default_factory=list)
    indicators: list[str] = field(default_factory=list)
    mitre: str = ""

    @property
    def action(self) -> str:
        """Checks that the arguments make up one change, so that none is dropped in silence."""
        given = [name for name, value in vars(self).items() if (value.strip() if isinstance(value, str) else value)]
        action = next((name for name in _COMPANIONS if name in given), None)
        if not action:
            raise InvalidParameter("Give a hypothesis, finding, note or conclusion, or the id of an entry to revise.")
        if strays := [name for name in given if name not in (action, *_COMPANIONS[action])]:
            raise InvalidParameter(f"{strays[0]} does not go with {action}. Make it a call of its own.")
        if max(map(len, (self.hypothesis, self.finding, self.note, self.conclusion, self.filter))) > LONGEST_TEXT:
            raise LimitExceeded(f"An entry's text is at most {LONGEST_TEXT} characters. Split it into notes.")
        return action


_EVIDENCE = ("frames", "indexes", "filter")
_COMPANIONS = {
    "id": ("note", "status", "severity", "confidence", "cites", *_EVIDENCE),
    "hypothesis": ("status", "confidence", "cites", *_EVIDENCE),
    "finding": ("status", "severity", "confidence", "indicators", "mitre", *_EVIDENCE),
    "note": ("cites", *_EVIDENCE),
    "conclusion": (),
}


def apply(investigation: Investigation, update: Update) -> str:
    """Returns the id of the entry that was added or revised."""
    action, case = update.action, investigation.file.read()
    evidence = checked_evidence(investigation.traffic, update.frames, update.indexes, update.filter)
    has_evidence = bool(evidence.frames or evidence.indexes)
    text = _written(investigation, case, update.hypothesis or update.finding or update.conclusion or update.note)
    evidence.filter = _written(investigation, case, evidence.filter)
    note = Note(
        status=update.status,
        severity=update.severity,
        confidence=update.confidence,
        evidence=evidence if has_evidence else None,
        cites=[_cited(case, entry_id) for entry_id in dict.fromkeys(update.cites)],
    )
    if action == "conclusion":
        return investigation.add(Conclusion(text))
    if action == "note":
        return investigation.add(replace(note, text=text))
    if action == "id":
        return _revise(investigation, case, update.id, replace(note, text=text))
    if action == "hypothesis":
        _check_support(note, [])
        return investigation.add_graded(Hypothesis(text), note)
    if not has_evidence:
        raise InvalidParameter(
            "A finding needs evidence: frames, indexes or a filter. Without any, it is a hypothesis."
        )
    return investigation.add_graded(_observation(investigation, update, text, evidence), Note(status=update.status))


def _written(investigation: Investigation, case: Case, text: str) -> str:
    """A hash may stay only if it is that of the capture or of something that it carried."""
    hashes = {found.lower() for found in re.findall(r"\b[0-9a-fA-F]{64}\b", text)}
    traffic = investigation.traffic
    own = {value for value in hashes if value == case.subject.sha256 or sighting(traffic, value)}
    return investigation.redactor.written(text.strip(), own)


def _observation(investigation: Investigation, update: Update, text: str, evidence: Evidence) -> Observation:
    named = [checked_indicator(investigation.traffic, investigation.redactor, value) for value in update.indicators]
    severity, confidence = update.severity or "medium", update.confidence or "likely"
    finding = Finding("analyst_finding", severity, confidence, text, evidence, checked_technique(update.mitre))
    return investigation.observe(finding, ANALYST, named)


def _cited(case: Case, entry_id: str) -> str:
    entry = case.get(entry_id)
    if not isinstance(entry, Observation):
        raise InvalidParameter(f"cites takes the ids of findings, such as F1, and {entry.id} is none.")
    return entry.id


def _revise(investigation: Investigation, case: Case, entry_id: str, note: Note) -> str:
    entry = case.get(entry_id)
    if not isinstance(entry, Observation | Hypothesis):
        raise InvalidParameter(f"Only findings and hypotheses can be revised, and {entry.id} is neither.")
    if note == Note():
        raise InvalidParameter(f"Say what changes in {entry.id}: status, confidence, severity, evidence or a note.")
    if isinstance(entry, Hypothesis):
        if note.severity:
            raise InvalidParameter("A hypothesis has no severity. Give that to the findings that it cites.")
        _check_support(note, case.notes(entry.id))
    investigation.add(replace(note, about=entry.id))
    return entry.id


def _check_support(note: Note, earlier: list[Note]) -> None:
    if "confirmed" in (note.status, note.confidence) and not any(n.evidence or n.cites for n in [*earlier, note]):
        raise InvalidParameter("To confirm a hypothesis, give evidence: frames, indexes, a filter or cites.")
