"""Finds the fields that a rule names, and the fields beside them that hold an IV, a tag, the aad or a salt."""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property, lru_cache
from typing import NamedTuple

from capsift.content.field import Field, JsonPath

_KINDS = ("json", "form", "query", "multipart", "xml")
_LIST_POSITION = re.compile(r"\[(?:\d+|\*)?\]")
_WORD = re.compile(r"[\w-]+")


class FieldName(NamedTuple):
    """A rule's name for a field, such as `data`, `result.items[*].body` or `query:q`."""

    kind: str
    """Empty for a field of any kind."""
    text: str
    """The name without its kind, such as `result.items[*].body`."""
    keys: tuple[str, ...]
    """The keys of the name as a path, such as `result`, `items` and `body`."""

    @property
    def last_word(self) -> str:
        """What a raw body with the field must hold: `body` for `items[*].body`, `order/body` and `data[body]`."""
        words = _WORD.findall(self.keys[-1]) if self.keys else []
        return words[-1] if words else ""

    def matches(self, field: Field) -> bool:
        """Return whether this name refers to the field."""
        if not field.steps or (self.kind and self.kind != field.kind):
            return False
        if field.kind == "sse":  # an event's data, whose key is only the event's number
            return self.text == "data"
        name_or_path = field.steps[-1].key
        if isinstance(name_or_path, tuple):
            return self._matches_json_path(name_or_path)
        return self.text in (name_or_path, field.name)

    def _matches_json_path(self, path: JsonPath) -> bool:
        """Return whether the path ends with this name: `items.body` matches `result.items[0].body`."""
        path_without_positions = tuple(part for part in path if isinstance(part, str))
        if not self.keys:  # the name is `$` or `[*]`, which mean the document itself or its items
            return not path_without_positions
        ends_with_keys = path_without_positions[-len(self.keys) :] == self.keys
        ends_with_dotted_key = path_without_positions[-1:] == (self.text,)  # as in {"user.data": …}
        return ends_with_keys or ends_with_dotted_key


@lru_cache(maxsize=128)
def field_name(text: str) -> FieldName:
    """Parse a rule's `field`. Of a nested place such as `form:data|json:body`, only the last step counts.

    If the last step names no kind, the whole text is the name, since a key may itself hold a `|`.
    """
    _, _, last_step = text.rpartition("|")
    kind, colon, name = last_step.partition(":")
    if not colon or kind not in _KINDS:
        kind, name = "", text
    path = _LIST_POSITION.sub("", name).removeprefix("$")
    return FieldName(kind, name, tuple(key for key in path.split(".") if key))


class Neighbours:
    """Looks up the field that belongs to a ciphertext, such as its IV, among the fields of one document."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self._by_name: dict[FieldName, dict[object, Field]] = {}

    def nearest(self, name: FieldName, field: Field) -> Field | None:
        """Return the field of this name that shares the innermost object with `field`, if there is any."""
        if name not in self._by_name:
            self._by_name[name] = self._by_container(name)
        by_container = self._by_name[name]
        for container in _containers(field):
            if container in by_container:
                return self._in_same_repetition(by_container[container], field)
        return None

    def _in_same_repetition(self, neighbour: Field, field: Field) -> Field:
        """Return the nth of the neighbour's repeats for the nth of the field's, if they are equally many.

        Unlike the items of a JSON list, repeated XML elements or form fields have no position in their place.
        """
        if isinstance(field.steps[-1].key, tuple):  # a path into JSON, which has the positions
            return neighbour
        neighbour_indexes = self._repeats[neighbour.steps, neighbour.name]
        field_indexes = self._repeats[field.steps, field.name]
        if len(neighbour_indexes) != len(field_indexes):
            return neighbour
        repetition = bisect_left(field_indexes, self._index_by_id[id(field)])
        return self._fields[neighbour_indexes[repetition]]

    @cached_property
    def _repeats(self) -> dict[tuple[object, str], list[int]]:
        """The indexes of the fields that have each place and name."""
        repeats: dict[tuple[object, str], list[int]] = defaultdict(list)
        for index, field in enumerate(self._fields):
            repeats[field.steps, field.name].append(index)
        return repeats

    @cached_property
    def _index_by_id(self) -> dict[int, int]:
        return {id(field): index for index, field in enumerate(self._fields)}

    def _by_container(self, name: FieldName) -> dict[object, Field]:
        """Return, for each object, list or element, the least deeply nested field of this name within it."""
        by_container: dict[object, Field] = {}
        shallowest_first = sorted(filter(name.matches, self._fields), key=lambda field: len(_containers(field)))
        for field in shallowest_first:
            for container in _containers(field):
                by_container.setdefault(container, field)
        return by_container


def _containers(field: Field) -> list[object]:
    """Return a key for each object, list or element around the field, innermost first, then None for the document."""
    path = field.steps[-1].key
    if field.kind == "xml":
        path = tuple(str(path).split("/"))
    if not isinstance(path, tuple):  # a flat format, such as a form
        return [None]
    outer_steps = field.steps[:-1]
    containers: list[object] = [(outer_steps, path[:length]) for length in reversed(range(len(path)))]
    return [*containers, None]
