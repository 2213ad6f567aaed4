"""Multipart bodies, such as forms with files."""

import email.message
import re
from collections.abc import Iterator
from email.parser import BytesParser
from typing import Any, NamedTuple, Self

from capsift.content.field import Content, Field, Step, located
from capsift.content.form_syntax import as_mapping, unquote
from capsift.content.text import to_text

from . import Decoder, decoder

# `name="a;b"` or `name=a`, with groups for the parameter and its value. Only in quotes may a value have a semicolon.
_DISPOSITION_PARAMETER = re.compile(r'\b(name|filename\*?)="?((?<=")[^"]*|[^";]*)', re.IGNORECASE)


class Part(NamedTuple):
    name: str
    filename: str | None
    content: Content


@decoder(order=20)
class Multipart(Decoder):
    kind = "multipart"
    is_literal = True

    def __init__(self, content: Content, parts: list[Part]) -> None:
        super().__init__(content)
        self.parts = parts

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.mime.startswith("multipart/"):
            return None
        try:
            leaves = _leaves(content)
        except RecursionError:
            return None
        if not leaves:
            return None
        return cls(content, [_part(leaf, number, content.charset) for number, leaf in enumerate(leaves)])

    def read_fields(self) -> Iterator[Field]:
        for name, filename, content in self.parts:
            is_plain_form_field = filename is None and not content.content_type
            if not content.is_text:
                yield Field((Step("multipart", name),), name, "", content=content)
            elif is_plain_form_field:
                yield located("multipart", name, content.text)
            else:  # a text file, or text with a declared type, has both a value and a content
                yield Field((Step("multipart", name),), name, content.text, content=content)

    def render(self) -> dict[str, Any]:
        return as_mapping([(part.name, _rendered(part)) for part in self.parts])


def _leaves(content: Content) -> list[email.message.Message]:
    """Return the parts, at any depth, that hold no further parts."""
    # The e-mail parser takes the boundary from a header, so one is put before the body.
    unfolded_type = " ".join(content.content_type.split())
    message = BytesParser().parsebytes(f"Content-Type: {unfolded_type}\r\n\r\n".encode() + content.data)
    if not message.is_multipart():
        return []
    return [part for part in message.walk() if not part.is_multipart()]


def _part(leaf: email.message.Message, number: int, charset: str) -> Part:
    """Convert a parsed part. One without a name is called by its `number`."""
    headers = {}
    for name, value in leaf.raw_items():
        # The parser keeps a header's bytes above ASCII as surrogates.
        headers[name.lower()] = to_text(value.encode("ascii", "surrogateescape"))
    disposition = headers.get("content-disposition", "")
    parameters = {name.lower(): value for name, value in _DISPOSITION_PARAMETER.findall(disposition)}
    data = leaf.get_payload(decode=True)
    if not isinstance(data, bytes):
        data = b""
    content = Content(data, headers.get("content-type", ""), charset)
    return Part(parameters.get("name", str(number)), _file_name(parameters), content)


def _file_name(parameters: dict[str, str]) -> str | None:
    """Return `filename`, or else `filename*=utf-8''a%C3%A9.txt`, which some clients send alone. None if neither."""
    if "filename" in parameters:
        return parameters["filename"]
    if "filename*" in parameters:
        _, _, escaped_name = parameters["filename*"].rpartition("'")
        return unquote(escaped_name)
    return None


def _rendered(part: Part) -> Any:
    content = part.content
    if part.filename is None and content.is_text:
        return content.text
    description = {"filename": part.filename, "type": content.content_type, "bytes": len(content.data)}
    if content.data and content.is_text:
        description["text"] = content.text
    return description
