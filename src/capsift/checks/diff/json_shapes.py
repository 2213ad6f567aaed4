"""JSON responses whose keys or types differ between two captures."""

import re
from collections.abc import Iterator
from typing import Any

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import DIFF_CHECKS, check
from capsift.content.decoder_input import Content
from capsift.content.decoders.json import Json
from capsift.content.field import JsonPath, dotted
from capsift.content.json_numbers import is_number
from capsift.store.endpoint_names import path_template
from capsift.store.reader import ExchangeStore
from capsift.wording import listed, quoted

from .alignment import Alignment, Pair
from .pair_findings import pair_finding

Shape = dict[JsonPath, set[str]]
"""The types seen at each path. A list's items share index 0, keys that are ids share `{id}`, and null has no type."""

_MAX_SAMPLES = 10
_MAX_PATHS_SHOWN = 6
_ANY_ID = "{id}"
# A key with a version (1.2.3), a date (2026-03-01) or six digits in a row is data, and no name of a field.
_DATA_KEY = re.compile(r"\d+[.-]\d+[.-]\d|\d{6}")


@check(DIFF_CHECKS, "shape", order=20, kinds=["shape_changed"])
def changed_shapes(alignment: Alignment) -> Iterator[Finding]:
    for endpoint, pairs in alignment.pairs_by_endpoint().items():
        samples = [pair for pair in pairs if _is_comparable(pair)][:_MAX_SAMPLES]
        old = _shape_of_responses(alignment.before, [pair.old.idx for pair in samples])
        new = _shape_of_responses(alignment.after, [pair.new.idx for pair in samples])
        if old and new:
            yield from _finding_if_changed(endpoint, old, new, samples)


def _finding_if_changed(endpoint: str, old: Shape, new: Shape, samples: list[Pair]) -> Iterator[Finding]:
    removed = _missing_keys(old, new)
    retyped = _retyped_paths(old, new)
    added = _missing_keys(new, old)
    if removed or retyped or added:
        severity: Severity = "medium" if removed or retyped else "low"
        changes = _describe_changes(removed=removed, retyped=retyped, added=added)
        yield pair_finding("shape_changed", severity, f"The response of {endpoint} changed: {changes}.", samples)


def _is_comparable(pair: Pair) -> bool:
    has_json = "json" in pair.old.mime or "json" in pair.new.mime
    return has_json and pair.old.outcome == pair.new.outcome


def _describe_changes(**paths_by_change: list[JsonPath]) -> str:
    parts = []
    for change, paths in paths_by_change.items():
        if paths:
            names = listed([quoted(dotted(path)) for path in paths], most=_MAX_PATHS_SHOWN)
            parts.append(f"{change} {names}")
    return "; ".join(parts)


def _shape_of_responses(store: ExchangeStore, indexes: list[int]) -> Shape:
    """Return the merged shape of the responses: `{"tags": ["a"]}` has dict at (), list at tags, and str at tags.0."""
    documents = [Json.read(Content.of(exchange.response)) for exchange in store.exchanges(indexes)]
    shape: Shape = {}
    for path, value in _all_values([document.value for document in documents if document]):
        types = shape.setdefault(path, set())
        if is_number(value):
            types.add("number")
        elif value is not None:
            types.add(type(value).__name__)
    return shape


def _all_values(roots: list[Any]) -> Iterator[tuple[JsonPath, Any]]:
    """Yield the roots and all that they hold, each with its path. All items of a list are at position 0.

    The last root comes first, and so does the last member of each object or list.
    """
    stack: list[tuple[JsonPath, Any]] = [((), root) for root in roots]
    while stack:
        path, value = stack.pop()
        yield path, value
        if isinstance(value, dict):
            stack += [((*path, _generalized_key(key)), item) for key, item in value.items()]
        elif isinstance(value, list):
            stack += [((*path, 0), item) for item in value]


def _generalized_key(key: str) -> str:
    """Return `{id}` for a key that is data, such as an id or a date, and any other key as it is."""
    is_id_in_a_url = path_template(f"/{key}") == f"/{_ANY_ID}"
    if is_id_in_a_url or _DATA_KEY.search(key):
        return _ANY_ID
    return key


def _retyped_paths(old: Shape, new: Shape) -> list[JsonPath]:
    retyped = []
    for path, old_types in old.items():
        new_types = new.get(path)
        if old_types and new_types and old_types.isdisjoint(new_types):
            retyped.append(path)
    return retyped


def _missing_keys(expected: Shape, actual: Shape) -> list[JsonPath]:
    """Return the keys of `expected` that `actual` lacks although it has the object that should hold them."""
    missing = []
    for path in reversed(expected):  # `_all_values` gave the last members first
        is_fixed_key = bool(path) and isinstance(path[-1], str) and path[-1] != _ANY_ID  # no list index, no id
        if not is_fixed_key or path in actual:
            continue
        parent_types = actual.get(path[:-1], set())
        if "dict" in parent_types:
            missing.append(path)
    return missing
