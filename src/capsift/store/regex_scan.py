"""One regex over many texts. They are joined into batches, so that RE2 runs on several cores with few calls."""

import os
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import accumulate
from typing import Any, TypeVar

from capsift import progress

K = TypeVar("K")
_BATCH_BYTES = 1 << 20
_THREADS = min(os.cpu_count() or 1, 4)
# `^` outside a character class, `$`, `\A` or `\z`.
_ANCHOR = re.compile(rb"(?<!\[)\^|\$|\\[Az]")
# Matches are dense once there are this many, and more than one in so many texts.
_DENSE_MATCHES = 16
_DENSE_TEXTS_PER_MATCH = 4


class RegexScanner(ThreadPoolExecutor):
    def __init__(self, regex: Any) -> None:
        super().__init__(_THREADS)
        self._regex = regex
        # In a batch, the start and the end of a text cannot be seen.
        self._can_join = regex.options.literal or not _ANCHOR.search(regex.pattern)

    def matching(self, rows: Iterable[tuple[int, bytes, bytes | None]]) -> list[int]:
        """Return the keys of the rows of which either text matches, each once."""
        keys: list[int] = []
        running: deque[Future[list[int]]] = deque()
        for batch_keys, texts in _batches(rows):
            progress.checkpoint()
            running.append(self.submit(matching_keys, self._regex, batch_keys, texts, self._can_join))
            if len(running) > 2 * _THREADS:
                keys += running.popleft().result()
        for future in running:
            keys += future.result()
        return list(dict.fromkeys(keys))


def matching_keys(regex: Any, keys: list[K], texts: list[bytes], can_join: bool = True) -> list[K]:
    """Return the keys of the texts that match."""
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
        if match.end() >= starts[position + 1]:
            break
        matching.append(position)
        position += 1
    return matching, position


def _batches(rows: Iterable[tuple[int, bytes, bytes | None]]) -> Iterator[tuple[list[int], list[bytes]]]:
    """Yield the keys and texts of about a megabyte of rows at a time. A row with a second text has its key twice."""
    keys: list[int] = []
    texts: list[bytes] = []
    size = 0
    for key, text, second_text in rows:
        keys.append(key)
        texts.append(text)
        size += len(text)
        if second_text:
            keys.append(key)
            texts.append(second_text)
        if size > _BATCH_BYTES:
            yield keys, texts
            keys = []
            texts = []
            size = 0
    yield keys, texts
