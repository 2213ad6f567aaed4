"""Prepares the places where a traced value occurs for a paged reply.

Many places that differ only in a number, such as `json:items[0].id` to `json:items[40].id`, are folded into one:
`json:items[*].id` with the numbers `0-40`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from capsift.library.trace_results import Role, TracedValue

_MAX_UNFOLDED = 10
"""Up to this many similar places in one exchange are listed one by one."""
_MAX_RANGES_PER_PLACE = 100
_MIN_RANGE_LENGTH = 3
_MAX_GROUP_CHARS = 4000
# The number of a WebSocket message, of an event, of a byte, or of a list's item: the 3 and the 0 of `ws:3|json:[0]`.
_POSITION = re.compile(r"(?:(?<=\bws:)|(?<=\bsse:)|(?<=\bbytes:)|(?<=\[))(0|[1-9][0-9]{0,11})(?=[\]|]|$)")


class Place(NamedTuple):
    order: int
    """The rank in time of its first occurrence."""
    exchange: int
    """The exchange's index."""
    role: Role
    where: str
    via: tuple[str, ...]
    uses: int = 1
    """For a folded place, how many places it stands for."""
    numbers: str = ""
    """For a folded place, what the `*` in `where` stands for: `0-4, 9, 12-40 by 2`."""

    @property
    def row_key(self) -> tuple[object, ...]:
        """The key by which places of several exchanges share a row of the reply."""
        return self.role, self.where, self.via, self.numbers


class PlaceGroup(NamedTuple):
    """Places of one exchange that a reply keeps together on a page."""

    exchange: int
    places: list[Place]


class _SplitPlace(NamedTuple):
    """A place with its `where` taken apart: `ws:1|json:[0]` has the texts `ws:`, `|json:[` and `]` around 1 and 0."""

    place: Place
    texts: tuple[str, ...]
    positions: list[str]

    def pattern(self, starred: int) -> str:
        """Return the `where` with `*` for the position at this index."""
        positions = ["*" if index == starred else position for index, position in enumerate(self.positions)]
        return "".join(text + position for text, position in zip_longest(self.texts, positions, fillvalue=""))


def place_groups(traced: TracedValue, size_of: Callable[[Place], int]) -> list[PlaceGroup]:
    """Return the places of each exchange, in time order. An exchange with too many for a reply has several groups."""
    by_exchange: dict[int, list[Place]] = defaultdict(list)
    for place in _distinct_places(traced):
        by_exchange[place.exchange].append(place)
    groups = []
    for exchange, places in by_exchange.items():
        groups += [PlaceGroup(exchange, batch) for batch in _split_by_size(_folded(places), size_of)]
    return groups


def _distinct_places(traced: TracedValue) -> Iterable[Place]:
    places: dict[object, Place] = {}
    for order, (role, occurrence) in enumerate(traced.with_roles()):
        place = Place(order, occurrence.index, role, occurrence.where, occurrence.via)
        places.setdefault((place.exchange, place.row_key), place)
    return places.values()


def _folded(places: list[Place]) -> list[Place]:
    """Fold each large group of similar places. Places are similar if they differ only in their positions."""
    if len(places) <= _MAX_UNFOLDED:
        return places
    similar_places = defaultdict(list)
    for place in places:
        split = _split(place)
        similar_places[place.role, place.via, split.texts].append(split)
    folded: list[Place] = []
    for similar in similar_places.values():
        if len(similar) > _MAX_UNFOLDED:
            folded += _fold_similar(similar)
        else:
            folded += [split.place for split in similar]
    return sorted(folded, key=lambda place: place.order)


def _split(place: Place) -> _SplitPlace:
    parts = _POSITION.split(place.where)  # texts and positions alternate
    return _SplitPlace(place, texts=tuple(parts[::2]), positions=parts[1::2])


def _fold_similar(similar: list[_SplitPlace]) -> Iterator[Place]:
    """Fold similar places together.

    Only the number that varies most becomes `*`, so that each original place can still be read from the result. The
    places `ws:1|json:[0]` to `ws:2|json:[40]` become the patterns `ws:1|json:[*]` and `ws:2|json:[*]`.
    """
    varying = _most_varying_position(similar)
    by_pattern: dict[str, dict[int, Place]] = defaultdict(dict)
    for split in similar:
        number = int(split.positions[varying])
        by_pattern[split.pattern(varying)][number] = split.place
    for pattern, by_number in by_pattern.items():
        if len(by_number) == 1:
            yield from by_number.values()
        else:
            yield from _places_with_ranges(pattern, by_number)


def _most_varying_position(similar: list[_SplitPlace]) -> int:
    """Return the index of the position that has the most distinct numbers."""
    numbers_by_position = zip(*(split.positions for split in similar), strict=True)
    distinct_counts = [len(set(numbers)) for numbers in numbers_by_position]
    return distinct_counts.index(max(distinct_counts))


def _places_with_ranges(pattern: str, by_number: dict[int, Place]) -> Iterator[Place]:
    """Yield one place for the pattern with its numbers written as ranges, or several if the ranges are many."""
    all_ranges = list(_ranges(sorted(by_number)))
    for start in range(0, len(all_ranges), _MAX_RANGES_PER_PLACE):
        ranges = all_ranges[start : start + _MAX_RANGES_PER_PLACE]
        first_place = by_number[ranges[0].start]
        numbers = ", ".join(map(_range_text, ranges))
        uses = sum(map(len, ranges))
        yield first_place._replace(where=pattern, uses=uses, numbers=numbers)


def _ranges(numbers: list[int]) -> Iterator[range]:
    """Yield sorted numbers as runs with a constant step. A number that starts no such run is a range by itself.

    The numbers 0, 1, 2, 5, 10, 12 and 14 give 0-2, 5, and 10-14 by 2.
    """
    position = 0
    while position < len(numbers):
        run = _run_at(numbers, position)
        if len(run) < _MIN_RANGE_LENGTH:
            run = run[:1]
        yield run
        position += len(run)


def _run_at(numbers: list[int], start: int) -> range:
    """Return the numbers from the position `start` on, for as long as they follow each other at the same step."""
    first = numbers[start]
    if start + 1 == len(numbers):
        return range(first, first + 1)
    step = numbers[start + 1] - first
    end = start + 2
    while end < len(numbers) and numbers[end] - numbers[end - 1] == step:
        end += 1
    last = numbers[end - 1]
    return range(first, last + 1, step)


def _range_text(numbers: range) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    if numbers.step == 1:
        return f"{numbers[0]}-{numbers[-1]}"
    return f"{numbers[0]}-{numbers[-1]} by {numbers.step}"


def _split_by_size(places: list[Place], size_of: Callable[[Place], int]) -> Iterator[list[Place]]:
    """Split the places into batches of at most about `_MAX_GROUP_CHARS` characters."""
    batch: list[Place] = []
    batch_size = 0
    for place in places:
        size = size_of(place)
        if batch and batch_size + size > _MAX_GROUP_CHARS:
            yield batch
            batch = []
            batch_size = 0
        batch.append(place)
        batch_size += size
    yield batch
