"""Ollama's /api/chat and /api/generate, which stream JSON lines."""

from typing import Any

from capsift.content.json_content import as_object, objects_in

from . import APIS, Api
from .answer import Answer, as_string


def recognises(event: dict[str, Any]) -> bool:
    has_text = isinstance(event.get("response"), str) or "content" in as_object(event.get("message"))
    return has_text and "model" in event and isinstance(event.get("done"), bool)


def add(answer: Answer, event: dict[str, Any]) -> None:
    answer.model = answer.model or as_string(event.get("model"))
    choice = answer.choice()
    message = as_object(event.get("message"))
    # /api/chat has its text and its thinking inside `message`, and /api/generate has them in the event itself.
    answer.add_piece("text", message, "content")
    answer.add_piece("text", event, "response")
    answer.add_piece("reasoning", message or event, "thinking")
    for sent in objects_in(message.get("tool_calls")):
        function = as_object(sent.get("function"))
        unused_key = len(choice.tool_calls)  # each call arrives whole, so it never continues an earlier one
        call = answer.tool_call(choice, unused_key)
        call.name = as_string(function.get("name"))
        call.whole_arguments = function.get("arguments")
    if event.get("done"):
        answer.is_finished = True
        choice.stop_reason = as_string(event.get("done_reason"))
        answer.usage = {name: count for name, count in event.items() if name.endswith("_count")}


APIS.add("ollama", Api(recognises, add))
