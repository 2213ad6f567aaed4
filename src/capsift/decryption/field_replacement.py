"""Writes the plain text of decrypted fields in their place, in the format of the document that holds them."""

import base64
import html
import json
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import quote

from capsift.codecs.encodings.json_escapes import JsonEscapes
from capsift.content.decoder_input import Content
from capsift.content.decoders import Decoder, as_text, decode
from capsift.content.field import Field
from capsift.content.form_syntax import form_pairs
from capsift.content.json_content import parse_json
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes, to_text

from .plaintext import is_json, is_legacy_json, text_of

# A JSON string, which cannot span lines. One that never ends matches too, so that its text is scanned only once.
_JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')


class Replacement(NamedTuple):
    text: str
    is_json: bool = False
    """Whether JSON takes it as an object or an array, and not as a string."""
    data: bytes | None = None
    """The same as bytes, for a field that holds content of its own."""


def replacement_for(plain: bytes, content_type: str) -> Replacement:
    """Return a plain text as a field can hold it. Binary data is rendered by its decoder, or else is in base64.

    `content_type` is that of the message, which may name a legacy character set.
    """
    text = text_of(plain)
    if text is None and is_legacy_json(plain):
        text = to_text(plain, content_type)
    if text is None:
        decoded = decode(Content(plain))
        if decoded.is_literal:
            return Replacement(base64.b64encode(plain).decode())
        text = as_text(decoded.shown())
    return Replacement(text, is_json(text))


def replaced_in_pairs(text: str, replacements: Mapping[str, Replacement]) -> str:
    """Return a form or a query with these values replaced. The other pairs stay as they were written."""
    return "&".join(_replaced_pair(pair, replacements) for pair in text.split("&"))


def _replaced_pair(pair: str, replacements: Mapping[str, Replacement]) -> str:
    _, value = form_pairs(pair)[0] if pair else ("", "")
    if value not in replacements:
        return pair
    name_as_written, _, _ = pair.partition("=")
    return f"{name_as_written}={quote(to_bytes(replacements[value].text), safe='')}"


def replaced_in_document(decoded: Decoder, replacements: list[tuple[Field, Replacement]]) -> Content | None:
    """Return the content with these fields replaced, or None if its format does not allow that."""
    content = decoded.content
    if not decoded.is_literal:
        return _rewritten(decoded, replacements)
    if decoded.kind == "multipart":
        data = _replaced_in_order(content.data, replacements, is_markup=False)
        return Content(data, content.content_type, content.charset) if data else None
    text = _replaced_in_text(decoded, replacements)
    if not text or text == content.text:
        return None
    return Content(to_bytes(text), content.content_type, "utf-8")


def _replaced_in_text(decoded: Decoder, replacements: list[tuple[Field, Replacement]]) -> str | None:
    """Return the text of a form, JSON or markup with these fields replaced, or None if that cannot be done."""
    content = decoded.content
    by_value = {field.value: replacement for field, replacement in replacements}
    if decoded.kind == "form":
        return replaced_in_pairs(content.text.rstrip("\r\n"), by_value)
    if not content.is_text:
        return None
    are_json_strings = all(field.via == JsonEscapes.name for field, _ in replacements)
    if are_json_strings:
        return _replaced_in_json(content.text, by_value)
    data = _replaced_in_order(to_bytes(content.text), replacements, is_markup=decoded.kind in ("xml", "html"))
    return data.decode() if data else None


def _rewritten(decoded: Decoder, replacements: list[tuple[Field, Replacement]]) -> Content | None:
    """Have a format with lengths or compression, such as MessagePack, write itself anew."""
    rewriter = _Replacer(replacements)
    data = decoded.rewritten(rewriter)
    if data is None or not rewriter.has_replaced_all:
        return None
    return Content(data, decoded.content.content_type)


class _Replacer:
    """A `Rewriter` that replaces the values of some fields."""

    def __init__(self, replacements: list[tuple[Field, Replacement]]) -> None:
        self._by_value = {captured_bytes(field): replacement for field, replacement in replacements}
        self._replaced: set[bytes] = set()

    @property
    def has_replaced_all(self) -> bool:
        return len(self._replaced) == len(self._by_value)

    def text(self, value: str, name: str) -> str:
        replacement = self._take(to_bytes(value))
        return replacement.text if replacement else value

    def content(self, content: Content, name: str) -> bytes:
        # Among a document's fields, a string of bytes is in base64.
        replacement = self._take(content.data) or self._take(base64.b64encode(content.data))
        if replacement is None:
            return content.data
        return replacement.data or to_bytes(replacement.text)

    def _take(self, value: bytes) -> Replacement | None:
        """Return the replacement for a value, if it has one, and note that it was used."""
        if value not in self._by_value:
            return None
        self._replaced.add(value)
        return self._by_value[value]


def captured_bytes(field: Field) -> bytes:
    return field.content.data if field.content else to_bytes(field.value)


def _replaced_in_json(text: str, replacements: Mapping[str, Replacement]) -> str:
    """Replace JSON strings where they stand, so that what is around the JSON stays, such as an event's framing."""

    def replace(literal: re.Match[str]) -> str:
        try:
            replacement = replacements.get(json.loads(literal[0], strict=False))
        except ValueError:
            return literal[0]
        if replacement is None:
            return literal[0]
        return _on_one_line(replacement.text) if replacement.is_json else write_json(replacement.text)

    return _JSON_STRING.sub(replace, text)


def _replaced_in_order(data: bytes, replacements: list[tuple[Field, Replacement]], is_markup: bool) -> bytes | None:
    """Replace each field's value at its next occurrence. Returns None if one is not there, as when it is escaped."""
    pieces = []
    position = 0
    for field, replacement in replacements:
        old = captured_bytes(field)
        start = data.find(old, position)
        if start < 0:
            return None
        new = _on_one_line(replacement.text) if replacement.is_json else replacement.text
        if is_markup:
            new = _escaped_for_markup(new, is_in_cdata=data.endswith(b"<![CDATA[", 0, start))
        pieces += [data[position:start], replacement.data or to_bytes(new)]
        position = start + len(old)
    return b"".join(pieces) + data[position:]


def _on_one_line(json_text: str) -> str:
    return write_json(parse_json(json_text))


def _escaped_for_markup(text: str, is_in_cdata: bool) -> str:
    if is_in_cdata:
        return text.replace("]]>", "]]]]><![CDATA[>")  # the end marker is split over two sections
    return html.escape(text)
