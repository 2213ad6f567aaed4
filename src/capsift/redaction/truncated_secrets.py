"""Finds what is left of a secret in text that another program cut short, where no search for the whole would match."""

from collections.abc import Callable, Iterable
from functools import cached_property

from capsift.codecs.decoded_text_search import plain_forms, views
from capsift.codecs.decoded_views import View

from .lazy_regexes import regex

# The fewest bytes that count as a secret's start, and as a piece from anywhere else in it.
_SHORTEST_HEAD = 4
_SHORTEST_PIECE = 10
# A percent escape, a backslash escape or a UTF-8 character that the cut went through.
_BROKEN_ESCAPE = regex(rb"(?:%[0-9A-Fa-f]?|\\(?:u[0-9A-Fa-f]{0,3})?|\xef\xbf\xbd)\Z")
_MAX_WRONG_BYTES = 3
"""Base64 that was cut within a group decodes to at most this many wrong bytes."""
_LONGEST_REMNANT = 8192
_SEPARATOR = b"\0"


class Remnants:
    """Finds, at the edges of a text, the head (first bytes) of a secret, its end, or a piece from within it."""

    def __init__(self, secrets: Callable[[], Iterable[str]]) -> None:
        """`secrets` is called when the first cut is examined."""
        self._secrets = secrets

    @cached_property
    def _all_forms(self) -> bytes:
        """Every form of every secret (as it is, unescaped and so on), each after a separator: `\\0a b\\0a+b`."""
        forms = []
        for secret in self._secrets():
            forms += [_SEPARATOR + form for form in plain_forms(secret)]
        return b"".join(forms)

    def _is_head(self, data: bytes) -> bool:
        """Return whether a secret starts with these bytes."""
        return _SEPARATOR + data in self._all_forms

    def _is_end(self, data: bytes) -> bool:
        """Return whether a secret ends with these bytes."""
        return data + _SEPARATOR in self._all_forms or self._all_forms.endswith(data)

    def size_at_end(self, data: bytes) -> int:
        """Return how many of the last bytes may be a part of a secret, if what came after them is missing.

        Even a single byte counts, if a secret starts with it.
        """
        starts = [start for start, _ in self.before(data, len(data))]
        if starts:
            return len(data) - min(starts)
        return max(self.short_heads(data), default=0)

    def short_heads(self, data: bytes) -> list[int]:
        """Return each size at which the last bytes are the head of a secret, but too few for `before` to find."""
        sizes = []
        longest = min(_SHORTEST_HEAD - 1, len(data))
        for size in range(1, longest + 1):
            tail = data[-size:]
            if _SEPARATOR not in tail and self._is_head(tail):
                sizes.append(size)
        return sizes

    def size_at_start(self, data: bytes) -> int:
        """Return how many of the first bytes may be the end of a secret, if what came before them is missing."""
        data = data[:_LONGEST_REMNANT].partition(_SEPARATOR)[0]
        longest = 0
        for size in range(1, len(data) + 1):
            piece = data[:size]
            if piece not in self._all_forms:
                break
            # A long piece counts from anywhere in a secret, and a short one only from its end.
            if size >= _SHORTEST_PIECE or self._is_end(piece):
                longest = size
        return longest

    def before(self, text: bytes, cut: int) -> list[tuple[int, int]]:
        """Return the start and end of each part of a secret, in any encoding, that runs up to the position `cut`."""
        if not self._all_forms:
            return []
        window_start = max(cut - _LONGEST_REMNANT, 0)
        preceding = _BROKEN_ESCAPE.sub(b"", text[window_start:cut])
        remnants = []
        for view in views(preceding):
            start = self._start_in(view, len(preceding))
            if start is not None:
                remnants.append((window_start + start, cut))
        return remnants

    def _start_in(self, view: View, text_length: int) -> int | None:
        """Return where in the original text the remnant at the view's end starts, or None if there is none."""
        # A view is the text with an encoding undone. If that was an alphabet such as base64 (`recoded`), the view's
        # last bytes may be wrong, so the view is also tried without them.
        most_dropped = _MAX_WRONG_BYTES if view.recoded else 0
        for dropped in range(most_dropped + 1):
            data = view.data[: len(view.data) - dropped]
            size = self._remnant_size(data)
            if not size:
                continue
            place = view.locate(len(data) - size, len(data))
            reaches_cut = place.end >= text_length - _MAX_WRONG_BYTES  # a view may be of a run that ends much earlier
            if reaches_cut:
                return place.start
        return None

    def _remnant_size(self, data: bytes) -> int:
        """Return how many of the last bytes are a long piece from anywhere in a secret, or else a shorter head."""
        data = data.rpartition(_SEPARATOR)[2]
        if len(data) < _SHORTEST_HEAD or data[-_SHORTEST_HEAD:] not in self._all_forms:
            return 0
        piece_size = self._longest_tail_in_a_secret(data)
        if piece_size >= _SHORTEST_PIECE:
            return piece_size
        for head_size in reversed(range(_SHORTEST_HEAD, piece_size + 1)):
            if self._is_head(data[-head_size:]):
                return head_size
        return 0

    def _longest_tail_in_a_secret(self, data: bytes) -> int:
        """Return the length of the longest tail of the data that occurs in a secret.

        The caller has checked that the tail of `_SHORTEST_HEAD` bytes occurs. If a tail occurs, so does every shorter
        one, which allows a binary search.
        """
        longest = _SHORTEST_HEAD
        too_long = len(data) + 1
        while too_long - longest > 1:
            middle = (longest + too_long) // 2
            if data[-middle:] in self._all_forms:
                longest = middle
            else:
                too_long = middle
        return longest
