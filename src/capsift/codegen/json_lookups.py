"""Expressions that follow a path into JSON. An object in a list is found by what it is, not by where it was."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from capsift.content.field import JsonPath
from capsift.redaction.names import words_of

from .expressions import Expression, Item, call

_NAMING_WORDS = ("name", "title", "label", "slug", "subject", "username", "key", "type")


class Lookup(NamedTuple):
    """An expression that takes a value out of a live reply."""

    expression: Expression
    is_by_position: bool = False
    """Whether it takes one of several objects only by its place in a list."""


class JsonLookups(NamedTuple):
    typed: Mapping[str, Expression]
    """What the user typed, by its recorded text."""
    is_new: bool
    """Whether the path leads into an object that the script has just created."""
    may_be_written: Callable[[str], bool]
    """Tells whether a text is free of secrets."""

    def follow(self, start: Expression, document: Any, path: JsonPath) -> Lookup:
        """Return a lookup of the path. `start` gives the live document, and `document` is the recorded one."""
        expression = start
        is_by_position = False
        node = document
        for depth, key in enumerate(path, 1):
            if isinstance(key, int) and isinstance(node[key], dict):
                wanted_key = path[depth] if depth < len(path) else ""
                found = self._object_in(expression, node, key, str(wanted_key))
                expression = found.expression
                is_by_position = is_by_position or found.is_by_position
            else:
                expression = Item(expression, key)
            node = node[key]
        return Lookup(expression, is_by_position)

    def _object_in(self, items: Expression, recorded: list[Any], position: int, id_key: str) -> Lookup:
        """Return a lookup of one object in a list: by a typed name, as the newest, by its name, or by position.

        `id_key` is the member that is wanted from it.
        """
        wanted = recorded[position]
        for key, value in wanted.items():
            if isinstance(value, str) and value in self.typed and self.may_be_written(key):
                with_typed_name = call("having", items, key, self.typed[value])
                return Lookup(_newest(with_typed_name, recorded, position, id_key))
        if self.is_new:
            is_highest = _has_highest_id(recorded, position, id_key)
            return Lookup(_newest(items, recorded, position, id_key), len(recorded) > 1 and not is_highest)
        for key in sorted(wanted, key=_rank_as_name):
            value = wanted[key]
            is_name = _rank_as_name(key) < len(_NAMING_WORDS) and isinstance(value, str) and key != id_key
            if is_name and self.may_be_written(f"{key} {value}") and _is_only_one_with(recorded, key, value):
                return Lookup(call("only_or_having", items, key, value))
        return Lookup(Item(items, position), len(recorded) > 1)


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


def _rank_as_name(key: str) -> int:
    """Return the position of the key's last word among the naming words. Any other key ranks after them all."""
    words = words_of(key)
    if words and words[-1] in _NAMING_WORDS:
        return _NAMING_WORDS.index(words[-1])
    return len(_NAMING_WORDS)


def _is_only_one_with(recorded: list[Any], key: str, value: str) -> bool:
    return sum(isinstance(item, dict) and item.get(key) == value for item in recorded) == 1
