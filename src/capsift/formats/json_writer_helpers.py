"""What the writers of HAR and of Charles' JSON share."""

import base64
import codecs
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TextIO

from capsift.codecs.printable import CONTROL_BYTES, printable
from capsift.content.decoder_input import Content
from capsift.model import Message

# A multiple of 3, so that only the last chunk of base64 has padding.
_CHUNK_BYTES = 3 << 18


@dataclass(frozen=True)
class LongString:
    """A large body that is written as a JSON string, a chunk at a time.

    `write_list` looks for it only through an item's nested dicts, so it must not be put in a list within the item.
    """

    data: bytes
    is_base64: bool

    def texts(self) -> Iterator[str]:
        if self.is_base64:
            return (base64.b64encode(chunk).decode() for chunk in _chunks(self.data))
        return codecs.iterdecode(_chunks(self.data), "utf-8", errors="replace")


def _chunks(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _CHUNK_BYTES):
        yield data[start : start + _CHUNK_BYTES]


def write_list(items: Iterable[Any], file: TextIO) -> None:
    """Write a JSON array, one item to a line, without holding more than one item."""
    file.write("[")
    separator = "\n"
    for item in items:
        file.write(separator)
        _write_value(item, file)
        separator = ",\n"
    file.write("\n]")


def _write_value(value: Any, file: TextIO) -> None:
    if isinstance(value, LongString):
        file.write('"')
        for text in value.texts():
            file.write(_to_json(text)[1:-1])  # without its quotes
        file.write('"')
    elif isinstance(value, dict) and _has_long_string(value):
        separator = "{"
        for name, member in value.items():
            file.write(f"{separator}{_to_json(name)}: ")
            _write_value(member, file)
            separator = ", "
        file.write("}")
    else:
        file.write(_to_json(value))


def _has_long_string(members: dict[str, Any]) -> bool:
    for member in members.values():
        if isinstance(member, LongString) or (isinstance(member, dict) and _has_long_string(member)):
            return True
    return False


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def name_value_records(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def body_base64(data: bytes) -> str | LongString:
    if len(data) > _CHUNK_BYTES:
        return LongString(data, is_base64=True)
    return to_base64(data)


def body_text(message: Message) -> str | LongString | None:
    """Return the body as text. None if writing it as UTF-8 would change its bytes or their meaning."""
    data = message.body.data
    is_utf8_text = message.body.charset == "utf-8" or _reads_as_utf8(message)
    if not is_utf8_text:
        return None
    if len(data) > _CHUNK_BYTES:
        return LongString(data, is_base64=False)
    return data.decode(errors="replace")


def _reads_as_utf8(message: Message) -> bool:
    """Return whether the body is text, and means the same in UTF-8 as in the charset that the message declares."""
    data = message.body.data
    has_control_bytes = any(chunk.translate(None, CONTROL_BYTES) != chunk for chunk in _chunks(data))
    if has_control_bytes:
        return False
    if data.isascii():
        return True
    text = printable(data)
    return text is not None and Content.of(message).text == text
