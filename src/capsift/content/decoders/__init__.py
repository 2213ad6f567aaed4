"""Picks the decoder for a body."""

from typing import Any
from urllib.parse import unquote_plus

from capsift.content.documents import EventStream, Html, Text, Xml
from capsift.content.field import Content, Decoded
from capsift.content.forms import Form
from capsift.content.json_numbers import write_json
from capsift.content.protobuf import Protobuf
from capsift.content.text import to_bytes

_MEDIA = ("image/", "audio/", "video/", "font/", "application/font", "application/x-font", "application/wasm")


def is_media(content: Content) -> bool:
    """Pictures, sound and fonts hold no value that a client would send back."""
    return content.mime.startswith(_MEDIA) and not content.is_text


def decode(content: Content) -> Decoded:
    from .binary import Binary
    from .grpc import Grpc
    from .json import Json, JsonLines
    from .multipart import Multipart

    decoders: tuple[type[Decoded], ...] = (
        Grpc,
        Multipart,
        EventStream,
        Json,
        JsonLines,
        Protobuf,
        Form,
        Html,
        Xml,
        Text,
    )
    for decoder in decoders:
        if decoded := decoder.read(content):
            return decoded
    return Binary(content)


def as_text(shown: Any) -> str:
    return shown if isinstance(shown, str) else write_json(shown)


def _is_framed(mime: str) -> bool:
    return "grpc" in mime or "proto" in mime or "connect+" in mime


def readable_form(content: Content) -> bytes | None:
    """UTF-8 text to search, where the bytes themselves would hide what a reader sees."""
    from .binary import Binary
    from .json import Json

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
