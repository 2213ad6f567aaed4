"""Assembles the answer that a language model streams in many small events.

A *piece* is the few characters that one event adds, and a *run* is the pieces that make one text. Each API has a module
in this package, which recognises its events by their shape.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from capsift.content.error_envelopes import event_error
from capsift.content.stream_events import Event
from capsift.registry import Registry

from .answer import Answer
from .unknown_api import add_guessed_runs

_EVENTS_TO_RECOGNISE = 8


class Api(NamedTuple):
    recognises: Callable[[dict[str, Any]], bool]
    """Tells whether an event's data has this API's shape."""
    add: Callable[[Answer, dict[str, Any]], None]
    """Adds an event's data to the answer."""
    answer_id: Callable[[dict[str, Any]], str] = lambda event: ""
    """Tells which answer an event belongs to, for an API that sends several at once over a WebSocket."""


APIS: Registry[Api] = Registry("streaming API", __name__)


def assemble(events: list[Event]) -> Answer | None:
    """Return the answer in the events, or None if they neither are of a known API nor carry a text in pieces."""
    answer = Answer(_api_of(events))
    if not answer.api:
        add_guessed_runs(answer, events)
        return answer if answer.runs else None
    api = APIS[answer.api]
    for number, event in enumerate(events):
        answer.event_number = number
        _add_event(answer, api, event)
    return answer


def api_recognising(data: dict[str, Any]) -> str:
    """Return the name of the API whose shape an event's data has, or an empty string."""
    for name, api in APIS.components().items():
        if api.recognises(data):
            return name
    return ""


def _add_event(answer: Answer, api: Api, event: Event) -> None:
    data = event.data
    if isinstance(data, dict):
        api.add(answer, data)
    elif data == "[DONE]":
        answer.is_finished = True
    if not answer.error and _may_be_error(event):
        answer.error = event_error(event.members.get("event", ""), data, is_answer=True)


def _may_be_error(event: Event) -> bool:
    """Rule out most events more cheaply than `event_error` would."""
    if not isinstance(event.data, dict) or "event" in event.members:
        return True
    return "error" in event.data or event.data.get("type") == "error"


def _api_of(events: list[Event]) -> str:
    """Return the name of the API that recognises one of the first events, or an empty string."""
    for event in events[:_EVENTS_TO_RECOGNISE]:
        if isinstance(event.data, dict) and (name := api_recognising(event.data)):
            return name
    return ""
