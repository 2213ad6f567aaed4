"""Masks secrets in the entries of a case before they are stored, so that reports and replies need not mask them."""

import re
import sys
from collections.abc import Collection
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from capsift.content.field import located
from capsift.content.json_numbers import Number
from capsift.redaction.field_rules import is_secret
from capsift.redaction.redactor import HANDLE, PLACEHOLDER, Redactor
from capsift.redaction.reply_types import OwnText, Record
from capsift.redaction.secret import Secret
from capsift.redaction.structured_data import own_fields, own_key_fields, redact_data

S = TypeVar("S", bound=Struct)

SHA256 = re.compile(r"\b([0-9a-fA-F]{64})\b")
# Matches any label and its value, such as `page=2`, `"pwd": "x y"` or `Authorization: Bearer x`. The value is in a
# lookahead, because it may itself contain a label, which the next match must be able to find.
_LABELLED_VALUE = re.compile(
    r"""
    (?P<label> [A-Za-z][\w.-]{0,60}+ ) ["']?
    [ \t]* (?: : | =++ ) [ \t]*
    (?: (?i:Bearer|Basic|Token)[ ] )?
    (?= "(?P<double_quoted> [^"]+ )" | '(?P<single_quoted> [^']+ )' | (?P<bare> [^\s&;,"']+ ) )
    """,
    re.VERBOSE,
)
# The password of `ftp://user:password@host`. People type an `@` unescaped, in the user's name as well, so the
# password ends at the last one.
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s]+)@")
# The redactor hides a secret that looks like an ordinary word only under a telling field name. An analyst may mention a
# password anywhere in a sentence, so their text is masked as if it were the value of this field.
_PASSWORD_FIELD_NAME = "password"


def redact_struct(struct: S, redactor: Redactor, longest: int = sys.maxsize) -> S:
    """Return a copy of the struct with its secrets masked, and strings cut to `longest` characters.

    Fields whose type says that they hold only capsift's own text, such as `OwnStr`, are left as they are.
    """
    masked = {}
    for name, value in asdict(struct).items():
        if name in own_fields(type(struct)):
            continue
        if name in own_key_fields(type(struct)):
            value = Record(value)  # a dict whose values are masked, but not its keys
        masked[name] = _redact_field(value, redactor, longest)
    return replace(struct, **masked)


def _redact_field(value: Any, redactor: Redactor, longest: int) -> Any:
    """Mask a value as `redact_data` does, but keep nested structs as structs instead of turning them into dicts."""
    if isinstance(value, Struct) and not isinstance(value, Number):  # A `Number` is one JSON value, such as `10.50`.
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
        """Return the entry with the capture's known secrets and well-known kinds of key masked.

        Text that merely looks random, such as a hash, is kept. Every entry passes through here before it is stored.
        """
        return redact_struct(entry, self._without_entropy)

    def holds_secret(self, text: str) -> bool:
        """Return whether `entry` would mask any part of the text."""
        return self._without_entropy.would_hide(text)

    def captured_text(self, text: str) -> str:
        """Return text from the traffic with its secrets masked, including anything that looks random."""
        return self._redactor.text(text)

    def analyst_text(self, text: str, known_hashes: Collection[str]) -> str:
        """Return an analyst's text with known secrets, labelled secrets and random-looking text masked.

        The SHA-256 hashes in `known_hashes` are kept, although they look random.
        """
        self._redactor.add_secrets(_labelled_secrets(text))
        without_known_secrets = self._without_entropy.text(text, name=_PASSWORD_FIELD_NAME)
        masked = ""
        for part in SHA256.split(without_known_secrets):  # The pattern has a group, so the hashes are parts too.
            if part.lower() in known_hashes:
                masked += part
            else:
                masked += self._redactor.text(part)
        return masked


def _labelled_secrets(text: str) -> list[Secret]:
    """Return the values that follow a label such as `password=`, and the passwords in URLs."""
    text = HANDLE.sub("*", text)  # A placeholder for a masked secret is not itself a secret.
    secrets = [Secret(password) for password in _URL_PASSWORD.findall(text)]
    for match in _LABELLED_VALUE.finditer(text):
        value = match["double_quoted"] or match["single_quoted"] or match["bare"]
        # Apply the rules for a submitted form's fields, which take a name such as `password` at its word.
        field = located("form", match["label"], value)
        if is_secret(field, from_client=True):
            secrets.append(Secret(field.value, field.name))
    return secrets


def has_placeholder(text: str) -> bool:
    """Return whether the text contains a `<REDACTED ...>` placeholder for a masked secret."""
    return PLACEHOLDER.search(text) is not None
