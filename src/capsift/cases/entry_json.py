"""Converts a case's entries to and from the JSON stored in its file.

A number from the capture that a float would alter, such as `1.10`, is held as a `Number`, which keeps its text.
"""

import json
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from capsift.checks.findings import Finding
from capsift.content.json_numbers import Number, parse_integer

from .model import AnyEntry


def encode(entry: AnyEntry) -> str:
    """Return the entry as JSON.

    Raises TypeError if `decode` would reject that JSON, since one unreadable entry makes its whole case unreadable.
    """
    text = msgspec.json.encode(_encodable(entry)).decode()
    try:
        decode(text)  # called only to see whether it raises
    except msgspec.DecodeError as error:
        raise TypeError(f"{type(entry).__name__} does not fit the stored format") from error
    return text


def _encodable(value: Any) -> Any:
    """Return a copy that msgspec can encode: subclasses of str and dict become plain, and a `Number` raw JSON."""
    if isinstance(value, Number):
        return msgspec.Raw(value.text)
    if isinstance(value, str):
        return str(value)
    if isinstance(value, msgspec.Struct):
        fields = _encodable(asdict(value))
        if isinstance(value, Finding) and value.caused_by is None:
            fields["caused_by"] = msgspec.UNSET  # omitted, so that entries stored by capsift 0.1.0 do not change
        return replace(value, **fields)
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
    """Return a `float` if encoding it gives back the same text, and otherwise a `Number`, which keeps the text."""
    value = float(text)
    if msgspec.json.encode(value).decode() == text:
        return value
    return Number(text)
