"""Divides each large JSON body into slices once, and finds a value by parsing only the slices that may hold it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from capsift import progress
from capsift.content.decoder_input import Content
from capsift.content.json_slices import SMALLEST_SLICED, JsonSlice, json_slices
from capsift.content.walk import Node, body_field, descend

_WORD = re.compile(r"[A-Za-z0-9]+")
# The fields of a slice take about 60 kB.
_MAX_KEPT_SLICES = 2000
_FEW_SLICES = 2


def longest_word(value: str) -> str:
    """Return the value's longest run of letters and digits, which escapes leave as it is."""
    return max(_WORD.findall(value), key=len, default="")


def nodes_by_value(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    by_value = defaultdict(list)
    for node in nodes:
        by_value[node.field.value].append(node)
    return by_value


def _pattern_for(value: str) -> re.Pattern[bytes]:
    """Return a pattern for the value's longest word where it stands alone: `7` in `[7]`, but not in `17` or `7.5`."""
    word = longest_word(value)
    # A word that is only part of the value may have the value's own punctuation beside it, as `example` in `a.example`.
    joining = "[A-Za-z0-9._-]" if word == value else "[A-Za-z0-9]"
    not_joined_after = f"(?!{joining})"
    # The word comes first, so that `re` can search for it quickly. What precedes it is then checked by looking back.
    not_joined_before = f"(?<!{joining}{word})"
    after_json_escape = rf"(?<=\\[nrt]{word})"  # `\n7`
    after_percent_escape = f"(?<=%[0-9A-Fa-f]{{2}}{word})"  # `%207`
    after_unicode_escape = rf"(?<=\\u[0-9A-Fa-f]{{4}}{word})"  # `\u003d7`
    starts_alone = "|".join([not_joined_before, after_json_escape, after_unicode_escape, after_percent_escape])
    return re.compile(f"{word}{not_joined_after}(?:{starts_alone})".encode())


class SlicedBody:
    """A large JSON body, of which only the slices that are asked about are walked."""

    def __init__(self, content: Content, slices: list[JsonSlice]) -> None:
        self.slices = slices
        self._root = body_field(content)
        self._kept_slices: dict[int, dict[str, list[Node]]] = {}
        """For each slice that has been walked and kept, by its number: its fields by their value."""
        self._found_by_value: dict[str, list[Node]] = {}

    def nodes(self, slice_number: int) -> Iterator[Node]:
        """Yield every field of one slice, at any depth."""
        return descend(self.slices[slice_number].fields(), (self._root,))

    def holding(self, value: str) -> list[Node]:
        """Return the fields whose whole value is this one."""
        if value not in self._found_by_value:
            nodes = []
            for number in self._slices_that_may_hold(value):
                nodes += self._slice_by_value(number).get(value, [])
            self._found_by_value[value] = nodes
        return self._found_by_value[value]

    def _slices_that_may_hold(self, value: str) -> list[int]:
        word = longest_word(value).encode()
        with_word = [number for number, piece in enumerate(self.slices) if word in piece.data]
        if word and len(with_word) > _FEW_SLICES:  # then a stricter search costs less than parsing them all
            whole_word = _pattern_for(value)
            with_word = [number for number in with_word if whole_word.search(self.slices[number].data)]
        return sorted(self._slices_with_encoded_text.union(with_word))

    @cached_property
    def _slices_with_encoded_text(self) -> set[int]:
        """The numbers of the slices that seem to hold base64 or hex, in which any value may be hidden."""
        return {number for number, piece in enumerate(self.slices) if piece.may_hold_encoded_text()}

    def _slice_by_value(self, slice_number: int) -> dict[str, list[Node]]:
        """Return one slice's fields, grouped by their value."""
        if slice_number in self._kept_slices:
            return self._kept_slices[slice_number]
        progress.checkpoint()
        by_value = nodes_by_value(self.nodes(slice_number))
        if len(self._kept_slices) < _MAX_KEPT_SLICES:
            self._kept_slices[slice_number] = by_value
        return by_value


class SlicedBodies:
    """The large JSON bodies that have been sliced so far."""

    def __init__(self) -> None:
        self._sliced: dict[tuple[bytes, str, str], SlicedBody | None] = {}

    def sliced(self, content: Content) -> SlicedBody | None:
        """Return the content in slices, or None unless it is large JSON."""
        if len(content.data) < SMALLEST_SLICED:
            return None
        key = (content.data, content.content_type, content.charset)
        if key not in self._sliced:
            slices = json_slices(content)
            self._sliced[key] = None if slices is None else SlicedBody(content, slices)
        return self._sliced[key]
