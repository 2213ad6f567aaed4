"""Runs one regex over many texts, with as few calls to the regex engine as possible."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

K = TypeVar("K")
_SEPARATOR = b"\n"
# Matches are *dense* from this many on, plus one for every so many texts that have been searched.
_DENSE_MATCHES = 16
_DENSE_TEXTS_PER_MATCH = 4


class _Progress(NamedTuple):
    """How far a search of the joined texts got."""

    matching: list[int]
    """The indexes of the texts that match."""
    first_unsearched: int
    """From this index on, the texts are still to be searched one by one."""


def matching_keys(regex: Any, keys: list[K], texts: list[bytes], can_join: bool = True) -> list[K]:
    """Return `keys[i]` for each `texts[i]` that matches.

    Pass `can_join=False` if the regex must see where each text starts or ends, as `^abc$` must. Each text is then
    searched by itself.
    """
    matching: list[int] = []
    first_unsearched = 0
    if can_join:
        matching, first_unsearched = _search_joined(regex, texts)
    for index in range(first_unsearched, len(texts)):
        if regex.search(texts[index]):
            matching.append(index)
    return [keys[index] for index in matching]


def _search_joined(regex: Any, texts: list[bytes]) -> _Progress:
    """Search the texts as one, which takes a call for each match and not for each text.

    It stops early when matches are so dense that joining gains nothing, or at a match that includes a separator, since
    that does not prove that a text matches by itself.
    """
    joined = _SEPARATOR.join(texts)
    starts = _starts_when_joined(texts)
    matching: list[int] = []
    next_index = 0
    while next_index < len(texts) and not _is_dense(len(matching), next_index):
        # The search starts at the separator before the text. `^` does not match in the middle of `joined`, so a
        # pattern such as `(?:^|\W)pin` needs that character to match at the text's start.
        match = regex.search(joined, max(starts[next_index] - len(_SEPARATOR), 0))
        if not match:
            return _Progress(matching, first_unsearched=len(texts))
        matched_index = bisect_right(starts, match.start()) - 1
        starts_at_separator = matched_index < next_index
        if starts_at_separator:
            return _Progress(matching, first_unsearched=next_index)
        runs_into_next_text = match.end() >= starts[matched_index + 1]
        if runs_into_next_text:
            return _Progress(matching, first_unsearched=matched_index)
        matching.append(matched_index)
        next_index = matched_index + 1
    return _Progress(matching, first_unsearched=next_index)


def _starts_when_joined(texts: list[bytes]) -> list[int]:
    """Return where each text starts, and where one more would: `[0, 3, 5]` for `ab` and `c`."""
    sizes = [len(text) + len(_SEPARATOR) for text in texts]
    return list(accumulate(sizes, initial=0))


def _is_dense(matches: int, searched_texts: int) -> bool:
    return matches >= _DENSE_MATCHES + searched_texts // _DENSE_TEXTS_PER_MATCH
