"""Reads values that a layout ties to a name: YAML's `name:` and `value:`, a Dockerfile, a CSV column, a message."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from capsift.content.csv_limit import allow_long_cells
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret_names import is_plain_password

from .label import QUOTED, SPACE, Label, Standing, Text, as_text, sign_starts, without_quotes

_YAML_SIGNS = (rf"name: \S*(?i:pass|pwd|secret|token|key)\S*{SPACE}+value: ",)
_DOCKERFILE_SIGNS = (r"ENV \w*(?:PASS|PWD|SECRET|TOKEN|KEY)\w* ",)
_MESSAGE_SIGNS = (r"(?i:(?:verification|security|login|sign-in|confirmation|one-time) code) is:? \d",)
_SENTENCE_SIGNS = (r"(?i:your (?:[a-z]+ )?password) is:? ",)
_COLUMN_SIGNS = (r"""(?:^|[\n,;\t])"?(?:\w+_)?(?i:password|passwd|pwd)"?[,;\t\r\n]""",)
SIGNS = _YAML_SIGNS + _DOCKERFILE_SIGNS + _MESSAGE_SIGNS + _SENTENCE_SIGNS + _COLUMN_SIGNS

_VALUE = rb"(?P<value>" + QUOTED + rb"|[^\r\n]{1,512}+)"
_YAML_PAIR = regex(rb"name: [\"']?(?P<name>[\w.-]{1,80}+)[\"']?\s++value: " + _VALUE)
_DOCKERFILE_PAIR = regex(rb"ENV (?P<name>\w{1,80}+) ++" + _VALUE)
# `verification code is: 123456`
_CODE_IN_MESSAGE = regex(rb"[A-Za-z -]{1,24}+:? ?(\d{4,10}+)")
# The password is the last word of its sentence or line.
_PASSWORD_IN_SENTENCE = regex(rb"[A-Za-z ]{1,40}? is:? ([^\s<]{6,64}?)(?:\.\s|\.?(?:[\r\n<]|\Z))")
# The first line of a table: short names, each followed by the same delimiter.
_HEADER = regex(rb"""[\w" .-]{1,40}+([,;\t])(?:[\w" .-]{1,40}+\1?){1,60}+\r?\n""")


def read(text: Text) -> Iterator[Label]:
    data = text.data
    for pair in chain(_matches(_YAML_SIGNS, _YAML_PAIR, data), _matches(_DOCKERFILE_SIGNS, _DOCKERFILE_PAIR, data)):
        yield Label(as_text(pair["name"]), without_quotes(pair["value"].rstrip()), Standing.SETTING)
    for message in _matches(_MESSAGE_SIGNS, _CODE_IN_MESSAGE, data):
        yield Label("verification code", as_text(message[1]), Standing.CREDENTIAL)
    for sentence in _matches(_SENTENCE_SIGNS, _PASSWORD_IN_SENTENCE, data):
        yield Label("password", as_text(sentence[1]), Standing.MENTION)
    yield from _password_columns(data)


def _matches(signs: tuple[str, ...], pattern: re.Pattern[bytes], data: bytes) -> Iterator[re.Match[bytes]]:
    """Yield the matches of the exact pattern, which is tried only where one of the fast signs starts."""
    for start in sign_starts(signs, data):
        match = pattern.match(data, start)
        if match:
            yield match


def _password_columns(data: bytes) -> Iterator[Label]:
    """Yield the cells of the password columns, if the data is a CSV table with a header."""
    header = _HEADER.match(data)
    if header is None:
        return
    text = as_text(data)
    allow_long_cells()
    rows = csv.reader(text.splitlines(), delimiter=as_text(header[1]))
    columns = {number: name for number, name in enumerate(next(rows)) if is_plain_password(name)}
    if not columns:
        return
    for row in rows:
        for number, name in columns.items():
            if number < len(row) and row[number]:
                yield Label(name, row[number], Standing.SETTING)
