"""Who had a value first, when a client sent it while a streamed response that holds it was still arriving.

A capture has no times for the events of a stream, so the order must be inferred from how the value is used.
"""

import re

from capsift.content.field import Field
from capsift.model import Exchange
from capsift.redaction.secret_names import words_of

from .field_places import is_in_body
from .generated_values import GENERATED_NAME
from .message_order import ROUNDING_S
from .occurrences import Maker

# The first step in the path of a field that lies in a server-sent event, a JSON line, a gRPC message, or an answer
# that was joined from streamed pieces.
_EVENT_STEPS = ("sse", "line", "frame", "answer")
# Names of what only a server hands out, such as `connectionId` or `next_cursor`.
_SERVER_MADE_NAME = re.compile(
    r"(?i)session|connection|socket|token|ticket|challenge|cursor|csrf|last-event-id|\bsid\b"
)
# In the path or the field of a request that answers an event.
_ANSWER_WORDS = frozenset("ack acknowledge confirm accept answer result complete read seen parent".split())


def is_still_arriving(stream: Exchange, place: Field, time: float) -> bool:
    """Return whether this place of the response is in an event, and the response had not ended at that time."""
    if stream.started is None or not _is_in_event(stream, place):
        return False
    if stream.in_flight:
        return True
    ended = stream.started + (stream.duration_ms or 0) / 1000
    return time < ended - ROUNDING_S


def _is_in_event(stream: Exchange, place: Field) -> bool:
    if place.steps:
        return place.steps[0].kind in _EVENT_STEPS
    return stream.response.mime == "text/event-stream"


def likely_maker(in_event: Field, sent_as: Field, request: Exchange) -> Maker:
    """Return who most likely made the value. Names decide first, and then where the value was sent or streamed.

    `in_event` is the value's first place in the stream; `sent_as` is its place in the first request with it.
    """
    if _SERVER_MADE_NAME.search(in_event.name) or _SERVER_MADE_NAME.search(sent_as.name):
        return "server"
    if GENERATED_NAME.search(sent_as.name):
        return "client"
    _, _, last_segment = request.target.path.rpartition("/")
    answers_an_event = _ANSWER_WORDS.intersection(words_of(f"{last_segment} {sent_as.name}"))
    if answers_an_event:
        return "server"
    if is_in_body(sent_as):
        return "client"  # it submitted the value, and the stream reports that
    # Unless the place is in a joined answer, the key of its first step is the number of its event.
    is_in_first_event = bool(in_event.steps) and in_event.steps[0].key == 0
    is_fetched = request.method == "GET" and sent_as.kind == "path"
    if is_in_first_event or is_fetched:
        return "server"  # the stream opened with the value, or announced something that the client then fetched
    return "unknown"
