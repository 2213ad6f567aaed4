"""Validates and applies an analyst's update to a case: a hypothesis, finding, note, conclusion or revision."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from capsift.checks.findings import Confidence, Evidence, Finding, Severity
from capsift.checks.grouping import distinct
from capsift.errors import InvalidParameter, LimitExceeded

from .case import Case
from .evidence_validation import checked_evidence, checked_indicator, checked_technique
from .indicator_sightings import sighted_indicator
from .investigation import Investigation
from .model import ANALYST, ANALYST_FINDING, Conclusion, Hypothesis, Note, Observation, Status
from .redaction import SHA256

LONGEST_TEXT = 10_000
_EVIDENCE_ARGUMENTS = ("frames", "indexes", "filter")
# Each key is an argument that selects an action, and its value lists the other arguments allowed with it. If several
# keys are given, the earliest in this table selects the action.
_ACTIONS = {
    "id": ("note", "status", "severity", "confidence", "cites", *_EVIDENCE_ARGUMENTS),
    "hypothesis": ("status", "confidence", "cites", *_EVIDENCE_ARGUMENTS),
    "finding": ("status", "severity", "confidence", "indicators", "mitre", *_EVIDENCE_ARGUMENTS),
    "note": ("cites", *_EVIDENCE_ARGUMENTS),
    "conclusion": (),
}


@dataclass
class Update:
    """The arguments of update_case."""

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
    def text(self) -> str:
        """The text of the new entry."""
        texts = [self.hypothesis, self.finding, self.conclusion, self.note]
        return "".join(text.strip() for text in texts)  # `action` ensures that at most one is given

    def action(self) -> str:
        """Return the key of `_ACTIONS` that the arguments select.

        Raises InvalidParameter if there is none, or if an argument does not belong to it.
        """
        given = self._given_arguments()
        actions = [name for name in _ACTIONS if name in given]
        if not actions:
            raise InvalidParameter("Give a hypothesis, finding, note or conclusion, or the id of an entry to revise.")
        action = actions[0]
        for name in given:
            if name != action and name not in _ACTIONS[action]:
                raise InvalidParameter(f"{name} does not go with {action}. Make it a call of its own.")
        return action

    def check_lengths(self) -> None:
        """Raise LimitExceeded if a text is too long."""
        texts = (self.hypothesis, self.finding, self.note, self.conclusion, self.filter)
        if any(len(text) > LONGEST_TEXT for text in texts):
            raise LimitExceeded(f"An entry's text is at most {LONGEST_TEXT} characters. Split it into notes.")

    def _given_arguments(self) -> list[str]:
        given = []
        for name, value in vars(self).items():
            if isinstance(value, str):
                value = value.strip()
            if value:
                given.append(name)
        return given


def apply(investigation: Investigation, update: Update) -> str:
    """Make the change, and return the id of the entry that was added or revised."""
    action = update.action()
    update.check_lengths()
    case = investigation.file.read()
    evidence = checked_evidence(investigation.contents, update.frames, update.indexes, update.filter)
    text = _masked(investigation, update.text)
    evidence.filter = _masked(investigation, evidence.filter)
    assessment = _assessment_note(case, update, evidence)
    match action:
        case "conclusion":
            return investigation.add(Conclusion(text))
        case "note":
            return investigation.add(replace(assessment, text=text))
        case "id":
            return _revise(investigation, case, update.id, replace(assessment, text=text))
        case "hypothesis":
            _require_support(assessment, earlier_notes=[])
            return investigation.add_graded(Hypothesis(text), assessment)
        case _:  # "finding"
            observation = _analyst_finding(investigation, update, text, evidence)
            return investigation.add_graded(observation, Note(status=update.status))


def _masked(investigation: Investigation, text: str) -> str:
    """Return the text with its secrets masked.

    A SHA-256 hash is kept only if it is the capture's own, or that of a file or certificate in the traffic.
    """
    known_hashes = set()
    for sha256 in distinct(SHA256.findall(text.lower())):
        if sha256 == investigation.subject.sha256 or sighted_indicator(investigation.contents, sha256):
            known_hashes.add(sha256)
    return investigation.redactor.analyst_text(text.strip(), known_hashes)


def _assessment_note(case: Case, update: Update, evidence: Evidence) -> Note:
    """Return a note, without text, that holds the update's status, severity, confidence, evidence and citations."""
    note = Note(status=update.status, severity=update.severity, confidence=update.confidence)
    if evidence.frames or evidence.indexes:
        note.evidence = evidence
    note.cites = [_finding_id(case, entry_id) for entry_id in distinct(update.cites)]
    return note


def _finding_id(case: Case, entry_id: str) -> str:
    entry = case.get(entry_id)
    if not isinstance(entry, Observation):
        raise InvalidParameter(f"cites takes the ids of findings, such as F1, and {entry.id} is not a finding.")
    return entry.id


def _analyst_finding(investigation: Investigation, update: Update, text: str, evidence: Evidence) -> Observation:
    if not evidence.frames and not evidence.indexes:
        raise InvalidParameter(
            "A finding needs evidence: frames, indexes or a filter. Without any, it is a hypothesis."
        )
    indicators = []
    for value in update.indicators:
        indicators.append(checked_indicator(investigation.contents, investigation.redactor, value))
    finding = Finding(
        kind=ANALYST_FINDING,
        severity=update.severity or "medium",
        confidence=update.confidence or "likely",
        summary=text,
        evidence=evidence,
        mitre=checked_technique(update.mitre),
    )
    return investigation.observe(finding, ANALYST, indicators)


def _revise(investigation: Investigation, case: Case, entry_id: str, note: Note) -> str:
    entry = case.get(entry_id)
    if not isinstance(entry, Observation | Hypothesis):
        raise InvalidParameter(f"Only findings and hypotheses can be revised, and {entry.id} is neither.")
    if note.is_empty:
        raise InvalidParameter(f"Say what changes in {entry.id}: status, confidence, severity, evidence or a note.")
    if isinstance(entry, Hypothesis):
        if note.severity:
            raise InvalidParameter("A hypothesis has no severity. Give that to the findings that it cites.")
        _require_support(note, case.notes(entry.id))
    investigation.add(replace(note, about=entry.id))
    return entry.id


def _require_support(note: Note, earlier_notes: list[Note]) -> None:
    """Raise InvalidParameter if the note confirms a hypothesis for which no note gives any evidence."""
    confirms = "confirmed" in (note.status, note.confidence)
    is_supported = any(other.evidence or other.cites for other in [*earlier_notes, note])
    if confirms and not is_supported:
        raise InvalidParameter("To confirm a hypothesis, give evidence: frames, indexes, a filter or cites.")
