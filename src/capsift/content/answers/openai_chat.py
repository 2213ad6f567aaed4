"""OpenAI's chat completions and its older completions, which many other servers copy.

A text of the answer is streamed in *pieces*. `Answer.add_piece(place, holder, key)` appends `holder[key]` to the text
that `place` names, such as `reasoning`, or `choices[1].reasoning` for the second choice.
"""

from typing import Any

from capsift.content.json_content import as_object, objects_in

from . import APIS, Api
from .answer import Answer, Choice, ToolCall, as_string
from .unknown_api import strings_in

# A delta is what one event adds to a choice. This gives the place of each well-known member of a delta.
_PLACES = {"content": "text", "refusal": "refusal", "reasoning": "reasoning", "reasoning_content": "reasoning"}
# The members of a delta that only describe its pieces, and are no part of any text.
_LABELS = ("role", "type", "id", "format", "channel")


def recognises(event: dict[str, Any]) -> bool:
    for choice in objects_in(event.get("choices")):
        if isinstance(choice.get("delta"), dict) or ("text" in choice and "finish_reason" in choice):
            return True
    return event.get("object") in ("chat.completion.chunk", "text_completion")


def add(answer: Answer, event: dict[str, Any]) -> None:
    answer.model = answer.model or as_string(event.get("model"))
    answer.usage = as_object(event.get("usage")) or answer.usage
    for sent in objects_in(event.get("choices")):
        choice = answer.choice(sent.get("index"))
        answer.add_piece(f"{choice.prefix}text", sent, "text")
        _add_delta(answer, choice, as_object(sent.get("delta")))
        if sent.get("finish_reason"):
            choice.stop_reason = as_string(sent["finish_reason"])
            answer.is_finished = True


def _add_delta(answer: Answer, choice: Choice, delta: dict[str, Any]) -> None:
    for key, value in delta.items():
        if value and key not in _LABELS:
            _add_member(answer, choice, delta, key)


def _add_member(answer: Answer, choice: Choice, delta: dict[str, Any], key: str) -> None:
    value = delta[key]
    if key == "tool_calls":
        for call in objects_in(value):
            _add_tool_call(answer, choice, call)
        return
    if key == "function_call":  # the older form, with one call
        _add_tool_call(answer, choice, {"index": 0, "function": value})
        return

    if isinstance(value, str):
        answer.add_piece(choice.prefix + _place_of_text(delta, key), delta, key)
    else:
        _add_nested(answer, choice, key, value)


def _place_of_text(delta: dict[str, Any], key: str) -> str:
    """Return the place of the text to which this member of a delta adds."""
    if key == "reasoning" and delta.get("reasoning_content"):
        return "delta.reasoning"  # some servers send both, and the two copies must not be interleaved
    return _PLACES.get(key, f"delta.{key}")


def _add_nested(answer: Answer, choice: Choice, name: str, value: Any) -> None:
    """Add the pieces in a vendor's own member, such as a transcript or a second copy of the reasoning."""
    for path, holder, key in strings_in(value, name):
        if key not in _LABELS:
            place = "text" if path == "content.text" else f"delta.{path}"
            answer.add_piece(choice.prefix + place, holder, key)


def _add_tool_call(answer: Answer, choice: Choice, sent: dict[str, Any]) -> None:
    function = as_object(sent.get("function") or sent.get("custom"))
    call = _call_of_piece(answer, choice, sent, has_name=bool(function.get("name")))
    call.id = call.id or as_string(sent.get("id"))
    call.name = call.name or as_string(function.get("name"))
    answer.add_piece(f"{call.place}.arguments", function, "input" if "input" in function else "arguments")
    if isinstance(function.get("arguments"), dict):
        call.whole_arguments = function["arguments"]


def _call_of_piece(answer: Answer, choice: Choice, sent: dict[str, Any], has_name: bool) -> ToolCall:
    """Return the tool call that this piece continues or starts."""
    key = _key_of_call(choice, sent)
    call = answer.tool_call(choice, key)
    # Ollama and some gateways give every call the index 0. A name with another id starts the next call.
    sent_id = as_string(sent.get("id"))
    has_other_id = call.id and sent_id and sent_id != call.id
    if has_other_id and has_name:
        return answer.next_tool_call(choice, key)
    return call


def _key_of_call(choice: Choice, sent: dict[str, Any]) -> object:
    """Return the piece's index. Some servers leave that out: then its id, or else the key of the latest call."""
    if "index" in sent:
        return sent["index"]
    if sent.get("id"):
        return sent["id"]
    return next(reversed(choice.tool_calls), 0)


APIS.add("openai-chat", Api(recognises, add))
