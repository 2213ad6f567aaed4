"""What the writers of HAR and of Charles' JSON share."""

import base64
import json
from collections.abc import Iterable
from typing import Any, TextIO

from capsift.codecs.printable import printable
from capsift.content.field import Content
from capsift.model import Message


def write_list(items: Iterable[Any], file: TextIO) -> None:
    """Write a JSON array, one item to a line, without holding more than one item."""
    file.write("[")
    separator = "\n"
    for item in items:
        file.write(separator + json.dumps(item, ensure_ascii=False))
        separator = ",\n"
    file.write("\n]")


def name_value_records(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def body_text(message: Message) -> str | None:
    """Return the body as text. None if writing it as UTF-8 would change its bytes or their meaning."""
    if message.body.charset == "utf-8":
        return message.body.data.decode(errors="replace")
    text = printable(message.body.data)
    # Valid UTF-8 may still mean other characters in the charset that the message declares.
    if text is None or text.isascii() or Content.of(message).text == text:
        return text
    return None
