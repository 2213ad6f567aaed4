"""Finds the short session ids that pass for words, by a server giving one and the client sending it back.

The name `session` is also used for a talk or a school term, so that name alone makes a value secret only if the value
is opaque, that is, looks machine-made. Some random ids of eight or nine characters do not look so, and the fast scan
of bodies passes over ids that have only small letters.
"""

from collections.abc import Iterable, Iterator

from capsift.content.field import Field
from capsift.content.walk import walk
from capsift.model import Exchange
from capsift.redaction.json_paths import json_path_of
from capsift.redaction.lazy_regexes import regex
from capsift.redaction.secret import Secret
from capsift.redaction.short_random_ids import is_unlike_a_word

from .response_prefilter import ValueSearch, response_text
from .submissions import Submission

_NAME_ENDINGS = ("session", "Session", "SESSION")
_SHORT_ID = regex(r"[A-Za-z0-9]{8,16}")


def ids_in_head(exchange: Exchange) -> list[Secret]:
    """Return the possible session ids in the request's query and headers. It is quick enough for every request."""
    named = [(name, value) for name, value in exchange.request.headers if name.endswith(_NAME_ENDINGS)]
    if "ession=" in exchange.url or "ESSION=" in exchange.url:  # a quick test for any of `_NAME_ENDINGS`
        for pair in exchange.target.query.split("&"):
            name, _, value = pair.partition("=")
            named.append((name, value))
    return [Secret(value, name) for name, value in named if _may_be_id(name, value)]


def ids_in_body(submission: Submission) -> list[Secret]:
    """Return the possible session ids in a request's body."""
    return [Secret(field.value, field.name) for field in submission.body_fields if _may_be_id(field.name, field.value)]


def _may_be_id(name: str, value: str) -> bool:
    if not name.endswith(_NAME_ENDINGS) or not _SHORT_ID.fullmatch(value):
        return False
    return is_unlike_a_word(value)


def issued_ids(sent: set[Secret], exchanges: Iterable[Exchange]) -> list[Secret]:
    """Return those of the sent ids that a server issued. This reads the whole capture once.

    A response issues an id if its request did not already hold it. An id that any response offers in a list is left
    out, since it is a choice.
    """
    search = ValueSearch({secret.value for secret in sent})
    issued = set()
    offered = set()
    for exchange in exchanges:
        for field in _fields_with(exchange, search.possible_in(response_text(exchange))):
            if _is_in_list(field):
                offered.add(field.value)
            elif not _request_holds(exchange, field.value):
                issued.add(field.value)
    return [secret for secret in sent if secret.value in issued and secret.value not in offered]


def _fields_with(exchange: Exchange, values: set[str]) -> Iterator[Field]:
    """Yield the response's fields that have one of these values."""
    if not values:
        return
    for node in walk(exchange, "response"):
        if node.field.value in values:
            yield node.field


def _is_in_list(field: Field) -> bool:
    is_option = bool(field.steps) and field.steps[0].kind == "html" and str(field.steps[0].key).startswith("option")
    return is_option or any(isinstance(key, int) for key in json_path_of(field))


def _request_holds(exchange: Exchange, value: str) -> bool:
    if value in exchange.url or value.encode() in exchange.request.body.data:
        return True
    return any(value in header_value for _, header_value in exchange.request.headers)
