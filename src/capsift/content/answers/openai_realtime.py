"""OpenAI's Realtime API. Most of its events are those of the Responses API."""

from typing import Any

from capsift.content.error_envelopes import message_of
from capsift.content.json_content import as_object

from . import APIS, Api, openai_responses
from .answer import Answer, as_string

_INPUT_TRANSCRIPT = "conversation.item.input_audio_transcription."
# The names without `output_` are those of the API's beta.
_TEXT_DELTAS = (
    "response.text.delta",
    "response.output_text.delta",
    "response.audio_transcript.delta",
    "response.output_audio_transcript.delta",
)
_SOUND_DELTAS = ("response.audio.delta", "response.output_audio.delta")


def recognises(event: dict[str, Any]) -> bool:
    """Return whether the event has a type, a response object or a pair of ids that the Responses API does not use."""
    event_type = as_string(event.get("type"))
    if event_type.startswith(_INPUT_TRANSCRIPT) or event_type in ("response.done", "response.text.delta"):
        return True
    if as_object(event.get("response")).get("object") == "realtime.response":
        return True
    return event_type.startswith("response.") and "response_id" in event and "event_id" in event


def answer_id(event: dict[str, Any]) -> str:
    if as_string(event.get("type")).startswith(_INPUT_TRANSCRIPT):
        return as_string(event.get("item_id"))
    return as_string(event.get("response_id") or as_object(event.get("response")).get("id"))


def add(answer: Answer, event: dict[str, Any]) -> None:
    event_type = as_string(event.get("type"))
    if event_type in _TEXT_DELTAS:
        answer.add_piece("text", event, "delta")
    elif event_type == f"{_INPUT_TRANSCRIPT}delta":
        answer.add_piece("input_transcript", event, "delta")
    elif event_type == f"{_INPUT_TRANSCRIPT}completed":
        had_deltas = "input_transcript" in answer.runs
        if not had_deltas:  # some models send only the whole transcript
            answer.add_piece("input_transcript", event, "transcript")
        answer.is_finished = True
    elif event_type == f"{_INPUT_TRANSCRIPT}failed":
        answer.error = message_of(event.get("error")) or "the transcription failed"
        answer.is_finished = True
    elif event_type == "response.done":
        _add_ending(answer, as_object(event.get("response")))
    elif event_type not in _SOUND_DELTAS:
        openai_responses.add(answer, event)


def _add_ending(answer: Answer, response: dict[str, Any]) -> None:
    details = as_object(response.get("status_details"))
    answer.is_finished = True
    answer.usage = as_object(response.get("usage"))
    answer.choice().stop_reason = as_string(details.get("reason") or response.get("status"))
    if response.get("status") == "failed":
        answer.error = message_of(details.get("error")) or "the response failed"


# It is tried before the Responses API, which would recognise its events too.
APIS.add("openai-realtime", Api(recognises, add, answer_id), order=-1)
