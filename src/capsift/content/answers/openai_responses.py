"""OpenAI's Responses API."""

from typing import Any

from capsift.content.error_envelopes import message_of
from capsift.content.json_content import as_object

from . import APIS, Api
from .answer import Answer, as_string

_PLACE_BY_EVENT_TYPE = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "refusal",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
}
"""A place is the name of one of the answer's texts. The event's `delta` is the next piece of that text."""
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


def recognises(event: dict[str, Any]) -> bool:
    has_typical_member = "response" in event or "output_index" in event or "delta" in event
    return has_typical_member and as_string(event.get("type")).startswith("response.")


def add(answer: Answer, event: dict[str, Any]) -> None:
    event_type = as_string(event.get("type"))
    response = as_object(event.get("response"))
    answer.model = answer.model or as_string(response.get("model"))
    if event_type in _PLACE_BY_EVENT_TYPE:
        answer.add_piece(_PLACE_BY_EVENT_TYPE[event_type], event, "delta")
    elif event_type.endswith(".delta") and "_call" in event_type:
        call = answer.tool_call(answer.choice(), _key_of_call(event, event.get("item_id")))
        answer.add_piece(f"{call.place}.arguments", event, "delta")
    elif event_type.endswith(".delta"):
        answer.add_piece(event_type, event, "delta")
    elif event_type.startswith("response.output_item."):
        _add_item_if_call(answer, event)
    elif event_type in _ENDINGS:
        _finish(answer, event_type, response)


def _finish(answer: Answer, event_type: str, response: dict[str, Any]) -> None:
    answer.is_finished = True
    answer.usage = as_object(response.get("usage"))
    reason = as_object(response.get("incomplete_details")).get("reason")
    answer.choice().stop_reason = as_string(reason or response.get("status"))
    if event_type == "response.failed":
        answer.error = answer.error or message_of(response.get("error")) or "the response failed"


def _key_of_call(event: dict[str, Any], item_id: Any) -> Any:
    """Return the call's position in the output or, from a server that leaves that out, its id."""
    return event.get("output_index", item_id)


def _add_item_if_call(answer: Answer, event: dict[str, Any]) -> None:
    item = as_object(event.get("item"))
    item_type = as_string(item.get("type"))
    if not item_type.endswith("_call"):
        return
    call = answer.tool_call(answer.choice(), _key_of_call(event, item.get("id") or item.get("call_id")))
    call.name = as_string(item.get("name")) or item_type
    call.id = as_string(item.get("call_id") or item.get("id"))
    call.whole_arguments = item.get("arguments") or item.get("input") or item.get("action")


APIS.add("openai-responses", Api(recognises, add))
