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
_ANCHOR = re.compile(rb"(?<!\[)\^|\$|\\[Az]")


class RegexScanner(ThreadPoolExecutor):
    def __init__(self, regex: Any) -> None:
        super().__init__(_THREADS)
        self._regex = regex
        # In a batch, the start and the end of a text cannot be seen.
        self._can_join = regex.options.literal or not _ANCHOR.search(regex.pattern)

    def matching(self, rows: Iterable[tuple[int, bytes, bytes | None]]) -> list[int]:
        """The keys of the rows of which either text matches."""
        keys: list[int] = []
        running: deque[Future[list[int]]] = deque()
        for batch_keys, texts in _batches(rows):
            progress.checkpoint()
            running.append(self.submit(matching_keys, self._regex, batch_keys, texts, self._can_join))
            if len(running) > 2 * _THREADS:
                keys += running.popleft().result()
        return list(dict.fromkeys([*keys, *(key for future in running for key in future.result())]))


def matching_keys(regex: Any, keys: list[K], texts: list[bytes], can_join: bool = True) -> list[K]:
    """The keys of the texts that match. Joined, the texts take one call for each match, not one for each text."""
    found: list[K] = []
    row = 0
    if can_join:
        joined, starts = b"\n".join(texts), [0, *accumulate(len(text) + 1 for text in texts)]
        # Where matches are dense, or one spans texts, joining gains nothing.
        while len(found) < 16 + row // 4:
            if row == len(texts) or not (match := regex.search(joined, starts[row])):
                return found
            row = bisect_right(starts, match.start()) - 1
            if match.end() >= starts[row + 1]:
                break
            found.append(keys[row])
            row += 1
    return found + [key for key, text in zip(keys[row:], texts[row:], strict=True) if regex.search(text)]


def _batches(rows: Iterable[tuple[int, bytes, bytes | None]]) -> Iterator[tuple[list[int], list[bytes]]]:
    keys: list[int] = []
    texts: list[bytes] = []
    size = 0
    for key, text, other in rows:
        keys.append(key)
        texts.append(text)
        size += len(text)
        if other:
            keys.append(key)
            texts.append(other)
        if size > _BATCH_BYTES:
            yield keys, texts
            keys, texts, size = [], [], 0
    yield keys, texts
