"""Guesses what the user typed, where no captured form says so, as in a call of a JSON API."""

import re
from typing import NamedTuple

from capsift.content.field import DOCUMENT_KINDS, Field
from capsift.model import Exchange

from .exchange_history import History
from .field_places import is_in_body
from .request_kinds import is_write

LONGEST_TYPED = 2000

_TECHNICAL_VALUE = re.compile(
    r"[\d\W_]*|true|false|null|undefined|on|off|yes|no"  # no letters, or a keyword
    r"|[a-z]{2}(?:[-_][A-Z]{2})?|UTC|[A-Z][a-z]+/[A-Z][A-Za-z_]+"  # a language or a time zone
    r"|(?:text|application|image)/\S+"  # a media type
    r"|\s*(?:query|mutation)\b.*[{(].*"  # GraphQL
    r"|\s*[{\[].*[}\]]\s*",  # JSON, but not a title such as "[Bug] It crashes"
    re.DOTALL,
)
_TECHNICAL_NAMES = ("method", "action", "operationName", "jsonrpc", "grant_type", "__typename")


class Sender(NamedTuple):
    """The write that first sent a value, and the field in which it did."""

    write: Exchange
    field: Field


def may_be_typed(field: Field, request: Exchange) -> bool:
    """Return whether the field is a text in a write's body that does not look like a program's constant."""
    is_in_data = field.kind in (*DOCUMENT_KINDS, "form", "multipart", "xml") and not field.is_number
    if not is_write(request) or not is_in_data or field.name in _TECHNICAL_NAMES:
        return False
    return len(field.value) <= LONGEST_TYPED and not _TECHNICAL_VALUE.fullmatch(field.value)


def is_typed(history: History, field: Field, request: Exchange) -> bool:
    """Return whether the field is a text that the user entered, and not one from the app's responses or scripts."""
    if not may_be_typed(field, request):
        return False
    value = field.value
    scripts = history.recent_scripts(request)
    # If an earlier write sent the text first, a response that has it is only an echo.
    was_sent_first = first_sender(history, value, request) is not None
    if not was_sent_first and _app_has(history, value, history.recent(request), scripts):
        return False
    if scripts:
        return True
    # No script was captured that could be searched, and a single ASCII word may well be a script's constant.
    return " " in value or not value.isascii()


def _app_has(history: History, value: str, responses: list[Exchange], scripts: list[Exchange]) -> bool:
    """Return whether a response has the value as a field, or a response or a script has it as a quoted string."""
    if any(history.holding(value, exchange.index, "response") for exchange in responses):
        return True
    literals = [f"{quote}{value}{quote}".encode() for quote in "\"'`"]
    for exchange in [*scripts, *responses]:
        body = history.whole(exchange.index).response.body.data
        if any(literal in body for literal in literals):
            return True
    return False


def first_sender(history: History, value: str, request: Exchange) -> Sender | None:
    """Return the earlier write that first had the value, with its field, unless a response had it before."""
    for exchange in history.recent(request):  # oldest first
        field = _field_sending(history, value, exchange) if is_write(exchange) else None
        if field:
            return Sender(history.whole(exchange.index), field)
        if history.holding(value, exchange.index, "response"):
            return None
    return None


def _field_sending(history: History, value: str, write: Exchange) -> Field | None:
    """Return the first field with this value in the write's body, or else in its URL."""
    fields = [node.field for node in history.holding(value, write.index, "request")]
    in_body = [field for field in fields if is_in_body(field)]
    in_url = [field for field in fields if field.steps[0].kind in ("path", "query")]
    return next(iter(in_body + in_url), None)
