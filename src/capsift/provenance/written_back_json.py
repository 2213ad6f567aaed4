"""Recognises a JSON document that was read, changed and written back.

A *part* is an object or a list in a JSON body, or that whole body. A request *keeps* a value of a part that was read
if one of its own parts has the same value under the same keys.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.decoders.json import Json
from capsift.content.field import Field, JsonPath
from capsift.content.json_content import json_fields
from capsift.model import Exchange, Message

from .coincidence import is_distinctive
from .exchange_history import History
from .request_kinds import has_succeeded, is_write
from .word_stems import stems

_MAX_READS = 40
_MAX_WRITTEN_PARTS = 20  # the largest ones; each is compared with every part that was read
_MAX_WRITTEN_DEPTH = 2
_MAX_READ_DEPTH = 3
_MIN_KEPT_VALUES = 2
_LARGEST_DOCUMENT = 5_000_000

Leaf = tuple[tuple[str, ...], str]
"""The keys on the way to a value, without positions in lists, and the value.

`{"items": [{"name": "pen"}]}` has the leaf `(("items", "name"), "pen")`.
"""


@dataclass(frozen=True)
class Document:
    """An object or a list that a response has, and that a later request writes back."""

    read: Exchange
    """The exchange whose response has it."""
    path_in_response: JsonPath
    path_in_request: JsonPath
    as_read: Any
    """Its parsed JSON, as the response has it."""

    @cached_property
    def _leaves_as_read(self) -> set[Leaf]:
        return _leaves(self.as_read)

    def has_kept(self, field: Field) -> bool:
        """Return whether this field of the request's body is as the document had it."""
        if len(field.steps) != 1 or not isinstance(field.steps[0].key, tuple):
            return False  # it is outside the body's JSON, where a step's key is no path, or within one of its strings
        path = field.steps[0].key
        depth = len(self.path_in_request)
        if path[:depth] != self.path_in_request:
            return False
        keys_in_document = _keys(path[depth:])
        return (keys_in_document, field.value) in self._leaves_as_read


def json_in(message: Message) -> Any:
    """Return the body's JSON object or list, or None."""
    decoded = decode(Content.of(message))
    if isinstance(decoded, Json) and isinstance(decoded.value, dict | list):
        return decoded.value
    return None


def document_behind(history: History, request: Exchange) -> Document | None:
    """Return the earlier JSON of which the request's body keeps the most values. Of equal ones, the latest wins.

    A part that was read and a part of the body must share half of the smaller one's values, and be the same object.
    """
    body = json_in(request.request) if is_write(request) else None
    if body is None:
        return None
    best = None
    kept_to_beat = _MIN_KEPT_VALUES - 1
    for overlap in _overlaps(history, request, body):
        if len(overlap.kept) > kept_to_beat and _is_same_object(overlap, request):
            best = overlap.document
            kept_to_beat = len(overlap.kept)
    return best


class _Overlap(NamedTuple):
    """A part that was read, and the values of it that a part of the request's body keeps."""

    document: Document
    kept: set[Leaf]
    read_count: int
    """How many values the part had when it was read."""

    @property
    def keeps_bulk(self) -> bool:
        """Whether at least half of the values are kept. Always false for a part inside a list."""
        is_inside_list = any(isinstance(key, int) for key in self.document.path_in_response)
        return len(self.kept) >= self.read_count / 2 and not is_inside_list


def _overlaps(history: History, request: Exchange, body: Any) -> Iterator[_Overlap]:
    """Yield an overlap for each pair of a part that was read and a part of the body, the latest read first.

    A pair counts only if the two parts share at least half of the smaller part's values.
    """
    written_parts = _largest_parts(body)
    for read, path_in_response, read_part in _parts_read_before(history, request):
        read_leaves = _leaves(read_part)
        for path_in_request, written_leaves in written_parts:
            kept = read_leaves & written_leaves
            if len(kept) >= min(len(read_leaves), len(written_leaves)) / 2:
                document = Document(read, path_in_response, path_in_request, as_read=read_part)
                yield _Overlap(document, kept, read_count=len(read_leaves))


def _largest_parts(body: Any) -> list[tuple[JsonPath, set[Leaf]]]:
    """Return the path and the leaves of the body's largest objects and lists, the largest first."""
    leaves_by_path = {path: _leaves(part) for path, part in _parts(body, (), _MAX_WRITTEN_DEPTH)}
    largest_first = sorted(leaves_by_path, key=lambda path: len(leaves_by_path[path]), reverse=True)
    return [(path, leaves_by_path[path]) for path in largest_first[:_MAX_WRITTEN_PARTS]]


def _parts_read_before(history: History, request: Exchange) -> Iterator[tuple[Exchange, JsonPath, Any]]:
    """Yield each object and list that the request may write back, with its exchange and path, latest first."""
    reads = [exchange for exchange in history.recent(request) if _may_have_read(exchange, request)]
    for read in reversed(reads[-_MAX_READS:]):
        response = history.whole(read.index).response
        if len(response.body.data) <= _LARGEST_DOCUMENT:
            for path, part in _parts(json_in(response), (), _MAX_READ_DEPTH):
                yield read, path, part


def _may_have_read(exchange: Exchange, request: Exchange) -> bool:
    """Return whether the exchange gave JSON from the request's path or a similar one.

    The answer to a write counts too, unless it is to the same path, where it only echoes the write.
    """
    if "json" not in exchange.response.mime or not has_succeeded(exchange):
        return False
    if exchange.target.address != request.target.address:
        return False
    if exchange.target.path == request.target.path:
        return not is_write(exchange)
    return bool(stems(exchange.target.path) & stems(request.target.path))


def _is_same_object(overlap: _Overlap, request: Exchange) -> bool:
    """Return whether the request writes the object that was read, and not a new one with the same defaults.

    It does if two of these hold: it goes to the path that was read, it is a PUT or PATCH of what a plain read gave, and
    it keeps the bulk of the values. Otherwise it must keep an id or a distinctive value.
    """
    read = overlap.document.read
    is_same_path = read.target.path == request.target.path
    replaces = request.method in ("PUT", "PATCH") and not is_write(read)
    return sum([is_same_path, replaces, overlap.keeps_bulk]) >= 2 or any(map(_is_identifying, overlap.kept))


def _is_identifying(leaf: Leaf) -> bool:
    keys, value = leaf
    is_id = bool(keys) and keys[-1].lower().lstrip("_") == "id"
    return is_id or is_distinctive(value)


def _parts(node: Any, path: JsonPath, depth: int) -> Iterator[tuple[JsonPath, Any]]:
    """Yield an object or a list, and those inside it down to this depth."""
    if not isinstance(node, dict | list):
        return
    yield path, node
    if depth:
        members = node.items() if isinstance(node, dict) else enumerate(node)
        for key, member in members:
            yield from _parts(member, (*path, key), depth - 1)


def _leaves(node: Any) -> set[Leaf]:
    leaves = set()
    for field in json_fields(node):
        path = field.steps[0].key
        if isinstance(path, tuple):
            leaves.add((_keys(path), field.value))
    return leaves


def _keys(path: JsonPath) -> tuple[str, ...]:
    """Return the path without its positions in lists."""
    return tuple(key for key in path if isinstance(key, str))
