"""Google's streamGenerateContent, as server-sent events or as a JSON list."""

from typing import Any

from capsift.content.json_content import as_object, objects_in

from . import APIS, Api
from .answer import Answer, Choice, ToolCall, as_string

_NON_TEXT_VALUES = ("numberValue", "boolValue")


def recognises(event: dict[str, Any]) -> bool:
    event = _unwrapped(event)
    for candidate in objects_in(event.get("candidates")):
        if "parts" in as_object(candidate.get("content")) or "finishReason" in candidate:
            return True
    return "blockReason" in as_object(event.get("promptFeedback"))


def _unwrapped(event: dict[str, Any]) -> dict[str, Any]:
    """Return the event without the object that Google's Code Assist puts around it."""
    return as_object(event.get("response")) or event


def add(answer: Answer, event: dict[str, Any]) -> None:
    event = _unwrapped(event)
    answer.model = answer.model or as_string(event.get("modelVersion"))
    answer.usage = as_object(event.get("usageMetadata")) or answer.usage
    block_reason = as_object(event.get("promptFeedback")).get("blockReason")
    if block_reason:
        answer.choice().stop_reason = f"the prompt was blocked: {as_string(block_reason)}"
        answer.is_finished = True
    for candidate in objects_in(event.get("candidates")):
        _add_candidate(answer, candidate)


def _add_candidate(answer: Answer, candidate: dict[str, Any]) -> None:
    choice = answer.choice(candidate.get("index"))
    content = as_object(candidate.get("content"))
    for part in objects_in(content.get("parts")):
        place = "reasoning" if part.get("thought") else "text"
        answer.add_piece(choice.prefix + place, part, key="text")
        if "functionCall" in part:
            _add_call(answer, choice, as_object(part["functionCall"]))
    if candidate.get("finishReason"):
        choice.stop_reason = as_string(candidate["finishReason"])
        answer.is_finished = True


def _add_call(answer: Answer, choice: Choice, function_call: dict[str, Any]) -> None:
    """Add a `functionCall`. One without a name continues the previous call, and brings more of its arguments."""
    call_count = len(choice.tool_calls)
    if call_count and not function_call.get("name"):
        call = answer.tool_call(choice, call_count - 1)
    else:
        call = answer.tool_call(choice, call_count)
        call.name = as_string(function_call.get("name"))
        call.id = as_string(function_call.get("id"))
        call.whole_arguments = dict(as_object(function_call.get("args")))
    for argument in objects_in(function_call.get("partialArgs")):
        _add_partial_argument(answer, call, argument)


def _add_partial_argument(answer: Answer, call: ToolCall, argument: dict[str, Any]) -> None:
    """Add one such as `{"jsonPath": "$.city", "stringValue": "Par"}`. Only a string comes in pieces."""
    path = as_string(argument.get("jsonPath")).removeprefix("$.")
    call.argument_paths.setdefault(path)  # the dict serves as an ordered set
    answer.add_piece(f"{call.place}.{path}", argument, key="stringValue")
    for key in _NON_TEXT_VALUES:
        if key in argument:
            call.whole_arguments[path] = argument[key]


APIS.add("gemini", Api(recognises, add))
