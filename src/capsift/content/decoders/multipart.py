"""Multipart bodies, such as forms with files."""

import email.message
import re
from collections.abc import Iterator
from email.parser import BytesParser
from typing import Any, NamedTuple, Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field, Step, located
from capsift.content.form_syntax import unquote
from capsift.content.pairs_as_mapping import as_mapping
from capsift.content.text import to_text

from . import Decoder, decoder

# `name="a;b"` or `name=a`. Browsers do not escape a backslash, so `\"` is a quote only if the value goes on after it.
_DISPOSITION_PARAMETER = re.compile(
    r"""\b(?P<name>name|filename\*?)=(?:"(?P<quoted>(?:\\"(?!;|$)|[^"])*+)|(?P<plain>[^";]*))""", re.IGNORECASE
)
_EMAIL_TYPE = "message/rfc822"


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
        for part in self.parts:
            yield _field_of(part)
            if part.content.mime == _EMAIL_TYPE:
                yield from map(_field_of, _encoded_parts_of_email(part.content))

    def render(self) -> dict[str, Any]:
        return as_mapping([(part.name, _rendered(part)) for part in self.parts])


class _MessageWithWholeUploads(email.message.Message):
    """Keeps the parser from taking an uploaded e-mail apart, which would lose its field's name and its bytes."""

    def get_content_type(self) -> str:
        content_type = super().get_content_type()
        if content_type == _EMAIL_TYPE and self.get_content_disposition() == "form-data":
            return "application/octet-stream"
        return content_type


def _encoded_parts_of_email(content: Content) -> list[Part]:
    """Return the parts of an e-mail whose text is not in its bytes, since they are in base64 or quoted-printable."""
    parts = []
    for number, leaf in enumerate(BytesParser().parsebytes(content.data).walk()):
        encoding = str(leaf.get("content-transfer-encoding", "")).strip().lower()
        if encoding in ("base64", "quoted-printable"):
            parts.append(_part(leaf, number, content.charset))
    return parts


def _field_of(part: Part) -> Field:
    """A plain form field has only a value, and binary data only a content. Other text has both."""
    name, filename, content = part
    if not content.is_text:
        return Field((Step("multipart", name),), name, "", content=content)
    if filename is None and not content.content_type:
        return located("multipart", name, content.text)
    return Field((Step("multipart", name),), name, content.text, content=content)


def _leaves(content: Content) -> list[email.message.Message]:
    """Return the parts, at any depth, that hold no further parts."""
    # The e-mail parser takes the boundary from a header, so one is put before the body.
    unfolded_type = " ".join(content.content_type.split())
    message = BytesParser(_MessageWithWholeUploads).parsebytes(
        f"Content-Type: {unfolded_type}\r\n\r\n".encode() + content.data
    )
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
    parameters = _parameters_of(disposition)
    data = leaf.get_payload(decode=True)
    if not isinstance(data, bytes):
        data = b""
    content = Content(data, headers.get("content-type", ""), charset)
    return Part(parameters.get("name", str(number)), _file_name(parameters), content)


def _parameters_of(disposition: str) -> dict[str, str]:
    parameters = {}
    for parameter in _DISPOSITION_PARAMETER.finditer(disposition):
        value = parameter["quoted"] or parameter["plain"] or ""
        parameters[parameter["name"].lower()] = value.replace('\\"', '"')
    return parameters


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
