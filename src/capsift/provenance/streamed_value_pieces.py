"""Finds where a WebSocket divides a traced value among the pieces of a streamed text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

from capsift.content.answers.pieces import Piece, Run

from .search_target import Target

# As much as it takes to tell `1234` from `1234-a` or `1234.5`.
_NEIGHBOUR_BYTES = 2


def first_divided_piece(run: Run, target: Target) -> Piece | None:
    """Return the first piece that holds the start of the value but not its end, or None if no piece does.

    A run is the pieces that make one text. For the value `abcd` and the pieces `x ab` and `cd y`, this returns `x ab`.
    """
    texts = [piece.text.encode(errors="surrogatepass") for piece in run.pieces]
    joined = b"".join(texts)
    match = target.find_in(joined)
    if match is None:
        return None
    piece_ends = list(accumulate(map(len, texts)))
    for start in _whole_occurrences(match.text, joined, target):
        piece_number = bisect_right(piece_ends, start)
        if start + len(match.text) > piece_ends[piece_number]:
            return run.pieces[piece_number]
    return None


def _whole_occurrences(written: bytes, text: bytes, target: Target) -> Iterator[int]:
    """Yield each offset at which the text has the value in this written form, and not as a part of a longer value.

    Every occurrence of an encoded form counts, since its few neighbouring bytes are too short to decode and check.
    """
    is_encoded = written != target.value.encode()
    for found in re.finditer(re.escape(written), text):
        with_neighbours = text[max(found.start() - _NEIGHBOUR_BYTES, 0) : found.end() + _NEIGHBOUR_BYTES]
        if is_encoded or target.find_in(with_neighbours):
            yield found.start()
