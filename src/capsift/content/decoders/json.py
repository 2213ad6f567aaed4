"""JSON."""

import re
from collections.abc import Iterator
from typing import Any, Self

from capsift.content.field import Content, Decoded, Field, Step
from capsift.content.json_content import json_fields, parse_json

_GUARD = re.compile(r"\s*(?:\)\]\}'?,?|while\s*\(1\);|for\s*\(;;\);)?\s*")


_JSONP = re.compile(r"\s*(?:/\*\*/)?\s*[\w$.]{1,80}\(\s*(?=[\[{])")


class Json(Decoded):
    kind = "json"

    def __init__(self, content: Content, value: Any) -> None:
        super().__init__(content)
        self.value = value

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        text = content.text
        if call := _JSONP.match(text):
            text = text[call.end() :].rstrip().removesuffix(";").removesuffix(")")
        elif guard := _GUARD.match(text):
            text = text[guard.end() :]
        if not text.startswith(("{", "[")) and "json" not in content.mime:
            return None
        try:
            return cls(content, parse_json(text))
        except ValueError:
            return None

    def fields(self) -> Iterator[Field]:
        return json_fields(self.value)

    def shown(self) -> Any:
        return self.value


class JsonLines(Json):
    kind = "json-lines"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text or not content.text.startswith("{"):
            return None
        try:
            return cls(content, [parse_json(line) for line in content.text.split("\n") if line.strip()])
        except ValueError:
            return None

    def fields(self) -> Iterator[Field]:
        for number, line in enumerate(self.value):
            for field in json_fields(line):
                field.steps = (Step("line", number), *field.steps)
                yield field
