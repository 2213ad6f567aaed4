"""A view is text as it reads with some encodings undone. Each of its offsets leads back to the original text."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from .byte_edits import Edit, Splice, apply_edits, apply_splices

if TYPE_CHECKING:
    from .codec import Codec

_SHORTEST_NESTED = 8


class EncodedSpan(NamedTuple):
    """A range of the original text."""

    start: int
    end: int
    via: tuple[str, ...]
    """The encodings, outermost first."""


class View:
    """The original text, with no encoding undone. It is also the base class of the decoded views."""

    recoded = False
    """Whether an alphabet such as base64 or hex was decoded on the way to this view, and not only escapes.

    Such a view is mostly noise, since ordinary text that happens to fit the alphabet is decoded too.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data

    def locate(self, start: int, end: int) -> EncodedSpan:
        """Return the range of the original that holds `data[start:end]`. In base64, that is the whole run."""
        return EncodedSpan(start, end, ())

    def overwrite(self, start: int, new: bytes) -> Iterator[Edit]:
        """Yield the edits to the original that make this view read `new` at `start`.

        Raises ValueError if that would change the original's length.
        """
        yield Edit(start, new)

    def may_hold_encodings(self) -> bool:
        """Return whether it is worth searching for further encodings inside this view."""
        return len(self.data) >= _SHORTEST_NESTED and self.data.isascii()


class DecodedView(View):
    """A view that is made by undoing one more encoding in another view, which is its `source`."""

    recoded = True
    source: View

    def __init__(self, source: View, data: bytes) -> None:
        self.source = source
        self.data = data

    def locate_in_source(self, start: int, end: int, *via: str) -> EncodedSpan:
        """Return the original's range for this range of the source. `via` names what this view undid."""
        outer = self.source.locate(start, end)
        return EncodedSpan(outer.start, outer.end, outer.via + via)

    def splices_in_source(self, splices: list[Splice]) -> list[Splice]:
        """Translate splices of this view into splices of its source. Raises ValueError if that is not possible."""
        raise ValueError("this encoding cannot change its length")


class RunView(DecodedView):
    """One run of encoded text, decoded as a whole. It suits any codec."""

    def __init__(self, source: View, data: bytes, codec: "Codec", start: int, end: int) -> None:
        super().__init__(source, data)
        self._codec = codec
        self._start = start
        self._end = end

    def locate(self, start: int, end: int) -> EncodedSpan:
        return self.locate_in_source(self._start, self._end, self._codec.name)

    def overwrite(self, start: int, new: bytes) -> Iterator[Edit]:
        old_run = self.source.data[self._start : self._end]
        new_run = self._encoded_in_same_style(apply_edits(self.data, [Edit(start, new)]))
        # Only what differs is written, so that the edits for two values in one run do not undo each other.
        for position, (old_byte, new_byte) in enumerate(zip(old_run, new_run, strict=True), self._start):
            if new_byte != old_byte:
                yield from self.source.overwrite(position, bytes([new_byte]))

    def splices_in_source(self, splices: list[Splice]) -> list[Splice]:
        new_run = self._encoded_in_same_style(apply_splices(self.data, splices))
        return [Splice(self._start, self._end, new_run)]

    def _encoded_in_same_style(self, data: bytes) -> bytes:
        """Encode the data with the variant of the codec that wrote the run, if that variant can be told."""
        variant = self._codec.variant_of(self.source.data[self._start : self._end]) or self._codec
        return variant.encode(data)


def spliced(original: bytes, changes: Iterable[tuple[View, Splice]]) -> bytes:
    """Return the original with these changes to its views. Raises ValueError if they cannot be made together."""
    splices_by_view: dict[View, list[Splice]] = {}
    for view, splice in changes:
        splices_by_view.setdefault(view, []).append(splice)
    # Each view hands its splices to its source, until only the original has any. The deepest views go first, so that a
    # run which holds several changes is encoded once.
    deepest = max(map(_depth_of, splices_by_view), default=0)
    for depth in range(deepest, 0, -1):
        for view in list(splices_by_view):
            if isinstance(view, DecodedView) and _depth_of(view) == depth:
                in_source = view.splices_in_source(splices_by_view.pop(view))
                splices_by_view.setdefault(view.source, []).extend(in_source)
    return apply_splices(original, chain.from_iterable(splices_by_view.values()))


def can_splice(view: View, splice: Splice) -> bool:
    """Return whether every encoding around the view allows this change."""
    splices = [splice]
    try:
        while isinstance(view, DecodedView):
            splices = view.splices_in_source(splices)
            view = view.source
    except ValueError:
        return False
    return True


def _depth_of(view: View) -> int:
    """Return how many decoding steps lie between the original text and the view."""
    if isinstance(view, DecodedView):
        return _depth_of(view.source) + 1
    return 0
