"""Pairs a case with its open capture. Every entry is added through here, so that its secrets are masked first."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from msgspec.structs import replace

from capsift.checks.findings import Finding
from capsift.errors import InvalidParameter
from capsift.redaction.redactor import Redactor
from capsift.sources.source import Source

from . import suspects
from .capture_contents import CaptureContents
from .capture_summary import summarize
from .incidents.reconstruction import Reconstruction
from .indicator_sightings import sighted_indicator
from .indicators import is_internal, is_shareable
from .investigated_capture import has_same_options, short_hash, storable_options, storable_source
from .model import AnyEntry, Hypothesis, Indicator, Note, Observation, StepResult, Subject
from .redaction import CaseRedactor
from .store import CaseFile, CaseWriter
from .waterfall.request_choice import HopFinder


class Investigation:
    """Adds entries to a case. Each method that adds entries masks them, and returns only once they are on the disk."""

    def __init__(self, file: CaseFile, source: Source, redactor: Redactor) -> None:
        """Create the case if necessary, and record where its capture is now.

        Raises InvalidParameter if the case is about another capture.
        """
        self.file = file
        self.source = source
        self.contents = CaptureContents(source)
        self.redactor = CaseRedactor(redactor)
        self._hop_finder = HopFinder(self.contents, self.redactor)
        self._sha256 = source.content_digest()
        self.is_new = False
        if not file.path.exists():
            self.is_new = self._create()
        stored = file.subject()
        self._require_same_capture(stored.sha256)
        has_new_options = not has_same_options(source.entry, stored)
        self._mask_again_if_more_may_be_secret(has_new_options)
        self.subject = self._up_to_date_subject(stored, has_new_options)

    def _create(self) -> bool:
        """Create the case. Returns False if another process has created the case meanwhile."""
        # A default name ends with the start of the capture's hash. Only a name that the user chose is checked.
        is_default_name = self.file.name.endswith(short_hash(self._sha256))
        if not is_default_name and self.redactor.holds_secret(self.file.name):
            raise InvalidParameter("The case's name holds a secret of the capture. Choose another.")
        return self.file.create(self._new_subject)

    @cached_property
    def _new_subject(self) -> Subject:
        """A new `Subject` entry, which records the capture's current location, options and summary."""
        capture = self.source.entry
        options = storable_options(capture.options)
        subject = Subject(
            source=storable_source(capture),
            sha256=self._sha256,
            options=options,
            needs_keys=options != capture.options,  # secret options were given, which a case does not store
            summary=summarize(self.source),
        )
        return self.redactor.entry(subject)

    def _mask_again_if_more_may_be_secret(self, has_new_options: bool) -> None:
        """Mask the stored entries again if the capture has, or may have, new keys or newly declared secrets.

        The entries may still show those secrets, or the secrets in newly decrypted traffic.
        """
        # A case stores neither its secret options nor the content of its key log, so it cannot tell if they changed.
        options = self.source.entry.options
        may_have_changed = bool(options.keylog) or options != storable_options(options)
        if has_new_options or (may_have_changed and not self.source.settings.read_only):
            self.file.rewrite(self.redactor.entry)

    def _up_to_date_subject(self, stored: Subject, has_new_options: bool) -> Subject:
        """Return the case's `Subject`, first adding a new one if the capture has moved or has other decryption keys."""
        has_moved = stored.source != storable_source(self.source.entry)
        if has_new_options or has_moved:
            self.add(self._new_subject)
            return self._new_subject
        return stored

    def _require_same_capture(self, sha256: str) -> None:
        if sha256 != self._sha256:
            raise InvalidParameter(
                f"The capture is not the one that case {self.file.name} is about: its SHA-256 differs. Give the "
                "original, or call investigate(capture) without a case to open a new one."
            )

    def add(self, entry: AnyEntry) -> str:
        """Add the entry to the case, and return its id."""
        entry = self.redactor.entry(entry)
        with self._writing() as writer:
            return writer.add(entry)

    def add_graded(self, entry: Observation | Hypothesis, grading: Note) -> str:
        """Add an entry with the note that sets its status or confidence, in one transaction. Returns the entry's id.

        The note is left out if it is empty.
        """
        entry = self.redactor.entry(entry)
        grading = self.redactor.entry(grading)
        with self._writing() as writer:
            entry_id = writer.add(entry)
            if not grading.is_empty:
                writer.add(replace(grading, about=entry_id))
        return entry_id

    def add_result(self, result: StepResult, observations: list[Observation]) -> list[str]:
        """Add a step's result and its findings in one transaction. Returns the ids of the findings."""
        result = self.redactor.entry(result)
        observations = [self.redactor.entry(observation) for observation in observations]
        with self._writing() as writer:
            ids = writer.add_findings(observations)
            writer.add(replace(result, findings=ids))
        return ids

    def _writing(self) -> AbstractContextManager[CaseWriter]:
        self._require_same_capture(self.source.content_digest())  # The file may have changed during the call.
        return self.file.writing()

    def observe(self, finding: Finding, origin: str, analyst_indicators: Sequence[Indicator] = ()) -> Observation:
        """Return an entry, not yet stored, that holds the finding with its timeline and its indicators of compromise.

        `origin` is the tool that made the finding, or "analyst". `analyst_indicators` are added to those found.
        """
        includes_uncited_traffic = bool(analyst_indicators) or suspects.involves_all_traffic(finding)
        reconstruction = Reconstruction(
            finding, self.contents, self.subject.summary, self.redactor, all_traffic=includes_uncited_traffic
        )
        reconstruction.run()
        indicators = {indicator.value: indicator for indicator in analyst_indicators}
        role_by_value = suspects.suspect_roles(finding, reconstruction.server_identifiers)
        for indicator in self._indicators(role_by_value):
            indicators.setdefault(indicator.value, indicator)
        finding = replace(
            finding, hosts=finding.hosts or reconstruction.hosts, time=finding.time or reconstruction.time
        )
        return Observation(finding, origin, reconstruction.incident(indicators.values()))

    def observe_chain(self, chain: list[Finding], origin: str) -> list[Observation]:
        """Return an entry for each finding of a chain (a cause and its symptoms), with its bar of the waterfall."""
        observations = [self.observe(finding, origin) for finding in chain]
        for observation, hop in zip(observations, self._hop_finder.hops_of(chain), strict=True):
            observation.incident.hop = hop
        return observations

    def _indicators(self, role_by_value: dict[str, str]) -> Iterator[Indicator]:
        """Yield an indicator for each value that occurs in the traffic and is neither internal nor secret."""
        for value, role in role_by_value.items():
            indicator = sighted_indicator(self.contents, value)
            if indicator and not is_internal(indicator) and is_shareable(indicator, self.redactor):
                yield replace(indicator, role=role)
