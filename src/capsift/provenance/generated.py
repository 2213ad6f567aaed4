"""Recognises the values that a client generates for each request, such as nonces and timestamps."""

import re
from typing import Literal

from capsift.content.field import Field
from capsift.model import Exchange
from capsift.redaction.patterns import UUID

from .coincidence import is_distinctive

Recipe = Literal["uuid", "random", "seconds", "milliseconds"]

GENERATED_NAME = re.compile(
    r"(?i)idempot|request.?id|correlation|trace|nonce|transaction|message.?id|event.?id|^uuid$|^state$|verifier"
)
"""Matches the names of values that a client generates for each request."""

_URL_SAFE = re.compile(r"[\w.~-]+")
_DIGITS_OF_SECONDS = 10
_DIGITS_OF_MILLISECONDS = 13
_CLOCK_SKEW_S = 120


def recipe_for(field: Field, exchange: Exchange) -> Recipe | None:
    """Return how a program generates a value of this kind, or None if the client did not generate this one."""
    value = field.value
    if value.isdecimal():
        return _clock_unit(value, exchange.started)
    if not GENERATED_NAME.search(field.name):
        return None
    if UUID.fullmatch(value):
        return "uuid"
    # A trace header has a structure that random letters would break.
    if is_distinctive(value) and _URL_SAFE.fullmatch(value) and "trace" not in field.name:
        return "random"
    return None


def _clock_unit(digits: str, request_time: float | None) -> Recipe | None:
    """Return the unit in which the number is the time of its request, if it is."""
    if not request_time:
        return None
    if len(digits) == _DIGITS_OF_SECONDS and abs(int(digits) - request_time) < _CLOCK_SKEW_S:
        return "seconds"
    if len(digits) == _DIGITS_OF_MILLISECONDS and abs(int(digits) / 1000 - request_time) < _CLOCK_SKEW_S:
        return "milliseconds"
    return None
