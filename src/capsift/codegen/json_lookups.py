"""Expressions that follow a path into JSON. An object in a list is found by what it is, not by where it was."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

from capsift.content.field import JsonPath
from capsift.redaction.secret_names import words_of

from .expressions import Expression, Item, call

_NAMING_WORDS = ("name", "title", "label", "slug", "subject", "username", "key", "type")


class Lookup(NamedTuple):
    """An expression that takes a value out of a live reply."""

    expression: Expression
    is_by_position: bool = False
    """Whether it takes one of several objects only by its place in a list."""


class JsonLookups(NamedTuple):
    typed: Mapping[str, Expression]
    """For each text that the user typed in the recording, the expression that gives that input in the script."""
    is_new: bool
    """Whether the path leads into an object that the script has just created."""
    holds_no_secret: Callable[[str], bool]
    """Tells whether a key or a name may stand in a script."""

    def follow(self, start: Expression, document: Any, path: JsonPath) -> Lookup:
        """Return a lookup of the path. `start` gives the live document, and `document` is the recorded one."""
        expression = start
        is_by_position = False
        node = document
        for key, next_key in pairwise([*path, ""]):
            if isinstance(key, int) and isinstance(node[key], dict):
                of_object = self._object_in(expression, node, key, id_key=str(next_key))
                expression = of_object.expression
                is_by_position = is_by_position or of_object.is_by_position
            else:
                expression = Item(expression, key)
            node = node[key]
        return Lookup(expression, is_by_position)

    def _object_in(self, items: Expression, recorded: list[Any], position: int, id_key: str) -> Lookup:
        """Return a lookup of one object in a list: by a typed name, as the newest, by its name, or by position.

        `items` gives the live list. The object is at `position` in the `recorded` one. `id_key` is the key that the
        path takes next, which is usually the object's id. It is empty if the path ends at the object.
        """
        has_others = len(recorded) > 1
        items_with_typed_name = self._with_typed_name(items, recorded[position])
        if items_with_typed_name:
            return Lookup(_newest(items_with_typed_name, recorded, position, id_key))
        if self.is_new:
            is_by_position = has_others and not _has_highest_id(recorded, position, id_key)
            return Lookup(_newest(items, recorded, position, id_key), is_by_position)
        by_name = self._by_unique_name(items, recorded, position, id_key)
        if by_name:
            return Lookup(by_name)
        return Lookup(Item(items, position), is_by_position=has_others)

    def _with_typed_name(self, items: Expression, wanted: dict[str, Any]) -> Expression | None:
        """If a member of the wanted object is a text that the user typed, return the live items filtered by it.

        For example, the user typed "Trip" and the object is `{"title": "Trip"}`. The expression then gives the live
        items whose `title` is whatever the script uses in place of "Trip".
        """
        for key, value in wanted.items():
            if isinstance(value, str) and value in self.typed and self.holds_no_secret(key):
                return call("having", items, key, self.typed[value])
        return None

    def _by_unique_name(self, items: Expression, recorded: list[Any], position: int, id_key: str) -> Expression | None:
        """If the object has a name that no other in the recorded list has, return the live item with that name.

        If the live list has only one item, `only_or_having` takes that item whatever its name is.
        """
        for key, name in _names_of(recorded[position]):
            if key != id_key and self.holds_no_secret(f"{key} {name}") and _is_only_one_with(recorded, key, name):
                return call("only_or_having", items, key, name)
        return None


def _newest(items: Expression, recorded: list[Any], position: int, id_key: str) -> Expression:
    """Return an expression for the newest of the items, by its id or by the recorded list's order.

    A script that is run again makes another object of the same name, and must take that one.
    """
    if _has_highest_id(recorded, position, id_key):
        return call("newest", items, id_key)
    is_newest_first = position == 0 and len(recorded) > 1
    return Item(items, 0 if is_newest_first else -1)


def _has_highest_id(recorded: list[Any], position: int, id_key: str) -> bool:
    ids = [str(item.get(id_key)) if isinstance(item, dict) else "" for item in recorded]
    return all(map(str.isdecimal, ids)) and int(ids[position]) == max(map(int, ids))


def _names_of(item: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the members whose key ends with a naming word, as `displayName` does, in the order of those words."""
    for naming_word in _NAMING_WORDS:
        for key, value in item.items():
            if isinstance(value, str) and words_of(key)[-1:] == [naming_word]:
                yield key, value


def _is_only_one_with(recorded: list[Any], key: str, value: str) -> bool:
    return sum(isinstance(item, dict) and item.get(key) == value for item in recorded) == 1
