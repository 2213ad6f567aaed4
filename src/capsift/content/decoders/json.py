"""JSON, with the guards and wrappers that servers put around it."""

import re
from collections.abc import Iterator
from typing import Any, Self

import msgspec

from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.json_content import json_fields, parse_json, without_needless_escapes
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes

from . import Decoder, decoder

# What stops a page from running the body as a script: `)]}',`, `while(1);` or `for(;;);`. It may also be absent.
_GUARD = re.compile(r"\s*(?:\)\]\}'?,?|while\s*\(1\);|for\s*\(;;\);)?\s*")
# A callback's name and its opening parenthesis, before an object or a list.
_JSONP = re.compile(r"\s*(?:/\*\*/)?\s*[\w$.]{1,80}\(\s*(?=[\[{])")
# Parsed JSON takes about six times the memory of its text.
_LARGE_BYTES = 1 << 20


@decoder(order=40)
class Json(Decoder):
    kind = "json"
    is_literal = True
    holds_json = True

    def __init__(self, content: Content, value: Any) -> None:
        super().__init__(content)
        self.value = value

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        text = _unwrapped(content.text)
        if not text.startswith(("{", "[")) and "json" not in content.mime:
            return None
        try:
            return cls(content, parse_json(text))
        except ValueError:
            return None

    @classmethod
    def unparsed_text(cls, content: Content) -> bytes | None:
        """Return large JSON in UTF-8 without white space and needless escapes. None for any other content."""
        data = content.data
        if len(data) < _LARGE_BYTES or not data.startswith((b"{", b"[")):
            return None
        if content.charset != "utf-8" and not data.isascii():
            return None
        try:
            minified = msgspec.json.format(data, indent=-1)
            return without_needless_escapes(minified)
        except (ValueError, RecursionError):
            return None

    def read_fields(self) -> Iterator[Field]:
        return json_fields(self.value)

    def render(self) -> Any:
        return self.value

    def documents(self) -> list[Any]:
        return [self.value]

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        return to_bytes(write_json(next(documents)))

    def replies(self) -> list[Any]:
        return [self.value]


def _unwrapped(text: str) -> str:
    """Return the text without a JSONP call around it, or a guard before it."""
    callback = _JSONP.match(text)
    if callback:
        return text[callback.end() :].rstrip().removesuffix(";").removesuffix(")")
    guard = _GUARD.match(text)
    if guard:
        return text[guard.end() :]
    return text
