"""Names a script's action after the request that it is made for, such as `post_issues_new`."""

import re

from capsift.content import rpc_calls
from capsift.content.form_syntax import form_pairs
from capsift.model import Exchange
from capsift.provenance.request_chain import Link
from capsift.redaction.redactor import Redactor

from .identifiers import snake_case
from .plan import Step, variables_assigned
from .reserved_names import reserved_names
from .variables import Variables

# Segments of a path that say nothing about what a request does.
_NAMELESS_SEGMENTS = re.compile(r"api|rest|v\d*|index|php|json|html?")


def action_name(target: Link, steps: list[Step], variables: Variables) -> str:
    """Return a name that holds no secret, and that nothing else in the script has."""
    if target.is_login:
        return "login"
    name = snake_case(" ".join([target.exchange.method.lower(), *_words_for(target, variables.redactor)]))
    taken = reserved_names() | set(variables_assigned(steps)) | set(variables.recorded)
    has_more_than_method = "_" in name
    is_usable = has_more_than_method and name not in taken and variables.is_safe(name)
    return name if is_usable else "send_request"


def _words_for(target: Link, redactor: Redactor) -> list[str]:
    """Return the last two words of the request's route or, if that has none, the last word in its query."""
    varying = {sent.field.value for sent in target.inputs if sent.source.kind != "constant"}
    query_values = [value for _, value in form_pairs(target.exchange.target.query)]
    segments = [segment for segment in _route_segments(target.exchange, query_values) if segment not in varying]
    route_words = _telling_words(segments, redactor)
    if route_words:
        return route_words[-2:]
    query_words = [value for value in query_values if value not in varying and value.isalpha() and value.islower()]
    return query_words[-1:]


def _telling_words(segments: list[str], redactor: Redactor) -> list[str]:
    """Return the words of a route that say what a request does and are no secret: `edit` for `/api/edit.php`."""
    words = []
    for segment in segments:
        word, _, _ = segment.partition(".")
        is_telling = re.fullmatch(r"[A-Za-z_-]+", word) and not _NAMELESS_SEGMENTS.fullmatch(word)
        if is_telling and not redactor.would_hide(word):
            words.append(word)
    return words


def _route_segments(exchange: Exchange, query_values: list[str]) -> list[str]:
    """Return the segments of the path and of any route in the query, as in `?r=post/edit`, and an RPC call's name."""
    segments = exchange.target.path.split("/")
    for value in query_values:
        if "/" in value:
            segments += value.split("/")
    return segments + rpc_calls.operation(exchange).split()[-1:]
