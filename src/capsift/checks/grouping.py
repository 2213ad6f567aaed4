"""Groups what a check found, and turns a group of requests into evidence."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from .findings import MOST_EVIDENCE, Evidence

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def requests_as_evidence(indexes: Iterable[int], call: str = "", **numbers: object) -> Evidence:
    listed = list(dict.fromkeys(indexes))
    return Evidence(listed[:MOST_EVIDENCE], call=call or f"get_request(index={listed[0]})", numbers=numbers)
