"""An entry as the JSON text that a case file holds. A captured number keeps its own digits."""

import json
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from capsift.content.json_numbers import Number, parse_integer

from .model import AnyEntry


def encode(entry: AnyEntry) -> str:
    """Return the entry as JSON.

    Raises TypeError if it could not be read back, since that would make its whole case unreadable.
    """
    text = msgspec.json.encode(_encodable(entry)).decode()
    try:
        decode(text)
    except msgspec.DecodeError as error:
        raise TypeError(f"{type(entry).__name__} does not fit the stored format") from error
    return text


def _encodable(value: Any) -> Any:
    """Return the value without the redactor's marks, and with each `Number` as its text."""
    if isinstance(value, Number):
        return msgspec.Raw(value.text)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, msgspec.Struct):
        return replace(value, **_encodable(asdict(value)))
    if isinstance(value, dict):
        return {str(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, tuple):
        return tuple(map(_encodable, value))
    return value


def decode(text: str) -> AnyEntry:
    """Parse a stored entry. Raises msgspec.DecodeError if the text is not an entry."""
    try:
        data = json.loads(text, parse_int=parse_integer, parse_float=_parse_float)
    except (TypeError, ValueError) as error:
        raise msgspec.DecodeError("The entry is not JSON.") from error
    entry: AnyEntry = msgspec.convert(data, AnyEntry)
    return entry


def _parse_float(text: str) -> float | Number:
    """Return a `float` wherever that would be stored the same way again."""
    value = float(text)
    if msgspec.json.encode(value).decode() == text:
        return value
    return Number(text)
