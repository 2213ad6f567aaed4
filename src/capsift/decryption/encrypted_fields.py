"""Finds the fields that a rule names, and writes their plain text in their place."""

import base64
import html
import json
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import quote

from capsift.codecs.encodings.json_escapes import JsonEscapes
from capsift.content.decoders import Decoder, as_text, decode
from capsift.content.field import Content, Field, JsonPath
from capsift.content.form_syntax import form_pairs
from capsift.content.json_content import parse_json
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes, to_text

from .plaintext import is_json, is_legacy_json, text_of

_KINDS = ("json", "form", "query", "multipart", "xml")
_LIST_POSITION = re.compile(r"\[(?:\d+|\*)?\]")
_WORD = re.compile(r"[\w-]+")
# A JSON string, which cannot span lines. One that never ends matches too, so that its text is scanned only once.
_JSON_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*+"?')


class FieldName(NamedTuple):
    """A rule's name for a field, such as `data`, `result.items[*].body` or `query:q`."""

    kind: str
    """Empty for a field of any kind."""
    text: str
    """The name without its kind, such as `result.items[*].body`."""
    keys: tuple[str, ...]
    """The keys of the name as a path, such as `result`, `items` and `body`."""

    @property
    def last_word(self) -> str:
        """What a raw body with the field must hold: `body` for `items[*].body`, `order/body` and `data[body]`."""
        words = _WORD.findall(self.keys[-1]) if self.keys else []
        return words[-1] if words else ""

    def matches(self, field: Field) -> bool:
        """Return whether this name refers to the field."""
        if not field.steps or (self.kind and self.kind != field.kind):
            return False
        if field.kind == "sse":  # an event's data, whose key is only the event's number
            return self.text == "data"
        name_or_path = field.steps[-1].key
        if isinstance(name_or_path, tuple):
            return self._matches_json_path(name_or_path)
        return self.text in (name_or_path, field.name)

    def _matches_json_path(self, path: JsonPath) -> bool:
        """Return whether the path ends with this name: `items.body` matches `result.items[0].body`."""
        path_without_positions = tuple(part for part in path if isinstance(part, str))
        if not self.keys:  # the name is `$` or `[*]`, which mean the document itself or its items
            return not path_without_positions
        ends_with_keys = path_without_positions[-len(self.keys) :] == self.keys
        ends_with_dotted_key = path_without_positions[-1:] == (self.text,)  # as in {"user.data": …}
        return ends_with_keys or ends_with_dotted_key


@lru_cache(maxsize=128)
def field_name(text: str) -> FieldName:
    """Parse a rule's `field`. Of a nested place such as `form:data|json:body`, only the last step counts.

    If the last step names no kind, the whole text is the name, since a key may itself hold a `|`.
    """
    _, _, last_step = text.rpartition("|")
    kind, colon, name = last_step.partition(":")
    if not colon or kind not in _KINDS:
        kind, name = "", text
    path = _LIST_POSITION.sub("", name).removeprefix("$")
    return FieldName(kind, name, tuple(key for key in path.split(".") if key))


class Neighbours:
    """Looks up the field that belongs to a ciphertext, such as its IV, among the fields of one document."""

    def __init__(self, fields: list[Field]) -> None:
        self._fields = fields
        self._by_name: dict[FieldName, dict[object, Field]] = {}

    def nearest(self, name: FieldName, field: Field) -> Field | None:
        """Return the field of this name that shares the innermost object with `field`, if there is any."""
        if name not in self._by_name:
            self._by_name[name] = self._by_container(name)
        by_container = self._by_name[name]
        for container in _containers(field):
            if container in by_container:
                return self._in_same_repetition(by_container[container], field)
        return None

    def _in_same_repetition(self, neighbour: Field, field: Field) -> Field:
        """Return the nth of the neighbour's repeats for the nth of the field's, if they are equally many.

        Unlike the items of a JSON list, repeated XML elements or form fields have no position in their place.
        """
        if isinstance(field.steps[-1].key, tuple):  # a path into JSON, which has the positions
            return neighbour
        neighbours = self._repeats[neighbour.steps, neighbour.name]
        fields = self._repeats[field.steps, field.name]
        if len(neighbours) != len(fields):
            return neighbour
        return self._fields[neighbours[bisect_left(fields, self._index_by_id[id(field)])]]

    @cached_property
    def _repeats(self) -> dict[tuple[object, str], list[int]]:
        """The indexes of the fields that have each place and name."""
        repeats: dict[tuple[object, str], list[int]] = defaultdict(list)
        for index, field in enumerate(self._fields):
            repeats[field.steps, field.name].append(index)
        return repeats

    @cached_property
    def _index_by_id(self) -> dict[int, int]:
        return {id(field): index for index, field in enumerate(self._fields)}

    def _by_container(self, name: FieldName) -> dict[object, Field]:
        """Return, for each object, list or element, the least deeply nested field of this name within it."""
        by_container: dict[object, Field] = {}
        shallowest_first = sorted(filter(name.matches, self._fields), key=lambda field: len(_containers(field)))
        for field in shallowest_first:
            for container in _containers(field):
                by_container.setdefault(container, field)
        return by_container


def _containers(field: Field) -> list[object]:
    """Return a key for each object, list or element around the field, innermost first, then None for the document."""
    path = field.steps[-1].key
    if field.kind == "xml":
        path = tuple(str(path).split("/"))
    if not isinstance(path, tuple):  # a flat format, such as a form
        return [None]
    outer_steps = field.steps[:-1]
    containers: list[object] = [(outer_steps, path[:length]) for length in reversed(range(len(path)))]
    return [*containers, None]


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
