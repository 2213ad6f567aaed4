"""Guesses what the user typed, where no captured form says so, as in a call of a JSON API."""

import re

from capsift.content.field import Field
from capsift.model import Exchange

from .history import History, is_write
from .inputs import is_in_body

LONGEST_TYPED = 2000

_TECHNICAL_VALUE = re.compile(
    r"[\d\W_]*|true|false|null|undefined|on|off|yes|no"
    r"|[a-z]{2}(?:[-_][A-Z]{2})?|UTC|[A-Z][a-z]+/[A-Z][A-Za-z_]+"  # a language or a time zone
    r"|(?:text|application|image)/\S+|\s*(?:query|mutation)\b.*[{(].*|\s*[{\[].*",
    re.DOTALL,
)
_TECHNICAL_NAMES = ("method", "action", "operationName", "jsonrpc", "grant_type", "__typename")


def may_be_typed(field: Field, request: Exchange) -> bool:
    is_in_data = field.kind in ("json", "form", "multipart", "xml") and not field.is_number
    if not is_write(request) or not is_in_data or field.name in _TECHNICAL_NAMES:
        return False
    return len(field.value) <= LONGEST_TYPED and not _TECHNICAL_VALUE.fullmatch(field.value)


def is_typed(history: History, field: Field, request: Exchange) -> bool:
    """Return whether it is a text that the app cannot have given: none of its responses and scripts has it."""
    if not may_be_typed(field, request):
        return False
    value = field.value
    responses = history.recent(request)
    scripts = history.recent_scripts(request)
    if first_sender(history, value, request) is None:
        if any(history.holding(value, exchange.index, "response") for exchange in responses):
            return False
        code = [each.response.body.data for each in scripts + [history.whole(each.index) for each in responses]]
        literals = [f"{quote}{value}{quote}".encode() for quote in "\"'`"]
        if any(literal in text for text in code for literal in literals):
            return False
    # Without the app's scripts, a single word is as likely one of their constants.
    return bool(scripts) or " " in value or not value.isascii()


def first_sender(history: History, value: str, request: Exchange) -> tuple[Exchange, Field] | None:
    """Return the earlier write that first had the value, with its field, unless a response had it before."""
    for exchange in history.recent(request):
        if is_write(exchange):
            fields = [node.field for node in history.holding(value, exchange.index, "request")]
            in_body = [field for field in fields if is_in_body(field)]
            in_url = [field for field in fields if field.steps[0].kind in ("path", "query")]
            if in_body or in_url:
                return history.whole(exchange.index), (in_body + in_url)[0]
        if history.holding(value, exchange.index, "response"):
            return None
    return None
