"""A case together with its capture: the only way by which entries get into it."""

from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

from msgspec.structs import replace

from capsift.checks.findings import Finding
from capsift.errors import InvalidParameter
from capsift.redaction.redactor import Redactor as Masker
from capsift.sources.source import Source

from . import suspects
from .capture_contents import CaptureContents
from .capture_summary import survey_of
from .evidence import is_shareable
from .incidents import Joiner
from .indicators import is_internal, sighting
from .lookup import changed
from .model import AnyEntry, Hypothesis, Indicator, Note, Observation, StepResult, Subject
from .redaction import CaseRedactor
from .store import CaseFile
from .subject import has_keys_of, sha256_of, source_of, storable

T = TypeVar("T")


class Investigation:
    """Opening one creates the case if need be, and notes where its capture is now."""

    def __init__(self, file: CaseFile, capture: Source, redactor: Masker) -> None:
        self.file, self.capture, self.traffic = file, capture, CaptureContents(capture)
        self._sha256 = sha256_of(capture)
        if file.path.exists() and file.subject().sha256 != self._sha256:
            raise changed(file.name)
        self.redactor = CaseRedactor(redactor)
        self.is_new = not file.path.exists() and self._create()
        self.subject = self._current_subject()

    def _create(self) -> bool:
        if not self.redactor.is_clean(self.file.name) and not self.file.name.endswith(self._sha256[:8]):
            raise InvalidParameter("The case's name holds a secret of the capture. Choose another.")
        return self.file.create(self._new_subject)

    @cached_property
    def _new_subject(self) -> Subject:
        entry = self.capture.entry
        options = storable(entry.options)
        subject = Subject(source_of(entry), self._sha256, options, options != entry.options, survey_of(self.capture))
        return self.redactor.entry(subject)

    def _current_subject(self) -> Subject:
        known, entry = self.file.subject(), self.capture.entry
        if known.sha256 != self._sha256:  # another process took the name meanwhile
            raise changed(self.file.name)
        has_other_keys = not has_keys_of(entry, known)
        if has_other_keys:
            # They may bring secrets to light that earlier notes hold.
            self.file.rewrite(self.redactor.entry)
        if not has_other_keys and known.source == source_of(entry):
            return known
        self.add(self._new_subject)
        return self._new_subject

    def add(self, entry: AnyEntry) -> str:
        """Returns its id, once it is on the disk."""
        safe = self._ready(entry)
        with self.file.adding() as add:
            return add(safe)

    def add_graded(self, entry: Observation | Hypothesis, grading: Note) -> str:
        """An entry and the first note on it, as one. A note that says nothing is left out."""
        safe, note = self._ready(entry), self._ready(grading)
        with self.file.adding() as add:
            entry_id = add(safe)
            if grading != Note():
                add(replace(note, about=entry_id))
        return entry_id

    def add_result(self, result: StepResult, observations: list[Observation]) -> list[str]:
        """A step's result and its findings, as one. Returns the ids of the findings."""
        safe, safe_result = self._ready((observations, result))
        with self.file.adding() as add:
            ids = [add(entry) for entry in safe]
            add(replace(safe_result, findings=ids))
        return ids

    def _ready(self, value: T) -> T:
        if sha256_of(self.capture) != self._sha256:
            raise changed(self.file.name)
        return self.redactor.entry(value)

    def observe(self, finding: Finding, origin: str, named: Iterable[Indicator] = ()) -> Observation:
        """The finding with what the traffic adds to it. `named` are indicators that the analyst gave."""
        indicators = {indicator.value: indicator for indicator in named}
        widely = bool(indicators) or suspects.concerns_hosts(finding)
        joined = Joiner(self.traffic, self.subject.survey, self.redactor).join(finding, widely=widely)
        for value, role in suspects.of(finding, joined.leads).items():
            seen = None if is_internal(value) else sighting(self.traffic, value)
            if seen and is_shareable(seen, self.redactor):
                indicators.setdefault(seen.value, replace(seen, role=role))
        incident = replace(joined.incident, indicators=list(indicators.values()))
        whole = replace(finding, hosts=finding.hosts or joined.hosts, time=finding.time or joined.time)
        return Observation(whole, origin, incident)
