"""One JSON object on each line."""

from collections.abc import Iterator
from typing import Any, Self

from capsift.content.field import Content, Field, Step
from capsift.content.json_content import json_fields, parse_json

from . import Decoder, decoder


@decoder(order=50)
class JsonLines(Decoder):
    kind = "json-lines"
    is_literal = True

    def __init__(self, content: Content, documents: list[Any]) -> None:
        super().__init__(content)
        self.documents = documents

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text or not content.text.startswith("{"):
            return None
        lines = content.text.split("\n")
        try:
            return cls(content, [parse_json(line) for line in lines if line.strip()])
        except ValueError:
            return None

    def read_fields(self) -> Iterator[Field]:
        for number, document in enumerate(self.documents):
            for field in json_fields(document):
                field.steps = (Step("line", number), *field.steps)
                yield field

    def render(self) -> list[Any]:
        return self.documents
