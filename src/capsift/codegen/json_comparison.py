"""Compares JSON as a client read it with what it wrote back, and matches the items of the two versions of a list."""

from collections import Counter
from typing import Any

from capsift.content.json_numbers import write_json

IDENTIFYING_KEYS = ("id", "_id", "uuid", "uid", "key", "name", "slug", "title", "label", "path")


def is_same(one: Any, other: Any) -> bool:
    """Return whether two JSON values are equal. Unlike in Python, `true` is not 1, at any depth."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_same(member, other[key]) for key, member in one.items())
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


class ListChange:
    """A list as it was read and as it was written. Items are matched by their ids, or else by their whole value."""

    def __init__(self, read: list[Any], written: list[Any]) -> None:
        self.read = read
        self.written = written
        self.id_key = _identifying_key(read, written)
        """The key of each item's id. Empty if the items have none."""
        self._read_ids = _identities(read, self.id_key)
        self._written_ids = _identities(written, self.id_key)

    def why_not_repeatable(self) -> str:
        """Return why the change cannot be applied to a live list, or an empty string if it can."""
        # Without ids, an object or a list that was only changed cannot be told from one that was removed.
        removed = [item for item, new_position in self.new_positions() if new_position is None]
        if not self.id_key and any(isinstance(item, dict | list) for item in removed):
            return "its items have no ids"
        common = set(self._read_ids) & set(self._written_ids)
        kept_as_read = [identity for identity in self._read_ids if identity in common]
        kept_as_written = [identity for identity in self._written_ids if identity in common]
        if list(dict.fromkeys(kept_as_read)) != list(dict.fromkeys(kept_as_written)):
            return "its items were put in another order"
        if Counter(kept_as_read) != Counter(kept_as_written):
            return "one of several equal items was added or removed"
        return ""

    def new_positions(self) -> list[tuple[Any, int | None]]:
        """Return each item that was read with its first position in the written list, or None if it was removed."""
        first_positions: dict[str, int] = {}
        for position, identity in enumerate(self._written_ids):
            first_positions.setdefault(identity, position)
        return [(item, first_positions.get(identity)) for item, identity in zip(self.read, self._read_ids, strict=True)]

    def added_positions(self) -> tuple[list[int], list[int]]:
        """Return the positions of the new items in the written list: those before its first old item, and the others.

        From `[b]` to `[a, b, c]`, that is `[0]` and `[2]`. If no old item is left, all are among the others.
        """
        read_ids = set(self._read_ids)
        kept = [position for position, identity in enumerate(self._written_ids) if identity in read_ids]
        added = [position for position, identity in enumerate(self._written_ids) if identity not in read_ids]
        count_in_front = kept[0] if kept else 0
        return added[:count_in_front], added[count_in_front:]


def _identities(items: list[Any], id_key: str) -> list[str]:
    """Return each item's id as JSON or, without an `id_key`, the whole item as JSON."""
    return [write_json(item[id_key] if id_key else item) for item in items]


def _identifying_key(read: list[Any], written: list[Any]) -> str:
    """Return the key by which every item of both lists has an id, or an empty string."""
    for key in IDENTIFYING_KEYS:
        all_have_it = all(isinstance(item, dict) and isinstance(item.get(key), str | int) for item in read + written)
        if all_have_it and _tell_old_items_apart(_identities(read, key), _identities(written, key)):
            return key
    return ""


def _tell_old_items_apart(read_ids: list[str], written_ids: list[str]) -> bool:
    """Return whether no id that was read repeats in either list. New items may share one, such as 0."""
    written_counts = Counter(written_ids)
    return len(set(read_ids)) == len(read_ids) and all(written_counts[identity] <= 1 for identity in read_ids)
