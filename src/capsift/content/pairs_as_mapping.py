"""Shows names and values as one object, although a name may repeat, as in a form or a protobuf message."""

from typing import Any


def as_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs for a reader. A name that repeats gets a list of its values."""
    mapping: dict[str, Any] = {}
    for name, value in pairs:
        mapping.setdefault(name, []).append(value)
    for name, values in mapping.items():
        if len(values) == 1:
            mapping[name] = values[0]
    return mapping
