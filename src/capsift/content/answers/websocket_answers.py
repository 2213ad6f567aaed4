"""Finds the answers of a known API in a WebSocket, which may carry several at once.

A *document* is the parsed data of one event.
"""

from collections.abc import Iterator
from typing import Any

from capsift.content.json_content import as_object

from . import APIS, api_recognising
from .answer import Answer

# The members in which SignalR and most hand-made protocols wrap what they carry.
_WRAPPERS = ("item", "arguments", "data", "payload")


def known_answers(documents: list[Any]) -> list[Answer]:
    """Return the answers in the order of their first tokens. Only the first API that is recognised is read.

    An answer that never gets a token is left out.
    """
    latest_by_id: dict[str, Answer] = {}
    answers = []
    for number, api_name, event in _events_of_first_api(documents):
        api = APIS[api_name]
        answer_id = api.answer_id(event)
        answer = latest_by_id.get(answer_id)
        if answer is None or answer.is_finished:
            answer = latest_by_id[answer_id] = Answer(api_name)
        answer.event_number = number
        api.add(answer, event)
        got_first_token = answer.first_token_event == number
        if got_first_token:
            answers.append(answer)
    return answers


def _events_of_first_api(documents: list[Any]) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """From the first document that an API recognises, yield each document's number, that API's name, and the event."""
    api_name = ""
    for number, document in enumerate(documents):
        recognised_name, event = _api_name_and_event(document)
        api_name = api_name or recognised_name
        if api_name:
            yield number, api_name, event


def _api_name_and_event(document: Any) -> tuple[str, dict[str, Any]]:
    """Find a known API's event in the document or in a wrapper. Without one, return no name and the document."""
    for event in _possible_events(document):
        if name := api_recognising(event):
            return name, event
    return "", as_object(document)


def _possible_events(document: Any) -> Iterator[dict[str, Any]]:
    """Yield the document and what its wrappers hold. Of a list, which holds a call's arguments, the last one counts."""
    candidates = [document]
    if isinstance(document, dict):
        candidates += [document[key] for key in _WRAPPERS if key in document]
    for candidate in candidates:
        is_argument_list = isinstance(candidate, list) and candidate
        event = candidate[-1] if is_argument_list else candidate
        if isinstance(event, dict):
            yield event
