"""Types that tell the redactor what a value is. Whatever has none of them is taken for captured data, and masked."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any


class OwnText(str):
    """Text that capsift made, such as a column name or a hash. It is never masked, however random it looks."""

    __slots__ = ()


OwnStr = Annotated[str, OwnText]
"""Declares that a Struct's field holds capsift's own text, though it is stored and read back as a plain `str`."""


class Redacted(OwnText):
    """Captured text that has been through the redactor."""

    __slots__ = ()


class DerivedText(str):
    """Text that is not taken straight from the capture, such as the result of an SQL query or a threat list's entry.

    Known secrets are masked in it. What merely looks random stays: it is a fingerprint, or a hash that was asked for.
    """

    __slots__ = ()


class Record(dict[str, Any]):
    """A mapping whose keys and numbers are capsift's own. Its strings are still masked.

    A plain `dict` is captured data: its keys and numbers are masked too. In a `Counter`, the keys are masked, and the
    counts are capsift's own.
    """

    __slots__ = ()


@dataclass
class Document:
    """Captured data of any JSON type, in which a number may be a secret too."""

    value: Any


@dataclass
class Named:
    """A captured value that is shown apart from the name of its field, and is masked as it would be beside it."""

    value: Any
    name: str


@dataclass
class Shortened:
    """A value whose strings are cut to `longest` characters, after masking, so that no cut shows part of a secret."""

    value: Any
    longest: int


def own_texts(texts: Iterable[str]) -> list[OwnText]:
    return [OwnText(text) for text in texts]


def non_empty(**fields: Any) -> Record:
    """Return a record of the fields that are not None, False, or an empty string, list or dict. Zero is kept."""
    record = Record()
    for name, value in fields.items():
        is_empty = isinstance(value, str | list | dict) and not value
        if value is not None and value is not False and not is_empty:
            record[name] = value
    return record
