import pytest

from capsift.content.answers import openai_realtime
from capsift.content.answers.answer import Answer

PREFIX = "conversation.item.input_audio_transcription."


@pytest.mark.parametrize("deltas", [[], ["Hello ", "there"]])
def test_an_input_transcript_is_read_once_with_or_without_deltas(deltas):
    answer = Answer("openai-realtime")
    for delta in deltas:
        openai_realtime.add(answer, {"type": f"{PREFIX}delta", "delta": delta})
    openai_realtime.add(answer, {"type": f"{PREFIX}completed", "transcript": "Hello there"})
    assert answer.runs["input_transcript"].text == "Hello there"


def test_a_failed_transcription_has_its_error():
    answer = Answer("openai-realtime")
    openai_realtime.add(answer, {"type": f"{PREFIX}failed", "error": {"message": "No speech"}})
    assert (answer.error, answer.is_finished) == ("No speech", True)
