"""Finds where values appear in a capture.

One scan for literal anchors finds the few heads and bodies that may hold a value. Only those are walked.
"""

from collections.abc import Sequence
from operator import attrgetter

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from capsift import progress
from capsift.store.reader import ExchangeStore

from .locator import Candidates, Locator
from .makers import decide_maker
from .occurrences import Trace
from .target import Target


def trace(store: ExchangeStore, values: Sequence[str]) -> list[Trace]:
    """Return a trace for each value. The capture is scanned once for all of them."""
    if not values:
        return []
    targets = [Target(value) for value in values]
    candidates = _scan(store, targets)
    traces = []
    for number, target in enumerate(targets):
        progress.report("tracing", number / len(targets))
        occurrences = Locator(store, target).occurrences_in(candidates[number])
        found = Trace(target.value, sorted(occurrences, key=attrgetter("moment")))
        decide_maker(store, found)
        traces.append(found)
    return traces


def _scan(store: ExchangeStore, targets: list[Target]) -> list[Candidates]:
    """Return, for each target, the heads and bodies that have one of its anchors."""
    scanner = _AnchorScanner(targets)
    candidates = [Candidates([], []) for _ in targets]
    for index, record in store.head_records():
        for number in scanner.targets_in(record):
            candidates[number].head_indexes.append(index)
    for body_id, data, readable in store.searchable_bodies():
        numbers = scanner.targets_in(data)
        if readable:
            numbers |= scanner.targets_in(readable)
        for number in numbers:
            candidates[number].body_ids.append(body_id)
    return candidates


class _AnchorScanner:
    def __init__(self, targets: list[Target]) -> None:
        anchors: list[bytes] = []
        self._target_of_anchor: list[int] = []
        for number, target in enumerate(targets):
            anchors += target.anchors
            self._target_of_anchor += [number] * len(target.anchors)
        # Only a leftmost search can use SIMD, and only a standard one finds anchors that overlap.
        self._overlapping = len(targets) > 1
        match_kind = MatchKind.Standard if self._overlapping else MatchKind.LeftmostFirst
        self._automaton = BytesAhoCorasick(anchors, matchkind=match_kind)

    def targets_in(self, data: bytes) -> set[int]:
        """Return the numbers of the targets that have an anchor in the data."""
        matches = self._automaton.find_matches_as_indexes(data, self._overlapping)
        return {self._target_of_anchor[anchor] for anchor, _, _ in matches}
