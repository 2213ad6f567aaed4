"""The pieces in which a text is streamed, and how a changed text is cut into pieces and put back in their events."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from capsift.content.text import well_formed


class Piece(NamedTuple):
    """The few characters that one event adds to a text."""

    text: str
    """The text as captured. `write` does not change it."""
    event_number: int
    holder: Any
    """The object or list in the parsed event that has the text under `key`."""
    key: str | int

    @property
    def current_text(self) -> str:
        """What the parsed event now holds in its place."""
        text: str = self.holder[self.key]
        return text

    @property
    def is_replaced(self) -> bool:
        return self.current_text != self.text

    def write(self, text: str) -> None:
        """Put a text in its place in the parsed event, and so change `current_text`."""
        self.holder[self.key] = text


@dataclass
class Run:
    """The pieces that make one text."""

    pieces: list[Piece] = field(default_factory=list)

    @property
    def text(self) -> str:
        # A character's two surrogates may be in different pieces.
        return well_formed("".join(piece.text for piece in self.pieces))

    def divided(self, text: str) -> list[str]:
        """Cut a new text into as many pieces as the run has. Pieces outside the changed part stay as they are.

        For example, the pieces `key `, `s`, `ecret`, `!` and the text `key XXXX!` give `key `, `XX`, `XX`, `!`.
        """
        old_pieces = [piece.text for piece in self.pieces]
        if text == self.text:
            return old_pieces
        old_cuts = list(accumulate(map(len, old_pieces[:-1])))
        new_cuts = _moved_cuts(old_cuts, _change_between("".join(old_pieces), text))
        return [text[start:end] for start, end in pairwise([0, *new_cuts, len(text)])]


NewPieces = Callable[[str, Run], list[str]]
"""Takes a run's place and the run, and returns a new text for each of its pieces."""


class _Change(NamedTuple):
    """The part in which two texts differ: `old[start:old_end]` became `new[start:new_end]`."""

    start: int
    old_end: int
    new_end: int


def _change_between(old: str, new: str) -> _Change:
    start = _common_prefix_length(old, new)
    suffix_length = _common_prefix_length(old[start:][::-1], new[start:][::-1])
    return _Change(start, old_end=len(old) - suffix_length, new_end=len(new) - suffix_length)


def _moved_cuts(old_cuts: list[int], change: _Change) -> list[int]:
    """Return where to cut the new text. Cuts before the change stay, and those after it move with their text."""
    before = [cut for cut in old_cuts if cut <= change.start]
    within = [cut for cut in old_cuts if change.start < cut < change.old_end]
    after = old_cuts[len(before) + len(within) :]
    growth = change.new_end - change.old_end
    # The changed part is cut evenly, since the old lengths would tell how a secret was divided into tokens.
    return before + _even_cuts(change.start, change.new_end, count=len(within)) + [cut + growth for cut in after]


def _even_cuts(start: int, end: int, count: int) -> list[int]:
    """Return `count` positions that divide a range into parts of about the same length."""
    part_count = count + 1
    return [start + (end - start) * number // part_count for number in range(1, part_count)]


def _common_prefix_length(one: str, other: str) -> int:
    for position, (first, second) in enumerate(zip(one, other, strict=False)):
        if first != second:
            return position
    return min(len(one), len(other))


def merged(blanked: Any, cleaned: Any, filled: Any) -> Any:
    """Merge two changed copies of `blanked`, which is data whose pieces are empty.

    `filled` is the copy with new pieces, and gives each value in which it differs from `blanked`. `cleaned` is the copy
    that has been through a rewriter, and gives the keys and all other values.
    """
    if isinstance(blanked, list):
        return [merged(*items) for items in zip(blanked, cleaned, filled, strict=True)]
    if isinstance(blanked, dict):
        members = dict(cleaned)
        for old_key, new_key in _paired_keys(blanked, cleaned):
            members[new_key] = merged(blanked[old_key], cleaned[new_key], filled[old_key])
        return members
    return cleaned if filled == blanked else filled


def _paired_keys(original: dict[str, Any], rewritten: dict[str, Any]) -> list[tuple[str, str]]:
    """Pair each key with what a rewriter made of it, by position.

    If two keys have become one, as two spellings of an address do, the positions have shifted. Then only the keys that
    did not change are paired.
    """
    if len(rewritten) == len(original):
        return list(zip(original, rewritten, strict=True))
    return [(key, key) for key in original if key in rewritten]
