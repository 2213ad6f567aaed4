"""Finds what is left of a secret in text that Wireshark cut short, where no search for the whole would match."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from capsift.codecs.search import plain_forms, views
from capsift.codecs.views import View

# Versions put the mark at the start of a label, after its title, or at the cut.
_MARKED = re.compile(r"\[truncated\]|\[…\]".encode())
_MARK_AT_CUT = re.compile(r" ?\[truncated\]| ?\[…\]|…|(?<![. ])\.\.\.(?!\.)".encode())
_SHORTEST_UNMARKED = 200
"""Labels are cut at 240 bytes and columns at 256 or more, the latter without a mark."""
_SHORTEST_HEAD, _SHORTEST_PIECE = 4, 10
_BROKEN_ESCAPE = re.compile(rb"(?:%[0-9A-Fa-f]?|\\(?:u[0-9A-Fa-f]{0,3})?|\xef\xbf\xbd)\Z")
_PADDING = 3
"""Base64 that was cut within a group decodes to at most this many wrong bytes."""
_LONGEST_TAIL = 8192
_SEPARATOR = b"\0"


def cut_positions(text: bytes) -> list[int]:
    """Where the text may have been cut."""
    positions = [mark.start() for mark in _MARK_AT_CUT.finditer(text) if mark.start()]
    if len(text) >= _SHORTEST_UNMARKED or _MARKED.search(text):
        positions.append(len(text))
    return positions


class Remnants:
    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        """`secrets` is called when the first text that may be cut is seen."""
        self._secrets = secrets

    @cached_property
    def _joined(self) -> bytes:
        """Every form of every secret, each after a separator."""
        return b"".join(_SEPARATOR + form for secret in self._secrets() for form in plain_forms(secret))

    def spans(self, text: bytes) -> Iterator[tuple[int, int]]:
        """The start and end of each part of a secret that runs up to a cut, in any spelling."""
        for cut in cut_positions(text):
            if not self._joined:
                return
            first = max(cut - _LONGEST_TAIL, 0)
            before = _BROKEN_ESCAPE.sub(b"", text[first:cut])
            for view in views(before):
                start = self._start_in(view, len(before))
                if start is not None:
                    yield first + start, cut

    def _start_in(self, view: View, cut: int) -> int | None:
        """Where, in the original text, the part of a secret begins that ends this view."""
        for dropped in range(_PADDING + 1 if view.recoded else 1):
            data = view.data[: len(view.data) - dropped]
            size = self._secret_tail(data)
            if size:
                start, end, _ = view.locate(len(data) - size, len(data))
                if end >= cut - _PADDING:
                    return start
        return None

    def _secret_tail(self, data: bytes) -> int:
        """How many of the last bytes are the head of a secret, or a longer piece from within one."""
        data = data.rpartition(_SEPARATOR)[2]
        if len(data) < _SHORTEST_HEAD or data[-_SHORTEST_HEAD:] not in self._joined:
            return 0
        # If a tail occurs, so does every shorter one, which allows a binary search for the longest.
        longest, too_long = _SHORTEST_HEAD, len(data) + 1
        while too_long - longest > 1:
            middle = (longest + too_long) // 2
            if data[-middle:] in self._joined:
                longest = middle
            else:
                too_long = middle
        if longest >= _SHORTEST_PIECE:
            return longest
        for size in range(longest, _SHORTEST_HEAD - 1, -1):
            if _SEPARATOR + data[-size:] in self._joined:
                return size
        return 0
