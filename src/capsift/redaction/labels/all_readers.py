"""Runs the readers of labels on a text, and keeps what is secret."""

from collections.abc import Iterable, Iterator

from capsift.codecs.decoded_text_search import fully_unescaped
from capsift.content.field import Field, located

from . import (
    adjacent_strings,
    assignments,
    auth_schemes,
    command_lines,
    config_directives,
    csv_columns,
    env_variables,
    ldap_attributes,
    markup,
    redis,
    sentences,
    sql_passwords,
    url_logins,
)
from .label import Label, Text
from .quoting import without_shell_escapes
from .secret_values import is_labelled_secret

_READERS = (
    assignments.read,
    auth_schemes.read,
    adjacent_strings.read,
    command_lines.read,
    config_directives.read,
    env_variables.read,
    sentences.read,
    csv_columns.read,
    ldap_attributes.read,
    markup.read,
    redis.read,
    sql_passwords.read,
    url_logins.read,
)
# The values that one reader yields may add up to this many times the text's length.
_MAX_OVERLAP = 8
_MAX_SHORT_VALUE = 200


def labels_in(text: Text) -> Iterator[Label]:
    """Yield the labels of the text as it is, and with its escapes undone.

    Both are read, since a password may hold what looks like an escape, and a quote may be escaped.
    """
    without_escapes = fully_unescaped(text.data).data
    for data in dict.fromkeys([text.data, without_escapes]):  # once, if the two are equal
        for read in _READERS:
            yield from _within_bounds(read(Text(data, text.is_script)), len(data))


def _within_bounds(labels: Iterable[Label], text_length: int) -> Iterator[Label]:
    """Yield the labels, but drop long ones once the values add up to far more than the text.

    In `password=password=…` each value holds all later ones, which would take quadratic time and memory.
    """
    room = _MAX_OVERLAP * text_length
    for label in labels:
        room -= len(label.value)
        if room >= 0 or len(label.value) <= _MAX_SHORT_VALUE:
            yield label


def labels_in_markup(data: bytes) -> Iterator[Label]:
    """Yield the labels of an HTML or XML document that are not inside one of its fields."""
    yield from markup.read(Text(data))
    for comment in markup.comments(data):
        yield from labels_in(Text(comment))


def secrets_among(labels: Iterable[Label], from_client: bool) -> Iterator[Field]:
    """Yield a field for each distinct label whose value is a secret, as it is written and as a shell reads it."""
    for label in dict.fromkeys(labels):
        if is_labelled_secret(label, from_client):
            for value in dict.fromkeys([label.value, without_shell_escapes(label.value)]):  # once, if they are equal
                yield located("assigned", label.name, value)
