"""Recognises the values that a client makes afresh: the time, and random ids and nonces."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from capsift.content.encoded_fields import likely_decoding
from capsift.content.field import Field
from capsift.content.http_dates import http_date
from capsift.model import Exchange
from capsift.redaction.value_shapes import UUID, is_opaque, reads_as_words

GENERATED_NAME = re.compile(
    r"(?i)idempot|request.?id|correlation|trace|nonce|transaction|message.?id|event.?id|^uuid$|^state$|verifier"
)
"""Matches the names of values that a client generates for each request."""

_TOKEN = re.compile(r"[A-Za-z0-9_~-]{8,128}")
# Matches at each change between a letter and a digit: twice in `ab1c`.
_LETTER_BESIDE_DIGIT = re.compile(r"(?=\d[A-Za-z]|[A-Za-z]\d)")
_MIN_CHANGES_BETWEEN_LETTERS_AND_DIGITS = 3
_DIGITS_OF_SECONDS = 10
_MOST_DIGITS_OF_A_TIME = 22
_CLOCK_SKEW_S = 120
_LONGEST_TIME = len("Thu, 31 Dec 2026 09:20:09 GMT")
# As for strftime, with %L for milliseconds.
_LAYOUTS = (
    "%Y-%m-%dT%H:%M:%S.%LZ",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%dT%H:%M:%S.%L+00:00",
    "%Y-%m-%dT%H:%M:%S+00:00",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S",
    "%Y%m%dT%H%M%SZ",
    "%Y%m%d%H%M%S",
    "%Y%m%d%H%M%S%L",
)


def clock_recipe(value: str, request: Exchange) -> str:
    """If the value is the time of its request, return how it is written: `epoch`, `http-date` or a layout.

    For any other value, return an empty string.
    """
    now = request.started
    if not now or not _DIGITS_OF_SECONDS <= len(value) <= _LONGEST_TIME:
        return ""
    is_number = value.isdecimal() and len(value) <= _MOST_DIGITS_OF_A_TIME
    # Any further digits are fractions of a second.
    if is_number and abs(int(value[:_DIGITS_OF_SECONDS]) - now) < _CLOCK_SKEW_S:
        return "epoch"
    if value.endswith(" GMT") and abs((http_date(value) or 0) - now) < _CLOCK_SKEW_S:
        return "http-date"
    return _layout_of(value, now)


def _layout_of(value: str, now: float) -> str:
    """Return the layout in which the value is a time near `now`, or an empty string."""
    starts_with_year = value[:4].isdecimal()
    if not starts_with_year:
        return ""
    for layout in _LAYOUTS:
        with suppress(ValueError):
            time = datetime.strptime(value, layout.replace("%L", "%f")).replace(tzinfo=UTC)
            if abs(time.timestamp() - now) < _CLOCK_SKEW_S:
                return layout
    return ""


def random_recipe(field: Field) -> str:
    """If the value looks as if a program drew it at random, return `uuid` or `random`. If not, return empty text."""
    if UUID.fullmatch(field.value):
        return "uuid"
    return "random" if _is_random_token(field) else ""


def _is_random_token(field: Field) -> bool:
    value = field.value
    if not _TOKEN.fullmatch(value) or value.isdecimal() or field.is_number:
        return False
    # A trace header, like an encoded text, has a structure that random letters would break.
    has_structure = "trace" in field.name or likely_decoding(value)
    if has_structure or not is_opaque(value):
        return False
    mixes_letters_and_digits = len(_LETTER_BESIDE_DIGIT.findall(value)) >= _MIN_CHANGES_BETWEEN_LETTERS_AND_DIGITS
    return bool(GENERATED_NAME.search(field.name)) or mixes_letters_and_digits or not reads_as_words(value)
