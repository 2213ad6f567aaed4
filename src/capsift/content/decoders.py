"""Picks the decoder for a body."""

import re
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import unquote_plus

from .documents import EventStream, Html, Text, Xml
from .field import Content, Decoded, Field, located
from .forms import Form, Multipart
from .json_content import Json, JsonLines
from .json_numbers import write_json
from .protobuf import Grpc, Protobuf
from .text import to_bytes

_MEDIA = ("image/", "audio/", "video/", "font/", "application/font", "application/x-font", "application/wasm")
_STRINGS = re.compile(rb"[\x20-\x7e]{4,}")


def is_media(content: Content) -> bool:
    """Pictures, sound and fonts hold no value that a client would send back."""
    return content.mime.startswith(_MEDIA) and not content.is_text


class Binary(Decoded):
    kind = "binary"

    @classmethod
    def read(cls, content: Content) -> Self:
        return cls(content)

    def fields(self) -> Iterator[Field]:
        if not is_media(self.content):
            for match in _STRINGS.finditer(self.content.data):
                yield located("bytes", match.start(), match[0].decode())

    def shown(self) -> Any:
        import filetype

        return {"binary": filetype.guess_mime(self.content.data) or "unknown format", "bytes": len(self.content.data)}


# What a header declares comes before what the bytes suggest.
_DECODERS: tuple[type[Decoded], ...] = (Grpc, Multipart, EventStream, Json, JsonLines, Protobuf, Form, Html, Xml, Text)


def decode(content: Content) -> Decoded:
    for decoder in _DECODERS:
        if decoded := decoder.read(content):
            return decoded
    return Binary(content)


def as_text(shown: Any) -> str:
    return shown if isinstance(shown, str) else write_json(shown)


def _is_framed(mime: str) -> bool:
    return "grpc" in mime or "proto" in mime or "connect+" in mime


def readable_form(content: Content) -> bytes | None:
    """UTF-8 text to search, where the bytes themselves would hide what a reader sees."""
    data = content.data
    if not content.is_text or _is_framed(content.mime):
        if isinstance(decoded := decode(content), Binary):
            return None
        text = as_text(decoded.shown())
    elif content.mime.endswith("urlencoded"):
        text = unquote_plus(content.text)
    elif b"\\" in data and (b"\\u" in data or b"\\/" in data) and (document := Json.read(content)):
        text = as_text(document.value)
    elif content.charset == "utf-8" or (data.isascii() and b"\0" not in data[:4]):
        return None
    else:
        text = content.text
    readable = to_bytes(text)
    return None if readable == data else readable
