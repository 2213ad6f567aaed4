"""Server-sent events."""

import re
from collections.abc import Iterator
from typing import Self

from capsift.content.field import Content, Field, Step, located

from . import Decoder, decoder

_LINE_END = re.compile(r"\r\n?")


@decoder(order=30)
class EventStream(Decoder):
    kind = "sse"
    is_literal = True

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if content.mime == "text/event-stream" and content.is_text:
            return cls(content)
        return None

    def read_fields(self) -> Iterator[Field]:
        for number, event in enumerate(self.render()):
            yield located("sse", number, event.get("data", ""))
            if "id" in event:
                yield Field((Step("sse", number), Step("attribute", "id")), "id", event["id"])

    def render(self) -> list[dict[str, str]]:
        blocks = _LINE_END.sub("\n", self.content.text).split("\n\n")
        events = map(_parse_event, blocks)
        return [event for event in events if event]


def _parse_event(block: str) -> dict[str, str]:
    lines_by_name: dict[str, list[str]] = {}
    for line in block.split("\n"):
        name, _, value = line.partition(":")
        if name:  # a line without a name is a comment
            lines_by_name.setdefault(name, []).append(value.removeprefix(" "))
    return {name: "\n".join(lines) for name, lines in lines_by_name.items()}
