"""A stream whose events carry a text in pieces, such as the answer of a language model.

A *piece* is the few characters that one event adds, and a *run* is the pieces of one text. An *echo* is a member that
repeats its event's piece, as log probabilities do. A run's *place* says which text it is, such as `reasoning` or
`tool_calls[0].arguments`. A *broken* event has data that starts as a JSON object but does not parse.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from capsift.content import answers
from capsift.content.answers.answer import Answer
from capsift.content.answers.pieces import NewPieces, Run, merged
from capsift.content.answers.token_echoes import ECHO_SIGN, echoes_in
from capsift.content.decoder_input import Content
from capsift.content.error_envelopes import event_error
from capsift.content.field import Field, Step
from capsift.content.json_content import json_fields
from capsift.content.json_numbers import write_json
from capsift.content.stream_events import (
    SNIFFED_BYTES,
    SPLITTERS,
    Event,
    event_framing_of,
    may_be_event_stream,
    written_data,
)
from capsift.content.text import to_bytes
from capsift.content.value_rewriter import Rewriter, rewritten_value

from . import Decoder, decoder

# A key of one of the known APIs, or a string or an event that starts or ends with a space. No other stream is parsed.
_SIGN_OF_PIECES = re.compile(
    rb'"(?:choices|candidates|promptFeedback|delta|done|message_start|response\.\w+)"|: ?" \S| "[,}]|data:  \S| \r?\n'
)


def answer_framing_of(content: Content) -> str:
    """Return how the content is divided into events if it may be a streamed answer, or else an empty string."""
    framing = event_framing_of(content)
    if framing and _SIGN_OF_PIECES.search(content.data, 0, SNIFFED_BYTES) and content.is_text:
        return framing
    return ""


@decoder(order=25)
class StreamedAnswer(Decoder):
    """Gives each streamed text whole, so that a secret in it is recognised. Only `events_with` gives the pieces."""

    kind = "streamed-answer"

    def __init__(self, content: Content, framing: str, events: list[Event], answer: Answer) -> None:
        super().__init__(content)
        self.framing = framing
        self.answer = answer
        self._events = events
        self.broken_events = sum(event.is_broken for event in events)
        self._blank_pieces()
        self._echoes = self._take_echoes()

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        may_be_json = first_byte in b"{[ \r\n\xef"  # the last starts a byte-order mark
        return may_be_json or may_be_event_stream(first_byte, mime)

    @classmethod
    def read(cls, content: Content) -> "StreamedAnswer | None":
        framing = answer_framing_of(content)
        if not framing:
            return None
        return _recently_parsed(content.data, content.content_type, content.charset, framing)

    def _blank_pieces(self) -> None:
        """Blank the pieces in the parsed events. The runs keep the pieces' texts.

        The data of a broken event is replaced by its length, since that data may hold a piece too.
        """
        for run in self.answer.runs.values():
            for piece in run.pieces:
                piece.write("")
        for event in self._events:
            if event.is_broken:
                event.members["data"] = {"unreadable_chars": len(event.raw_data)}

    def _take_echoes(self) -> list[tuple[dict[str, Any], str, Any]]:
        """Blank the echoes in the parsed events. Return the object, key and value of each, for `_put_back`."""
        if not ECHO_SIGN.search(self.content.data):
            return []
        echoes = [echo for event in self._events for echo in echoes_in(event.data)]
        for holder, key, _ in echoes:
            holder[key] = None
        return echoes

    @property
    def event_count(self) -> int:
        return len(self._events)

    @property
    def is_cut(self) -> bool:
        """Whether the stream breaks off before the answer's end."""
        if not self.answer.api:  # The API is unknown, and so is the event that would end its answer.
            return bool(self.broken_events)
        return not self.answer.is_finished and not self.answer.error

    @property
    def is_whole(self) -> bool:
        # A cut may fall within a secret.
        return not self.is_cut and not self.broken_events

    @property
    def bytes_to_first_token(self) -> int | None:
        """How much of the body had to arrive for the first piece or tool call. None if there is neither."""
        if self.answer.first_token_event is None:
            return None
        event = self._events[self.answer.first_token_event]
        return len(to_bytes(self.content.text[: event.end]))

    def read_fields(self) -> Iterator[Field]:
        for place, run in self.answer.runs.items():
            name = _last_key(place) if "tool_calls[" in place else ""
            yield Field((Step("answer", place),), name, run.text)
        yield from self._event_fields()

    def _event_fields(self) -> Iterator[Field]:
        """Yield the events' values other than the pieces. Most events repeat them, so each is given only once."""
        step_kind = "sse" if self.framing == "sse" else "line"
        seen = set()
        for number, event in self._events_unlike_previous():
            for field in _fields_of_event(event):
                if field.value and (field.steps, field.value) not in seen:
                    seen.add((field.steps, field.value))
                    field.steps = (Step(step_kind, number), *field.steps)
                    yield field

    def _events_unlike_previous(self) -> Iterator[tuple[int, Event]]:
        """Yield each event with its number, unless it equals the one before it."""
        for number, event in enumerate(self._events):
            if number == 0 or event.members != self._events[number - 1].members:
                yield number, event

    def render(self) -> dict[str, Any]:
        if self.answer.api:
            return self.answer.summary()
        texts = {place: run.text for place, run in self.answer.runs.items()}
        return {"texts": texts, "events": self._distinct_events()}

    def searchable_text(self) -> bytes:
        texts = [run.text for run in self.answer.runs.values()]
        return to_bytes("\n".join([*texts, write_json(self._distinct_events())]))

    def _distinct_events(self) -> list[Any]:
        """Return the events without their pieces. Of consecutive equal events, only the first is kept."""
        distinct: list[Any] = []
        for event in self._events:
            if not distinct or distinct[-1] != self._shown(event):
                distinct.append(self._shown(event))
        return distinct

    def _shown(self, event: Event) -> Any:
        return event.members if self.framing == "sse" else event.data

    def documents(self) -> list[Any]:
        return [event.data for event in self._events]

    def error(self) -> str:
        if self.answer.api:
            return self.answer.error
        return event_error(self._events[-1].members.get("event", ""), self._events[-1].data)

    def events_with(self, new_pieces: NewPieces) -> list[Any]:
        """Return the events with new pieces in them. If any piece has changed, the echoes are left out."""
        return [self._shown(event) for event in self._copy_with(new_pieces)._events]

    def _copy_with(self, new_pieces: NewPieces) -> "StreamedAnswer":
        """Return a copy whose events hold new pieces. This object is cached and shared, so its events stay blank."""
        copy = _parse(self.content, self.framing)
        assert copy is not None
        copy._put_back(new_pieces)
        return copy

    def _put_back(self, new_pieces: NewPieces) -> None:
        """Fill the parsed events with new pieces. The echoes return only if no piece has changed."""
        is_changed = False
        for place, run in self.answer.runs.items():
            for piece, text in zip(run.pieces, new_pieces(place, run), strict=True):
                piece.write(text)
                is_changed = is_changed or text != piece.text
        if not is_changed:
            for holder, key, value in self._echoes:
                holder[key] = value

    def rewritten(self, rewriter: Rewriter) -> bytes:
        new_data = self._rewritten_event_data(rewriter)
        text = self.content.text
        written = []
        position = 0
        for event, data in zip(SPLITTERS[self.framing](text), new_data, strict=True):
            between_events = text[position : event.start]
            written.append(rewriter.text(between_events, ""))
            if data == event.data:
                written.append(text[event.start : event.end])
            else:
                written.append(written_data(data))
            position = event.end
        written.append(rewriter.text(text[position:], ""))
        return to_bytes("".join(written))

    def _rewritten_event_data(self, rewriter: Rewriter) -> list[Any]:
        """Return each event's new data.

        Each text is rewritten whole and cut into pieces again. The rest of each event is rewritten without its pieces,
        so that no replacement is replaced a second time. The two results are then merged.
        """

        def rewritten_pieces(place: str, run: Run) -> list[str]:
            return run.divided(rewriter.text(run.text, _last_key(place)))

        blanked = self.documents()  # the pieces were blanked when the stream was parsed
        cleaned = [rewritten_value(data, rewriter) for data in blanked]
        filled = self._copy_with(rewritten_pieces).documents()
        new_data: list[Any] = merged(blanked, cleaned, filled)
        return new_data


def _fields_of_event(event: Event) -> list[Field]:
    fields = list(json_fields(event.data))
    if "id" in event.members:
        fields.append(Field((Step("attribute", "id"),), "id", event.members["id"]))
    return fields


def _last_key(place: str) -> str:
    """Return `city` for `tool_calls[0].city`."""
    return place.rpartition(".")[2]


def _parse(content: Content, framing: str) -> StreamedAnswer | None:
    events = list(SPLITTERS[framing](content.text))
    answer = answers.assemble(events)
    return StreamedAnswer(content, framing, events, answer) if answer else None


# One call decodes a body several times, and an answer has thousands of events.
@lru_cache(maxsize=2)
def _recently_parsed(data: bytes, content_type: str, charset: str, framing: str) -> StreamedAnswer | None:
    return _parse(Content(data, content_type, charset), framing)
