"""Tells which of several traced values a text may hold, in one pass over it for the anchors of them all.

A *target* is a traced value. Its *anchors* are literal bytes, one of which is in each encoded form of the value.
A target is known by its number, which is its position in the list of targets.
"""

from collections import defaultdict

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from .search_target import Target

# A DFA scans several times as fast as the other automata, but it costs more to build. Each anchor adds 3 kB of memory,
# and as much time as the other automata need to scan `_BYTES_TO_REPAY_AN_ANCHOR` bytes.
_BYTES_TO_REPAY_AN_ANCHOR = 2000
_MAX_ANCHORS_IN_DFA = 10_000


class AnchorScanner:
    def __init__(self, targets: list[Target], bytes_to_scan: int) -> None:
        self._targets = targets
        numbers_by_anchor = defaultdict(list)
        for number, target in enumerate(targets):
            for anchor in target.anchors:
                numbers_by_anchor[anchor].append(number)
        self._anchors = list(numbers_by_anchor)
        self._numbers_by_anchor_index = list(numbers_by_anchor.values())
        is_dfa_worth_it = len(self._anchors) <= min(bytes_to_scan // _BYTES_TO_REPAY_AN_ANCHOR, _MAX_ANCHORS_IN_DFA)
        implementation = Implementation.DFA if is_dfa_worth_it else None
        self._automaton = BytesAhoCorasick(self._anchors, MatchKind.Standard, implementation)
        # `_automaton` must find anchors that overlap, which rules out SIMD. A target's `has_anchor` can use SIMD, so
        # with only one target, that is asked first.
        self._quick_test = targets[0].has_anchor if len(targets) == 1 else None

    def targets_in(self, data: bytes) -> set[int]:
        """Return the numbers of the targets that have an anchor in the data."""
        numbers: set[int] = set()
        if self._quick_test and not self._quick_test(data):
            return numbers
        for anchor_index, start, end in self._automaton.find_matches_as_indexes(data, overlapping=True):
            for number in self._numbers_by_anchor_index[anchor_index]:
                if number not in numbers and self._targets[number].is_anchor_at(data, start, end):
                    numbers.add(number)
        return numbers
