"""Runs one regex over many texts. They are joined into batches, so that RE2 runs on several cores with few calls."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from capsift import progress
from capsift.redaction.batch_scan import matching_keys

_BATCH_BYTES = 1 << 20
_THREADS = min(os.cpu_count() or 1, 4)
# `^` outside a character class, `$`, `\A` or `\z`.
_ANCHOR = re.compile(rb"(?<!\[)\^|\$|\\[Az]")


class RegexScanner(ThreadPoolExecutor):
    """A pool of threads that search batches of texts for one regex. Use it in a `with` block."""

    def __init__(self, regex: Any) -> None:
        super().__init__(_THREADS)
        self._regex = regex
        # Once texts are joined, an anchor such as `^` no longer matches at the start of each.
        self._can_join = regex.options.literal or not _ANCHOR.search(regex.pattern)

    def may_match_any(self, joined_texts: bytes) -> bool:
        """Return whether any of the texts, which are joined by line breaks, may match. Only False is certain."""
        if not self._can_join:
            return True
        return self._regex.search(joined_texts) is not None

    def matching(self, rows: Iterable[tuple[int, bytes, bytes | None]]) -> list[int]:
        """Return the key of each row `(key, text, second text or None)` in which either text matches.

        A body's second text is its readable form, where it has one besides its bytes. No key is returned twice.
        """
        keys: list[int] = []
        running: deque[Future[list[int]]] = deque()
        for batch_keys, texts in _batches(rows):
            progress.checkpoint()
            running.append(self.submit(matching_keys, self._regex, batch_keys, texts, self._can_join))
            if len(running) > 2 * _THREADS:  # wait, so that only a few batches are in memory
                keys += running.popleft().result()
        for future in running:
            keys += future.result()
        return list(dict.fromkeys(keys))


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
