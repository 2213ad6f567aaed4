"""Anthropic's Messages API."""

from typing import Any

from capsift.content.json_content import as_object

from . import APIS, Api
from .answer import Answer, as_string

# By an event's type, the key of the object that it must hold: `{"type": "message_start", "message": {...}}`.
_MEMBERS = {"message_start": "message", "content_block_start": "content_block", "content_block_delta": "delta"}


def recognises(event: dict[str, Any]) -> bool:
    member = _MEMBERS.get(as_string(event.get("type")))
    return member is not None and isinstance(event.get(member), dict)


def add(answer: Answer, event: dict[str, Any]) -> None:
    event_type = event.get("type")
    if event_type == "content_block_delta":
        _add_pieces(answer, event, as_object(event.get("delta")))
    elif event_type == "content_block_start":
        _start_block(answer, event)
    elif event_type == "message_start":
        message = as_object(event.get("message"))
        answer.model = as_string(message.get("model"))
        answer.usage = dict(as_object(message.get("usage")))
    elif event_type == "message_delta":
        _update_message(answer, event)
    elif event_type == "message_stop":
        answer.is_finished = True


def _start_block(answer: Answer, event: dict[str, Any]) -> None:
    block = as_object(event.get("content_block"))
    if as_string(block.get("type")).endswith("tool_use"):
        call = answer.tool_call(answer.choice(), event.get("index"))
        call.name = as_string(block.get("name"))
        call.id = as_string(block.get("id"))
        call.whole_arguments = block.get("input")
    _add_pieces(answer, event, block)


def _update_message(answer: Answer, event: dict[str, Any]) -> None:
    answer.choice().stop_reason = as_string(as_object(event.get("delta")).get("stop_reason"))
    for name, count in as_object(event.get("usage")).items():
        if count is not None:  # the counts are totals so far
            answer.usage[name] = count


def _add_pieces(answer: Answer, event: dict[str, Any], holder: dict[str, Any]) -> None:
    """Add the text, reasoning or tool arguments in `holder`, which is the event's delta or its new content block."""
    answer.add_piece("text", holder, "text")
    answer.add_piece("reasoning", holder, "thinking")
    if "partial_json" in holder:
        call = answer.tool_call(answer.choice(), event.get("index"))
        answer.add_piece(f"{call.place}.arguments", holder, "partial_json")


APIS.add("anthropic", Api(recognises, add))
