"""Helpers that group and deduplicate items, keeping the order of first appearance."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def distinct(items: Iterable[K]) -> list[K]:
    return list(dict.fromkeys(items))


def distinct_texts(texts: Iterable[str | None]) -> list[str]:
    """Return each text once, without None and the empty string."""
    return distinct(text for text in texts if text)
