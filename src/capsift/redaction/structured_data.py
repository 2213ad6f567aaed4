"""Masks structured data by its types, which `reply_types` describes. Every reply passes through here."""

import math
import sys
from collections import Counter
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from capsift.content.json_numbers import Number, is_number
from capsift.wording import shortened

from .redactor import KEY, Redactor
from .reply_types import DerivedText, Document, Named, OwnStr, OwnText, Record, Redacted, Shortened, non_empty
from .secret_names import Suspicion, suspicion_of

# The keys of a `Record` that also serve as the name of the captured text under them. Its other keys, such as `value` or
# `before`, say nothing about that text.
_TELLING_OWN_KEYS = frozenset({"user", "users", "name", "host", "domain", "method", "path", "operation", "cookies"})
_LONGEST_NAME = 40


def redact_data(value: Any, redactor: Redactor, longest: int = sys.maxsize) -> Any:
    """Return the value as JSON data without secrets. A string of more than `longest` characters is cut.

    Raises TypeError for a type that JSON cannot hold, so nothing passes unexamined. Masking the result again changes
    nothing.
    """
    return _redact(value, redactor, longest, is_captured=False)


def _redact(value: Any, redactor: Redactor, longest: int, is_captured: bool, name: str = "") -> Any:
    """Mask one value according to its type.

    `is_captured` says that the value lies inside captured data, where numbers are masked too. `name` is the name of
    the field that holds the value.
    """
    if value is None or isinstance(value, OwnText | bool):
        return value
    if isinstance(value, Enum):
        return OwnText(value.value)
    if isinstance(value, str):
        return _redact_text(value, redactor, longest, name)
    if is_number(value):
        return _redact_number(value, redactor, is_captured, name)
    if isinstance(value, list | tuple):
        return _redact_sequence(value, redactor, longest, is_captured, name)
    if isinstance(value, dict):
        return _redact_mapping(value, redactor, longest, name)
    if isinstance(value, Document):
        return _redact(value.value, redactor, longest, is_captured=True, name=name)
    if isinstance(value, Named):
        return _redact(value.value, redactor, longest, is_captured, value.name)
    if isinstance(value, Shortened):
        return _redact(value.value, redactor, min(value.longest, longest), is_captured, name)
    if isinstance(value, msgspec.Struct):
        return _redact_record(as_record(value), redactor, longest, name)
    if isinstance(value, PurePath):  # the user's own path, or one of ours
        return OwnText(value)
    raise TypeError(f"A reply cannot hold a {type(value).__name__}.")


def _redact_text(text: str, redactor: Redactor, longest: int, name: str) -> Redacted:
    if isinstance(text, DerivedText):
        return Redacted(shortened(redactor.text(str(text), by_entropy=False, name=name), longest))
    if len(text) <= longest:
        return Redacted(redactor.text(text, name=name))
    return Redacted(f"{redactor.excerpt(text, 0, longest, name=name)}… ({len(text)} characters)")


def _redact_number(number: float | Number, redactor: Redactor, is_captured: bool, name: str) -> float | Number | str:
    """Return the number unchanged, or as text if it is a secret or JSON cannot hold it."""
    if isinstance(number, float) and not math.isfinite(number):
        return OwnText(number)
    if is_captured:
        masked = redactor.text(str(number), name=name)
        if masked != str(number):
            return Redacted(masked)
    return number


def _redact_sequence(
    items: list[Any] | tuple[Any, ...], redactor: Redactor, longest: int, is_captured: bool, name: str
) -> list[Any]:
    """Mask each item under the list's name, or under the item before it if that is a name.

    There are two such cases: a tuple of a name and a value, such as a header, and in captured data an item that
    announces a secret, as in `["--password", "abc"]`.
    """
    is_name_and_value = type(items) is tuple and len(items) == 2 and isinstance(items[0], str)
    if is_name_and_value:
        key, value = items
        return [_redact(key, redactor, longest, is_captured, KEY), _redact(value, redactor, longest, is_captured, key)]
    safe = []
    previous = None
    for item in items:
        item_name = name
        if is_captured and isinstance(previous, str) and _announces_secret(previous):
            item_name = previous
        safe.append(_redact(item, redactor, longest, is_captured, item_name))
        previous = item
    return safe


def _announces_secret(item: str) -> bool:
    return len(item) <= _LONGEST_NAME and suspicion_of(item) is not None


def _redact_mapping(mapping: dict[Any, Any], redactor: Redactor, longest: int, name: str) -> Record:
    """Mask the values and, unless the mapping is a `Record`, the keys. `name` is the name of the mapping itself.

    A plain dict is taken for captured data. In a `Counter` only the keys are captured, and the counts are our own.
    """
    if isinstance(mapping, Record):
        return _redact_record(mapping, redactor, longest, name)
    is_counter = isinstance(mapping, Counter)
    is_inside_password = _names_password(name)
    safe = Record()
    for key, item in mapping.items():
        is_cookie_with_value = name == "cookies" and item
        if is_cookie_with_value:
            # Some sites name a cookie after a hash, which would be masked for looking random. So only known secrets are
            # masked in its name.
            safe_key = redactor.name(str(key), by_entropy=False)
        else:
            safe_key = _redact_key(key, redactor, is_counter)
        item_name = name if is_inside_password else str(key)
        safe[safe_key] = _redact(item, redactor, longest, is_captured=not is_counter, name=item_name)
    return safe


def _redact_key(key: Any, redactor: Redactor, is_in_counter: bool) -> str:
    if isinstance(key, OwnText):
        return key
    # The keys of a `Counter` are counted values, unless one reads like a secret's name, such as `password`.
    if is_in_counter and isinstance(key, str) and not suspicion_of(key):
        return redactor.text(key)
    return redactor.name(str(key))


def _redact_record(record: Record, redactor: Redactor, longest: int, name: str) -> Record:
    """Mask the values of a mapping whose keys and numbers are capsift's own."""
    is_inside_password = _names_password(name)
    safe = Record()
    for key, item in record.items():
        own_name = str(key) if key in _TELLING_OWN_KEYS else ""
        item_name = name if is_inside_password else own_name
        is_cookie_name = name == "cookies" and key == "name" and type(item) is str
        if is_cookie_name:
            item = DerivedText(item)  # it may be a hash, so only known secrets are masked in it
        safe[key] = _redact(item, redactor, longest, is_captured=False, name=item_name)
    return safe


def _names_password(name: str) -> bool:
    """Return whether the name announces a password.

    The values of a mapping so named are masked under that name, not their keys: `{"password": {"old": …, "new": …}}`.
    """
    return suspicion_of(name) is Suspicion.PASSWORD


def as_record(struct: msgspec.Struct) -> Record:
    """Return the struct's non-empty fields. The text in one of `own_fields` is marked as capsift's own."""
    record = non_empty(**msgspec.structs.asdict(struct))
    for name in own_fields(type(struct)):
        if isinstance(record.get(name), str):
            record[name] = OwnText(record[name])
    return record


@cache
def own_fields(struct_type: type[msgspec.Struct]) -> list[str]:
    """Return the fields whose declared type cannot hold captured text, such as a `Literal` or a `list[OwnStr]`."""
    return [field.name for field in msgspec.structs.fields(struct_type) if _is_own_type(field.type)]


@cache
def own_key_fields(struct_type: type[msgspec.Struct]) -> list[str]:
    """Return the fields that are declared as `dict[OwnStr, ...]`, which is how a stored struct holds a `Record`."""
    names = []
    for field in msgspec.structs.fields(struct_type):
        if get_origin(field.type) is dict and get_args(field.type)[0] == OwnStr:
            names.append(field.name)
    return names


def _is_own_type(declared: Any) -> bool:
    origin = get_origin(declared)
    if origin is Annotated:
        return OwnText in declared.__metadata__
    if origin in (list, tuple, Union, UnionType):
        return all(map(_is_own_type, get_args(declared)))
    return origin is Literal or declared in (int, bool, NoneType)
