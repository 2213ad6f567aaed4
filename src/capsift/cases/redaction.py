"""Keeps secrets out of cases: entries are masked on their way in, and so need no masking on their way out."""

import re
import sys
from collections.abc import Collection
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from capsift.content.field import located
from capsift.content.json_numbers import Number
from capsift.redaction.data import own_fields, own_key_fields, redact_data
from capsift.redaction.marks import OwnText, Record
from capsift.redaction.places import is_secret
from capsift.redaction.redactor import HANDLE, PLACEHOLDER, Redactor
from capsift.redaction.secret import Secret

S = TypeVar("S", bound=Struct)

SHA256 = re.compile(r"\b([0-9a-fA-F]{64})\b")
# Such as `password=x`, `"pwd": "x y"` or `Authorization: Bearer x`. The value is only looked at, not consumed, since
# it may hold a further label.
_LABELLED_VALUE = re.compile(
    r"""
    (?P<label> [A-Za-z][\w.-]{0,60}+ ) ["']?
    [ \t]* (?: : | =++ ) [ \t]*
    (?: (?:Bearer|Basic)[ ] )?
    (?= "(?P<double_quoted> [^"]+ )" | '(?P<single_quoted> [^']+ )' | (?P<bare> [^\s&;,"']+ ) )
    """,
    re.VERBOSE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# An analyst may mention a password in any words, so even a word-like one is hidden in their sentences.
_NAME_OF_A_NOTE = "password"


def redact_struct(struct: S, redactor: Redactor, longest: int = sys.maxsize) -> S:
    """A copy of the struct, masked by the rules of `redact_data`. Only the fields that are declared as ours stay."""
    masked = {}
    for name, value in asdict(struct).items():
        if name in own_fields(type(struct)):
            continue
        if name in own_key_fields(type(struct)):
            value = Record(value)
        masked[name] = _redact_field(value, redactor, longest)
    return replace(struct, **masked)


def _redact_field(value: Any, redactor: Redactor, longest: int) -> Any:
    """Unlike in `redact_data`, a struct stays a struct."""
    if isinstance(value, Struct) and not isinstance(value, Number):
        return redact_struct(value, redactor, longest)
    if isinstance(value, list):
        return [_redact_field(item, redactor, longest) for item in value]
    return redact_data(value, redactor, longest)


def already_redacted(stored: Any) -> Any:
    """Mark data that was read from a case, so that a reply does not mask it again, which would hide its hashes."""
    if isinstance(stored, str):
        return OwnText(stored)
    if isinstance(stored, dict):
        return Record({key: already_redacted(value) for key, value in stored.items()})
    if isinstance(stored, list | tuple):
        return [already_redacted(item) for item in stored]
    return stored


class CaseRedactor:
    """Decides how strictly each kind of text is masked before a case stores it."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._without_entropy = redactor.without_entropy()

    def entry(self, entry: S) -> S:
        """The entry without the capture's secrets and well-known keys. Hashes and random-looking names stay.

        Every entry passes here on its way to the disk, after any stricter masking of its parts.
        """
        return redact_struct(entry, self._without_entropy)

    def holds_secret(self, text: str) -> bool:
        """Whether `entry` would mask any of the text."""
        return self._without_entropy.would_hide(text)

    def captured_text(self, text: str) -> str:
        """Text from the traffic, masked as in a reply."""
        return self._redactor.text(text)

    def analyst_text(self, text: str, known_hashes: Collection[str]) -> str:
        """The analyst's text, also without what looks random or is labelled as a secret. `known_hashes` stay."""
        self._redactor.add_secrets(_labelled_secrets(text))
        masked = ""
        for part in SHA256.split(self._without_entropy.text(text, name=_NAME_OF_A_NOTE)):
            if part.lower() in known_hashes:
                masked += part
            else:
                masked += self._redactor.text(part)
        return masked


def _labelled_secrets(text: str) -> list[Secret]:
    """The values that the text itself calls secret, by a label or by their place in a URL."""
    text = HANDLE.sub("*", text)
    secrets = [Secret(password) for password in _URL_PASSWORD.findall(text)]
    for match in _LABELLED_VALUE.finditer(text):
        value = match["double_quoted"] or match["single_quoted"] or match["bare"]
        # It is judged as the field of a submitted form is, since whoever writes `password=` means a password.
        field = located("form", match["label"], value)
        if is_secret(field, True):
            secrets.append(Secret(field.value, field.name))
    return secrets


def has_placeholder(text: str) -> bool:
    return PLACEHOLDER.search(text) is not None
