"""Diagnosis, threat detection and comparison."""

import os
from collections.abc import Sequence

from capsift.checks.diff.compare_captures import CaptureDiff, compare_captures
from capsift.checks.diff.compare_exchanges import ExchangeDiff, differences
from capsift.checks.runner import CheckResults
from capsift.checks.threats.run_threat_checks import ThreatResults, detect
from capsift.content.walk import roots
from capsift.errors import InvalidParameter
from capsift.model import SIDES
from capsift.redaction.masked_decodings import hide_masked_decodings
from capsift.sources.source import Source

from .capture_base import CaptureBase


class CheckMethods(CaptureBase):
    def diagnose(self) -> CheckResults:
        """Return what failed, why a login broke, what was slow and why, and what was wasted or exposed.

        Each of `findings` has a `kind`, a `severity`, a `summary` and `evidence`; the worst come first. A check that
        could not run is under `not_checked`. Raises ExecutionError if an index is damaged or the disk is full.
        """
        from capsift.checks.diagnose import diagnose

        return diagnose(self.source)

    def detect_threats(
        self,
        checks: Sequence[str] | None = None,
        lists: Sequence[str | os.PathLike[str]] | None = None,
        urlhaus: bool = False,
    ) -> ThreatResults:
        """Return findings of hostile traffic, as `diagnose` does, from the named `checks` or from all.

        `lists` are files of bad URLs, hosts, addresses or TLS fingerprints, and `urlhaus` downloads URLhaus's list too.
        Raises InvalidParameter for an unknown check, and a CapsiftError if one of `lists` cannot be read.
        """
        list_files = [os.fspath(file) for file in lists or ()]
        results = detect(self.source, checks or (), list_files, urlhaus)
        for note in results.list_notes:
            self._note(note)
        return results

    def diff_captures(
        self,
        other: CaptureBase | str | os.PathLike[str] = "",
        index: int | None = None,
        other_index: int | None = None,
    ) -> CaptureDiff | ExchangeDiff:
        """Compare this capture with a later one, which is a `Capture`, a path or a capture's name.

        Returns a `CaptureDiff`: findings of what is new, gone, newly failing, slower or changed in shape. With `index`,
        returns an `ExchangeDiff` of that request and request `other_index`, field by field. Then `other` defaults to
        this capture, or `other_index` to `index`. Afterwards, `redact` masks the secrets of both captures.

        Raises InvalidParameter if that names nothing to compare, and NotFound for an index that is out of range.
        """
        later = self._source_of(other) if other else self.source
        if other and index is None and other_index is None:
            return self._diff_whole(later)
        if index is not None and other_index is not None:
            return self._diff_requests(index, later, other_index)
        if other and index is not None:
            return self._diff_requests(index, later, index)
        raise InvalidParameter("Give other to compare captures, or index and other_index to compare requests.")

    def _diff_whole(self, later: Source) -> CaptureDiff:
        diff = compare_captures(self.source.store, later.store)
        self._learn_from(later)
        return diff

    def _diff_requests(self, index: int, later: Source, later_index: int) -> ExchangeDiff:
        diff = _compare_requests(self.source, index, later, later_index)
        self._learn_from(later)
        # The diff shows fields decoded, so a value that is masked as base64 must be masked as plain text too. Which
        # values are masked depends on the secrets of both captures, so this comes after `_learn_from`.
        for exchange in (self.source.store.get(index), later.store.get(later_index)):
            for side in SIDES:
                hide_masked_decodings(roots(exchange, side), self.workspace.redactor)
        return diff

    def _learn_from(self, source: Source) -> None:
        """Copy the secrets and coverage notes of a source that belongs to another workspace.

        They are copied now because that workspace may be closed at any time.
        """
        if source in self.workspace.sources:
            return
        for secrets in source.known_secrets():
            self.workspace.redactor.add_secrets(secrets)
        for note in source.coverage():
            self._note(f"{source.entry.name}: {note}")


def _compare_requests(earlier: Source, index: int, later: Source, later_index: int) -> ExchangeDiff:
    before = earlier.store.get(index)
    after = later.store.get(later_index)
    fresh_values: set[str] = set()  # A change from one of these values to another is set aside as expected.
    if earlier.entry.source != later.entry.source:  # each recording has its own tokens
        fresh_values.update(earlier.secrets(), later.secrets())
    return differences(before, after, SIDES, fresh_values)
