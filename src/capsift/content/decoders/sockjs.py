"""SockJS frames: messages as the strings of a JSON list. Spring's STOMP usually travels in them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field, Step
from capsift.content.json_content import parse_json
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.content.value_rewriter import Rewriter

from . import Decoder, decode, decoder

# A server's messages follow an `a`, perhaps after the frames for heart-beats and for the opening. A client sends a bare
# list, which can be told from other JSON only if it holds STOMP.
_START = re.compile(rb'(?:(?:h++|o)\n)*+a\["|\["[A-Z]{3,11}(?:\\r)?\\n')
# A heart-beat or an empty line, the opening, or the closing.
_FRAME_WITHOUT_MESSAGES = re.compile(r"h*|o|c\[.*\]")


class Frame(NamedTuple):
    """One line of the content."""

    prefix: str
    """The text before the list of messages. For a frame without messages, it is the whole line."""
    messages: list[Content]


@decoder(order=37)
class SockJs(Decoder):
    kind = "sockjs"

    def __init__(self, content: Content, frames: list[Frame]) -> None:
        super().__init__(content)
        self._frames = frames
        self._messages: list[Content] = []
        for _, messages in frames:
            self._messages += messages

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return first_byte in b"aoh["

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not _START.match(content.data):
            return None
        if not content.may_hold_content:  # it is nested too deeply for its messages to be decoded
            return None
        try:
            frames = [_parse_frame(line, content) for line in content.text.split("\n")]
        except ValueError:
            return None
        return cls(content, frames)

    def read_fields(self) -> Iterator[Field]:
        for number, message in enumerate(self._messages):
            yield Field((Step("record", number),), "", "", content=message)

    def render(self) -> list[Any]:
        shown = []
        for prefix, messages in self._frames:
            shown += [decode(message).shown() for message in messages]
            opens_or_closes = prefix.startswith(("o", "c"))  # heart-beats are left out
            if opens_or_closes:
                shown.append(prefix)
        return shown

    def documents(self) -> list[Any]:
        documents = []
        for message in self._messages:
            documents += decode(message).documents()
        return documents

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        lines = []
        for prefix, messages in self._frames:
            texts = [decode(message).with_documents(documents).decode(errors="replace") for message in messages]
            if texts:
                lines.append(prefix + write_json(texts))
            else:
                lines.append(prefix)
        return to_bytes("\n".join(lines))

    def error(self) -> str:
        errors = (decode(message).error() for message in self._messages)
        return next(filter(None, errors), "")

    def rewritten(self, rewriter: Rewriter) -> bytes:
        lines = []
        for prefix, messages in self._frames:
            if messages:
                texts = [rewriter.content(message, "").decode(errors="replace") for message in messages]
                lines.append(prefix + write_json(texts))
            else:
                lines.append(rewriter.text(prefix, ""))
        return to_bytes("\n".join(lines))


def _parse_frame(line: str, content: Content) -> Frame:
    """Parse one line of the content. Raises ValueError if it is not a frame."""
    if _FRAME_WITHOUT_MESSAGES.fullmatch(line):
        return Frame(line, [])
    is_from_server = line.startswith("a")
    prefix = "a" if is_from_server else ""
    messages = parse_json(line.removeprefix(prefix))
    is_list_of_strings = isinstance(messages, list) and all(isinstance(message, str) for message in messages)
    if not messages or not is_list_of_strings:
        raise ValueError("not a list of messages")
    if not is_from_server and not messages[0].endswith("\0"):
        raise ValueError("a client's list that holds no STOMP frame")
    return Frame(prefix, [content.part(to_bytes(message)) for message in messages])
