"""One JSON object on each line."""

from collections.abc import Iterator
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.error_envelopes import event_error
from capsift.content.field import Field, Step, located
from capsift.content.json_content import json_fields
from capsift.content.stream_events import Event, json_lines

from . import Decoder, decoder


@decoder(order=50)
class JsonLines(Decoder):
    kind = "json-lines"
    is_literal = True
    holds_json = True

    def __init__(self, content: Content, lines: list[Event]) -> None:
        super().__init__(content)
        self._lines = lines

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text or not content.text.lstrip().startswith("{"):
            return None
        lines: list[Event] = []
        for line in json_lines(content.text):
            is_parsed = not isinstance(line.data, str)  # a line that is no JSON object or list is left as text
            is_acceptable = is_parsed or (lines and _is_cut_off(line, content.text))
            if not is_acceptable:
                return None  # only the last line may be broken, and only after a whole one
            lines.append(line)
        return cls(content, lines)

    def read_fields(self) -> Iterator[Field]:
        for number, line in enumerate(self._lines):
            if line.is_broken:
                yield located("line", number, line.raw_data)
                continue
            for field in json_fields(line.data):
                field.steps = (Step("line", number), *field.steps)
                yield field

    def render(self) -> list[Any]:
        return self.documents()

    def documents(self) -> list[Any]:
        return [line.data for line in self._lines]

    def error(self) -> str:
        return event_error("", self._lines[-1].data)


def _is_cut_off(line: Event, text: str) -> bool:
    """Return whether the text ends within this line's object."""
    return line.is_broken and not text[line.end :].strip()
