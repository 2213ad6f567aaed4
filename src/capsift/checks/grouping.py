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


def split_by_ending(items: list[T], owner: Callable[[T], Hashable], ended_well: Callable[[T], bool]) -> list[list[T]]:
    """Split the items into at most two groups, by whether `ended_well` holds for their owner's last item.

    So the failures of the clients that recovered are told from those of the clients that did not. No group is empty.
    """
    last_by_owner = {owner(item): item for item in items}
    groups = grouped(items, lambda item: ended_well(last_by_owner[owner(item)]))
    return list(groups.values())


def distinct(items: Iterable[K]) -> list[K]:
    return list(dict.fromkeys(items))


def distinct_texts(texts: Iterable[str | None]) -> list[str]:
    """Return each text once, without None and the empty string."""
    return distinct(text for text in texts if text)
