"""Presents the answer that a language model streamed."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from capsift.content.answers.answer import Answer
from capsift.content.decoders import as_text
from capsift.content.decoders.streamed_answer import StreamedAnswer
from capsift.redaction.redactor import Redactor
from capsift.redaction.reply_types import Document, OwnText, Record, non_empty
from capsift.redaction.streamed_secrets import MaskedSocket, add_remnants
from capsift.redaction.structured_data import redact_data

from .envelope import to_json
from .text_formatting import text_window

_FACTS = ("stop_reason", "usage", "error", "model")
_RAW_EVENTS = OwnText("json_path reads the raw events, as in $[0:20]")
_BREAKS_OFF = OwnText("the stream breaks off before the event that ends an answer")
_MIN_TEXT_ROOM = 200


class _ListedAnswer(NamedTuple):
    offset: int
    """Where the message with its first token is in the list of messages."""
    answer: Answer


def answer_view(stream: StreamedAnswer, redactor: Redactor, room: int, offset: int) -> Record:
    """Return the whole answer if it fits, or else its facts and a window of its texts with `next_offset`."""
    add_remnants(stream, redactor)  # if the stream breaks off within a secret, that part must be masked too
    about = non_empty(
        api=OwnText(stream.answer.api), incomplete=_problem(stream), events=stream.event_count, raw=_RAW_EVENTS
    )
    return _summary_view(stream.answer.summary(), about, redactor, room, offset)


def socket_answers(
    socket: MaskedSocket, numbers: Sequence[int], offset: int, redactor: Redactor, room: int, text_offset: int
) -> Record:
    """Return the answers to show beside a page of a WebSocket's messages: as many as fit, from that page on.

    `numbers` has the number of each listed message, over all pages, and this page starts with `numbers[offset]`. Only
    the first page, and a page that starts where an answer does, show answers. `text_offset` is where to start in the
    first answer's text.
    """
    answers = [listed for listed in _listed_answers(socket, numbers) if listed.offset >= offset]
    is_first_page = offset == 0
    starts_at_answer = any(listed.offset == offset for listed in answers)
    shows_answers = is_first_page or starts_at_answer
    if not answers or not shows_answers:
        return Record()
    return _fitting_answers(answers, redactor, room, text_offset)


def _fitting_answers(answers: list[_ListedAnswer], redactor: Redactor, room: int, text_offset: int) -> Record:
    """Return the first answers that fit, and at least one. `next_answer_offset` leads to any that are left."""
    first, *later = answers
    views = [_listed_answer_view(first, redactor, room, text_offset)]
    for listed in later:
        view = _listed_answer_view(listed, redactor, room, text_offset=0)
        if len(to_json([*views, view])) > room:
            return Record(answers=views, next_answer_offset=listed.offset)
        views.append(view)
    return Record(answers=views)


def _listed_answers(socket: MaskedSocket, numbers: Sequence[int]) -> list[_ListedAnswer]:
    """Return the answers whose first token is in one of these messages, in the messages' order."""
    offset_by_number = {number: offset for offset, number in enumerate(numbers)}
    answers = []
    for stream in socket.streams:
        for answer in stream.answers:
            first_message = stream.editor.message_of(answer.first_token_event or 0)
            if first_message in offset_by_number:
                answers.append(_ListedAnswer(offset_by_number[first_message], answer))
    return sorted(answers, key=lambda listed: listed.offset)


def _listed_answer_view(listed: _ListedAnswer, redactor: Redactor, room: int, text_offset: int) -> Record:
    answer = listed.answer
    about = non_empty(api=OwnText(answer.api), incomplete=None if answer.is_finished else _BREAKS_OFF)
    about["offset"] = listed.offset
    return _summary_view(answer.summary(), about, redactor, room, text_offset)


def _summary_view(summary: dict[str, Any], about: Record, redactor: Redactor, room: int, text_offset: int) -> Record:
    """Return the whole summary if it fits, or else its short facts and a window of its texts.

    `about` holds capsift's own remarks on the answer, such as its API. They become the last keys of the result.
    """
    if not text_offset and len(as_text(summary)) <= room:
        return Record(answer=_masked(summary, redactor), **about)

    facts = {name: summary[name] for name in _FACTS if name in summary}
    answer = _masked(facts, redactor)
    text_room = max(room - len(to_json(answer)), _MIN_TEXT_ROOM)
    window = text_window(_as_one_text(summary), text_offset, text_room, redactor)
    return Record(answer=Record(text=window.pop("text"), **answer), **window, **about)


def _masked(summary: dict[str, Any], redactor: Redactor) -> Record:
    return Record({name: redact_data(Document(value), redactor) for name, value in summary.items()})


def _problem(stream: StreamedAnswer) -> OwnText | None:
    if stream.answer.error:
        return OwnText("the stream has an error event")
    if stream.is_cut:
        return _BREAKS_OFF
    if stream.broken_events:
        return OwnText(f"{stream.broken_events} of the events could not be read")
    return None


def _as_one_text(summary: dict[str, Any]) -> str:
    """Return the answer's text, followed by each of its other long parts under its name."""
    sections = []
    for name, value in summary.items():
        if name == "text":
            sections.append(value)
        elif name not in _FACTS:
            sections.append(f"[{name}]\n{as_text(value)}")
    return "\n\n".join(sections)
