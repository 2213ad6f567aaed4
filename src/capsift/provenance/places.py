"""The places of a traced value, folded and divided into items that a reply can page through."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from .trace import Occurrence, Trace

Role = Literal["set_by", "used_in", "echoed_in"]

# Up to this many like places in one exchange are listed one by one.
_MOST_UNFOLDED = 10
_RANGES_A_PLACE = 100
_ITEM_CHARS = 4000
# The number of a WebSocket message, of an event, of a byte, or of a list's item.
_POSITION = re.compile(r"(?:(?<=\bws:)|(?<=\bsse:)|(?<=\bbytes:)|(?<=\[))(0|[1-9][0-9]{0,11})(?=[\]|]|$)")


class Place(NamedTuple):
    order: int
    """The rank in time of its first occurrence."""
    exchange: int
    role: Role
    where: str
    via: tuple[str, ...]
    uses: int = 1
    numbers: str = ""
    """For a folded place, what the `*` in `where` stands for: `0-4, 9, 12-40 by 2`."""


def items(found: Trace, size_of: Callable[[Place], int]) -> list[list[Place]]:
    """The places of each exchange, in time order. An exchange with too many for one reply makes several items."""
    by_exchange: dict[int, list[Place]] = defaultdict(list)
    for place in _distinct_places(found):
        by_exchange[place.exchange].append(place)
    return [item for places in by_exchange.values() for item in _divided(_folded(places), size_of)]


def _distinct_places(found: Trace) -> Iterable[Place]:
    places: dict[tuple[object, ...], Place] = {}
    for order, (role, seen) in enumerate(_with_roles(found)):
        identity = (seen.index, role, seen.field.where, seen.via)
        places.setdefault(identity, Place(order, *identity))
    return places.values()


def _with_roles(found: Trace) -> Iterator[tuple[Role, Occurrence]]:
    first_use = found.first_use
    for seen in found.occurrences:
        if seen.side == "request":
            yield "used_in", seen
        elif seen.is_digest or (first_use and seen.moment > first_use.moment):
            yield "echoed_in", seen
        else:
            yield "set_by", seen


def _folded(places: list[Place]) -> list[Place]:
    """Places are alike if they differ only in their positions."""
    if len(places) <= _MOST_UNFOLDED:
        return places
    groups = defaultdict(list)
    for place in places:
        between_positions = tuple(_POSITION.split(place.where)[::2])
        groups[place.role, place.via, between_positions].append(place)
    folded: list[Place] = []
    for alike in groups.values():
        folded += _fold_alike(alike) if len(alike) > _MOST_UNFOLDED else alike
    return sorted(folded)


def _fold_alike(places: list[Place]) -> Iterator[Place]:
    """Only the position that varies most is folded, so that every place can still be told exactly."""
    split = [_POSITION.split(place.where) for place in places]
    positions = range(1, len(split[0]), 2)
    varying = max(positions, key=lambda at: len({parts[at] for parts in split}))
    by_pattern: dict[str, dict[int, Place]] = defaultdict(dict)
    for place, parts in zip(places, split, strict=True):
        pattern = "".join([*parts[:varying], "*", *parts[varying + 1 :]])
        by_pattern[pattern][int(parts[varying])] = place
    for pattern, by_number in by_pattern.items():
        if len(by_number) == 1:
            yield from by_number.values()
            continue
        ranges = list(_ranges(sorted(by_number)))
        for start in range(0, len(ranges), _RANGES_A_PLACE):
            some = ranges[start : start + _RANGES_A_PLACE]
            first = by_number[some[0].start]
            yield first._replace(where=pattern, uses=sum(map(len, some)), numbers=", ".join(map(_range_text, some)))


def _ranges(numbers: list[int]) -> Iterator[range]:
    """Sorted numbers as runs of three or more at even steps, and single ones."""
    start = 0
    while start < len(numbers):
        end = start + 2
        step = numbers[start + 1] - numbers[start] if end <= len(numbers) else 1
        while end < len(numbers) and numbers[end] - numbers[end - 1] == step:
            end += 1
        if end - start < 3:
            end, step = start + 1, 1
        yield range(numbers[start], numbers[end - 1] + 1, step)
        start = end


def _range_text(numbers: range) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    span = f"{numbers[0]}-{numbers[-1]}"
    return span if numbers.step == 1 else f"{span} by {numbers.step}"


def _divided(places: list[Place], size_of: Callable[[Place], int]) -> Iterator[list[Place]]:
    item: list[Place] = []
    used = 0
    for place in places:
        size = size_of(place)
        if item and used + size > _ITEM_CHARS:
            yield item
            item, used = [], 0
        item.append(place)
        used += size
    yield item
