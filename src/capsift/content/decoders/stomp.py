"""STOMP frames (versions 1.0 to 1.2), as WebSocket messages carry them."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field, Step
from capsift.content.pairs_as_mapping import as_mapping
from capsift.content.value_rewriter import NAME_FOR_KEYS, Rewriter
from capsift.model import Headers

from . import Decoder, decode, decoder

_COMMANDS = (
    "CONNECTED CONNECT STOMP SEND SUBSCRIBE UNSUBSCRIBE ACK NACK BEGIN COMMIT ABORT DISCONNECT MESSAGE RECEIPT ERROR"
)
# A frame up to its body. Empty lines before it are heart-beats.
_HEAD = re.compile(
    rb"[\r\n]*+(?P<command>%b)\r?\n(?P<headers>(?:[^\r\n:\0]++:[^\n\0]*+\n)*+)\r?\n"
    % _COMMANDS.replace(" ", "|").encode()
)
_ONLY_HEART_BEATS_LEFT = re.compile(rb"[\r\n]*+\Z")
_FIRST_BYTES = b"ABCDEMNRSU\r\n"  # the first letter of a command, or a heart-beat
_ESCAPE = re.compile(r"\\[rnc\\]")
_UNESCAPED = {"\\r": "\r", "\\n": "\n", "\\c": ":", "\\\\": "\\"}
_ESCAPED = str.maketrans({plain: escape for escape, plain in _UNESCAPED.items()})
_COMMANDS_WITHOUT_ESCAPES = ("CONNECT", "CONNECTED")
_MAX_LENGTH_DIGITS = 10


class Frame(NamedTuple):
    command: str
    headers: Headers
    body: Content


@decoder(order=36)
class Stomp(Decoder):
    kind = "stomp"

    def __init__(self, content: Content, frames: list[Frame]) -> None:
        super().__init__(content)
        self.frames = frames

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return first_byte in _FIRST_BYTES

    @classmethod
    def read(cls, content: Content) -> Self | None:
        data = content.data
        if not content.may_hold_content:
            return None
        frames = []
        position = 0
        while not _ONLY_HEART_BEATS_LEFT.match(data, position):
            head = _HEAD.match(data, position)
            if not head:
                return None
            command = head["command"].decode()
            headers = _headers(head["headers"], command)
            end = _end_of_body(data, head.end(), _first(headers, "content-length"))
            if end is None:
                return None
            body = content.part(data[head.end() : end], _first(headers, "content-type"))
            frames.append(Frame(command, headers, body))
            position = end + 1
        return cls(content, frames) if frames else None

    def read_fields(self) -> Iterator[Field]:
        for number, frame in enumerate(self.frames):
            for name, value in frame.headers:
                yield Field((Step("record", number), Step("stomp", name)), name, value)
            if frame.body.data:
                yield Field((Step("record", number),), "", "", content=frame.body)

    def render(self) -> list[dict[str, Any]]:
        frames = []
        for frame in self.frames:
            shown: dict[str, Any] = {"command": frame.command, "headers": as_mapping(frame.headers)}
            if frame.body.data:
                shown["body"] = decode(frame.body).shown()
            frames.append(shown)
        return frames

    def documents(self) -> list[Any]:
        documents = []
        for frame in self.frames:
            documents += decode(frame.body).documents()
        return documents

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        written = []
        for command, headers, body in self.frames:
            written.append(_written(command, headers, decode(body).with_documents(documents)))
        return b"".join(written)

    def error(self) -> str:
        for frame in self.frames:
            if frame.command == "ERROR":
                return _first(frame.headers, "message") or "STOMP ERROR"
        return ""

    def rewritten(self, rewriter: Rewriter) -> bytes:
        written = []
        is_changed = False
        for command, headers, body in self.frames:
            new_headers = [(rewriter.text(name, NAME_FOR_KEYS), rewriter.text(value, name)) for name, value in headers]
            new_body = rewriter.content(body, "")
            is_changed = is_changed or new_headers != headers or new_body != body.data
            written.append(_written(command, new_headers, new_body))
        return b"".join(written) if is_changed else self.content.data


def _headers(block: bytes, command: str) -> Headers:
    headers = []
    for line in block.decode(errors="replace").split("\n")[:-1]:
        name, _, value = line.removesuffix("\r").partition(":")
        if command not in _COMMANDS_WITHOUT_ESCAPES:
            name, value = _unescaped(name), _unescaped(value)
        headers.append((name, value))
    return headers


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _UNESCAPED[escape[0]], text)


def _first(headers: Headers, name: str) -> str:
    for key, value in headers:
        if key == name:
            return value
    return ""


def _end_of_body(data: bytes, start: int, stated_length: str) -> int | None:
    """Return the position of the NUL that ends the frame, if any. A body with a stated length may hold NULs itself."""
    if stated_length.isdecimal() and len(stated_length) <= _MAX_LENGTH_DIGITS:
        end = start + int(stated_length)
        if data[end : end + 1] == b"\0":
            return end
    end = data.find(b"\0", start)
    return end if end >= 0 else None


def _written(command: str, headers: Headers, body: bytes) -> bytes:
    lines = [command]
    for name, value in headers:
        if name == "content-length":
            value = str(len(body))
        if command not in _COMMANDS_WITHOUT_ESCAPES:
            name, value = name.translate(_ESCAPED), value.translate(_ESCAPED)
        lines.append(f"{name}:{value}")
    return "\n".join(lines).encode() + b"\n\n" + body + b"\0"
