"""Reads where a field lies in JSON, or in data of that shape such as MessagePack."""

from capsift.content.field import Field, JsonPath


def json_path_of(field: Field) -> JsonPath:
    """Return the field's path, such as `("users", 0, "pin")`. It is empty for a field outside JSON, like a header."""
    if not field.steps:
        return ()
    key = field.steps[-1].key
    return key if isinstance(key, tuple) else ()


def keys_in(path: JsonPath) -> list[str]:
    """Return the object keys of the path, without its list indexes."""
    return [key for key in path if isinstance(key, str)]


def ends_in_index(path: JsonPath) -> bool:
    """Return whether the path leads to an item of a list."""
    return bool(path) and isinstance(path[-1], int)
