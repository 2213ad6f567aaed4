"""Google's Live API, BidiGenerateContent."""

from typing import Any

from capsift.content.json_content import as_object, objects_in

from . import APIS, Api
from .answer import Answer, as_string

_MEMBERS = ("modelTurn", "outputTranscription", "inputTranscription", "turnComplete")


def recognises(event: dict[str, Any]) -> bool:
    content = as_object(event.get("serverContent"))
    return any(member in content for member in _MEMBERS) or "functionCalls" in as_object(event.get("toolCall"))


def add(answer: Answer, event: dict[str, Any]) -> None:
    content = as_object(event.get("serverContent"))
    answer.usage = as_object(event.get("usageMetadata")) or answer.usage
    for part in objects_in(as_object(content.get("modelTurn")).get("parts")):
        answer.add_piece("reasoning" if part.get("thought") else "text", part, "text")
    answer.add_piece("transcript", as_object(content.get("outputTranscription")), "text")
    answer.add_piece("input_transcript", as_object(content.get("inputTranscription")), "text")

    choice = answer.choice()
    for sent in objects_in(as_object(event.get("toolCall")).get("functionCalls")):
        unused_key = len(choice.tool_calls)  # each call comes whole, so none continues an earlier one
        call = answer.tool_call(choice, unused_key)
        call.name = as_string(sent.get("name"))
        call.id = as_string(sent.get("id"))
        call.whole_arguments = as_object(sent.get("args"))
    if content.get("interrupted"):
        choice.stop_reason = "interrupted"
    if content.get("turnComplete"):
        choice.stop_reason = choice.stop_reason or "turnComplete"
        answer.is_finished = True


APIS.add("gemini-live", Api(recognises, add))
