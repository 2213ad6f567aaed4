"""A value to look for, in every encoding and as a digest.

Its *anchors* are literal bytes, one of which is in each encoded form, so a fast scan rules out most text. A run of
base64 may be broken across lines, so each of its halves is an anchor.
"""

import hashlib
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from capsift.codecs.decoded_text_search import plain_forms, views
from capsift.codecs.decoded_views import View
from capsift.codecs.search_anchors import anchors_before_halving, binary_anchors, halves_of

DIGESTS = ("md5", "sha1", "sha256")
MIN_LENGTH = 4
"""A shorter value matches by chance."""

_MAX_BYTES_PER_ENCODED_BYTE = 16
_WINDOW_MARGIN = 256
# Below this length, a value that `-` or `_` joins to more text is part of another value.
_LENGTH_BEYOND_CHANCE = 16
# A line break, or the start of an escape, which may stand for one.
_BREAK = re.compile(rb"[\r\n\\%&]")
# How far from one half of a run of base64 to look for a line break, or for the whole run.
_BREAK_REACH = 24


class Match(NamedTuple):
    """How a text holds a target."""

    via: tuple[str, ...]
    """The encodings around the value, outermost first."""
    text: bytes
    """The value as the searched text has it."""
    is_digest: bool


class Target:
    def __init__(self, value: str) -> None:
        self.value = value
        self._forms = plain_forms(value)  # its spellings before any encoding, such as `a b` and `a+b`
        self._digests = {name: hashlib.new(name, value.encode(), usedforsecurity=False).digest() for name in DIGESTS}
        self._whole_anchors: set[bytes] = set()
        self._halved_runs: set[bytes] = set()
        for form in self._forms:
            anchors = anchors_before_halving(form)
            self._whole_anchors |= anchors.whole
            self._halved_runs |= anchors.to_halve
        for digest in self._digests.values():
            self._whole_anchors |= binary_anchors(digest)
        self._whole_anchors.discard(b"")
        self.anchors = sorted(self._whole_anchors | halves_of(self._halved_runs))

    @cached_property
    def _automaton(self) -> BytesAhoCorasick:
        return BytesAhoCorasick(self.anchors, matchkind=MatchKind.LeftmostFirst)

    def has_anchor(self, data: bytes) -> bool:
        """Return whether the data has an anchor. This is fast, and rules out most text."""
        return bool(self._automaton.find_matches_as_indexes(data))

    def is_anchor_at(self, data: bytes, start: int, end: int) -> bool:
        """Return whether the anchor that was found here counts.

        Half a run of base64 is short enough to be in other values, such as a time that is a few seconds later. So it
        counts only with its other half, or near a line break.
        """
        if data[start:end] in self._whole_anchors:
            return True
        around = data[max(start - _BREAK_REACH, 0) : end + _BREAK_REACH]
        return bool(_BREAK.search(around)) or any(run in around for run in self._halved_runs)

    def find_in(self, data: bytes) -> Match | None:
        """Return the plainest whole occurrence in the data: not a digest if possible, and in the fewest encodings."""
        matches = []
        for window in self._windows(data):
            match = self._first_in(window)
            if match is None:
                continue
            if not match.via:
                return match
            matches.append(match)
        return min(matches, key=lambda match: (match.is_digest, len(match.via)), default=None)

    def _windows(self, data: bytes) -> Iterator[bytes]:
        """Yield the stretches around the anchors, wide enough that no encoded form reaches an edge.

        Stretches that touch or overlap are merged.
        """
        hits = self._automaton.find_matches_as_indexes(data)
        if not hits:
            return
        reach = _MAX_BYTES_PER_ENCODED_BYTE * len(self._forms[0]) + _WINDOW_MARGIN
        stretches = ((max(start - reach, 0), end + reach) for _, start, end in hits)
        window_start, window_end = next(stretches)
        for start, end in stretches:
            if start > window_end:
                yield data[window_start:window_end]
                window_start = start
            window_end = end
        yield data[window_start:window_end]

    def _first_in(self, window: bytes) -> Match | None:
        """Return the match in the first of the window's decoded views that has the value or a digest of it."""
        for view in views(window):
            match = self._value_in(view, window)
            if match is None and view.recoded:  # a digest is binary, so only a view that undoes hex or base64 shows it
                match = self._digest_in(view, window)
            if match:
                return match
        return None

    def _value_in(self, view: View, window: bytes) -> Match | None:
        for form in self._forms:
            position = _find_whole(view.data, form)
            if position is not None:
                span = view.locate(position, position + len(form))
                return Match(span.via, window[span.start : span.end], is_digest=False)
        return None

    def _digest_in(self, view: View, window: bytes) -> Match | None:
        for algorithm, digest in self._digests.items():
            position = view.data.find(digest)
            if position >= 0:
                span = view.locate(position, position + len(digest))
                *outer_encodings, encoding = span.via
                via = (*outer_encodings, f"{algorithm}-{encoding}")  # such as `md5-hex`
                return Match(via, window[span.start : span.end], is_digest=True)
        return None


def _find_whole(data: bytes, form: bytes) -> int | None:
    """Return the first position at which the form stands as a value of its own, not as part of a longer one."""
    start = data.find(form)
    while start >= 0:
        end = start + len(form)
        two_before_reversed = data[max(start - 2, 0) : start][::-1]
        continues_left = _continues(form[:1], two_before_reversed, len(form))
        continues_right = _continues(form[-1:], data[end : end + 2], len(form))
        if not continues_left and not continues_right:
            return start
        start = data.find(form, start + 1)
    return None


def _continues(edge: bytes, beyond: bytes, value_length: int) -> bool:
    """Return whether the text goes on past one end of a value, as it does past `1234` in `1234x`, `1234-a` or `1234.5`.

    `edge` is the value's byte at that end. `beyond` is the next two bytes outside it, the nearer first.
    """
    if not edge.isalnum():
        return False
    neighbour = beyond[:1]
    if neighbour.isalnum():
        return True
    if value_length >= _LENGTH_BEYOND_CHANCE:
        return False
    after_neighbour = beyond[1:]
    is_hyphenated = neighbour in (b"-", b"_") and after_neighbour.isalnum()
    is_decimal_fraction = neighbour == b"." and edge.isdigit() and after_neighbour.isdigit()
    return is_hyphenated or is_decimal_fraction
