"""Compares two captures of one flow."""

from dataclasses import dataclass, field

from capsift.checks.registry import DIFF_CHECKS
from capsift.checks.runner import CheckResults, run_checks
from capsift.store.reader import ExchangeStore
from capsift.store.request_summaries import RequestSummary

from .alignment import Alignment, Pair


@dataclass
class CaptureDiff(CheckResults):
    matched: list[Pair] = field(default_factory=list)
    """Each request of the first capture that has a counterpart in the second, with that counterpart."""
    new: list[RequestSummary] = field(default_factory=list)
    """The requests that only the second capture has."""
    gone: list[RequestSummary] = field(default_factory=list)
    """The requests that only the first capture has."""

    @property
    def same_flow(self) -> bool:
        """Whether every check ran, and nothing but speed differs."""
        return not self.not_checked and all(finding.kind == "slower" for finding in self.findings)


def compare_captures(before: ExchangeStore, after: ExchangeStore) -> CaptureDiff:
    alignment = Alignment(before, after)
    diff = CaptureDiff(matched=alignment.pairs, new=alignment.only_new, gone=alignment.only_old)
    run_checks(DIFF_CHECKS.values(), alignment, diff)
    return diff
