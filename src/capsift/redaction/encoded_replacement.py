"""Writes new values in the place of hits, through the escapes, base64 or hex that lie around them.

A *view* is a text as it stands, or as it reads with some encodings undone. A view is *recoded* if it was decoded from
a *run*: a stretch of base64 or hex. A *hit* is an occurrence of a value in one view. In the original text, a hit in a
recoded view spans its whole run.

An *edit* overwrites bytes of the original text and keeps its length. A *splice* replaces a range of a view, and may
change the length.
"""

from collections.abc import Iterable
from typing import NamedTuple

from capsift.codecs.byte_edits import Edit, Splice, apply_edits
from capsift.codecs.decoded_views import View, can_splice, spliced

from .finder import Hit, original_span

# `outermost` goes through the hits in order, so it looks for an enclosing hit only among this many that it kept last.
_RECENT_HITS = 20


class Replacement(NamedTuple):
    hit: Hit
    new: bytes
    keeps_form: bool
    """Whether `new` is written over the old value, character by character, so that the length stays."""


class ResizableRuns:
    """Finds out, once for each run of base64 or hex, whether it can be encoded anew at another length."""

    def __init__(self) -> None:
        self._by_view_and_start: dict[tuple[View, int], bool] = {}

    def allow(self, replacement: Replacement) -> bool:
        """Return whether the replacement may change the length of its hit. Outside base64 and hex it always may."""
        hit = replacement.hit
        if not hit.view.recoded:
            return True
        run = (hit.view, original_span(hit).start)
        if run not in self._by_view_and_start:
            self._by_view_and_start[run] = can_splice(hit.view, Splice(hit.start, hit.end, replacement.new))
        return self._by_view_and_start[run]


def apply_replacements(data: bytes, replacements: list[Replacement]) -> bytes:
    """Return the data with the replacements made. Raises ValueError if an encoding does not allow that."""
    # A run of base64 is encoded anew for a change of length, which would undo any other edit within it.
    resizes_a_run = any(hit.view.recoded and not keeps_form for hit, _, keeps_form in replacements)
    edits: list[Edit] = []
    splices: list[tuple[View, Splice]] = []
    for hit, new, keeps_form in replacements:
        would_be_undone = resizes_a_run and hit.view.recoded
        if keeps_form and not would_be_undone:
            edits += _written_over(hit, new)
        else:
            splices.append((hit.view, Splice(hit.start, hit.end, new)))
    return spliced(apply_edits(data, edits), splices)


def _written_over(hit: Hit, new: bytes) -> Iterable[Edit]:
    """Return the edits that write `new` over the hit. Byte by byte is slow, so an unescaped value takes one edit."""
    span = original_span(hit)
    if not hit.view.recoded and span.end - span.start == len(new):
        return [Edit(span.start, new)]
    return hit.view.overwrite(hit.start, new)


def bytes_of(hit: Hit) -> bytes:
    """Return the hit's bytes as its view has them."""
    return hit.view.data[hit.start : hit.end]


def outermost(hits: Iterable[Hit]) -> list[Hit]:
    """Return the hits that lie within no other hit. An inner hit is replaced as part of the outer one.

    Two hits side by side in one run of base64 are both kept.
    """
    kept: list[Hit] = []
    plain_until = 0  # the end, in the original text, of the last kept hit that is not in base64 or hex
    for hit in sorted(hits, key=_outer_first):
        span = hit.view.locate(hit.start, hit.end)
        is_empty = span.start >= span.end
        is_inside_plain_hit = span.end <= plain_until
        # Hits in one run of base64 share its range in the original, so they are compared within their view.
        if is_empty or is_inside_plain_hit or any(_holds(outer, hit) for outer in kept[-_RECENT_HITS:]):
            continue
        kept.append(hit)
        if not hit.view.recoded:
            plain_until = span.end
    return kept


def _outer_first(hit: Hit) -> tuple[int, int, bool, int]:
    """Return a key that sorts hits by their start in the original text.

    Ties go to the hit that ends later there, then to one that is not recoded, then to the longer in its own view.
    """
    span = hit.view.locate(hit.start, hit.end)
    length_in_view = hit.end - hit.start
    return span.start, -span.end, hit.view.recoded, -length_in_view


def _holds(outer: Hit, inner: Hit) -> bool:
    return outer.view is inner.view and outer.start <= inner.start and inner.end <= outer.end
