"""Runs one regex over many texts, with as few calls to the regex engine as possible."""

from bisect import bisect_right
from itertools import accumulate
from typing import Any, TypeVar

K = TypeVar("K")
# Matches are dense once their count reaches `_DENSE_MATCHES`, plus one for every `_DENSE_TEXTS_PER_MATCH` texts passed.
_DENSE_MATCHES = 16
_DENSE_TEXTS_PER_MATCH = 4


def matching_keys(regex: Any, keys: list[K], texts: list[bytes], can_join: bool = True) -> list[K]:
    """Return `keys[i]` for each `texts[i]` that matches. Without `can_join`, each text is searched by itself."""
    matching: list[int] = []
    searched = 0
    if can_join:
        matching, searched = _search_joined(regex, texts)
    for position in range(searched, len(texts)):
        if regex.search(texts[position]):
            matching.append(position)
    return [keys[position] for position in matching]


def _search_joined(regex: Any, texts: list[bytes]) -> tuple[list[int], int]:
    """Search the texts as one, which takes a call for each match and not for each text.

    Returns the positions of those that match, and how many were searched. It stops early where joining gains nothing:
    when matches are dense, or one spans two texts.
    """
    joined = b"\n".join(texts)
    starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
    matching: list[int] = []
    position = 0
    while position < len(texts) and len(matching) < _DENSE_MATCHES + position // _DENSE_TEXTS_PER_MATCH:
        match = regex.search(joined, starts[position])
        if not match:
            return matching, len(texts)
        position = bisect_right(starts, match.start()) - 1
        if match.end() >= starts[position + 1]:  # the match runs on into the next text
            break
        matching.append(position)
        position += 1
    return matching, position
