"""What MessagePack and CBOR share: JSON's data in binary, with byte strings and a few more types."""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any, NamedTuple

from capsift.codecs.printable import printable

from .decoder_input import Content
from .decoders import Decoder, decode
from .field import Field
from .json_content import MAX_DEPTH, json_fields, member_name
from .json_numbers import Number, is_number, write_json
from .pairs_as_mapping import as_mapping
from .value_rewriter import NAME_FOR_KEYS, Rewriter, rewritten_number

_MIN_TEXT_AS_EVIDENCE = 4
_MAX_INTEGER_BITS = 2000  # about 600 digits, and Python can be set to refuse to write more than 640
# Documents within documents are unpacked only near the top, so that their depths cannot add up without a limit.
_MAX_DEPTH_OF_INNER_DOCUMENT = 16
_INNER_KINDS = ("compressed", "msgpack", "cbor")
_LONGEST_OPAQUE_VALUE = 256
# CBOR can refer to an earlier value, so a small body could stand for a vast or endless one.
_MAX_GROWTH = 32
_SEQUENCES = (list, tuple, set, frozenset)


class Tagged(NamedTuple):
    """A value of a type that only the application knows: an extension of MessagePack, or a tag of CBOR."""

    tag: int
    value: Any


class Packed(Decoder):
    """A body in one of the two formats. A subclass parses it, and implements `pack`."""

    def __init__(self, content: Content, value: Any) -> None:
        """`value` is what the format's library gave. Raises ValueError if it is too deep or too large."""
        super().__init__(content)
        self.value = value
        self._size_left = _MAX_GROWTH * len(content.data)
        self._has_odd_key = False
        self._text_length = 0
        self.document = self._plain(value, depth=0)
        """The value as data that JSON can hold."""

    @property
    def is_convincing(self) -> bool:
        """Whether the content shows its format without a label. Most short runs of bytes parse as something."""
        is_container = isinstance(self.document, dict | list)
        return is_container and self._text_length >= _MIN_TEXT_AS_EVIDENCE and not self._has_odd_key

    def pack(self, value: Any) -> bytes:
        """Return the bytes of a changed `value`."""
        raise NotImplementedError

    def as_tagged(self, value: Any) -> Tagged | None:
        """Return the parts of the value if it is the library's type for an extension or a tag."""
        raise NotImplementedError

    def from_tagged(self, tagged: Tagged) -> Any:
        raise NotImplementedError

    def read_fields(self) -> Iterator[Field]:
        return json_fields(self.document, self.kind, via="")

    def render(self) -> Any:
        return self.document

    def replies(self) -> list[Any]:
        return [self.document]

    def documents(self) -> list[Any]:
        return [self.document]

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        return self.pack(packable(next(documents)))

    def rewritten(self, rewriter: Rewriter) -> bytes:
        value = self._rewritten(self.value, rewriter, "")
        if value == self.value:
            return self.content.data
        return self.pack(value)

    def _plain(self, value: Any, depth: int) -> Any:
        """Return the value as data that JSON can hold. Raises ValueError if it is too deep or too large.

        On the way, it gathers the evidence for `is_convincing`: the length of the text, and any implausible key.
        """
        self._check_limits(value, depth)
        if isinstance(value, str):
            if value.isprintable():
                self._text_length += len(value)
            return value
        if value is None or isinstance(value, int | float):
            return _plain_number(value)
        if isinstance(value, bytes):
            return self._plain_bytes(value, depth)
        if isinstance(value, Mapping):
            return as_mapping([(self._key(key, depth), self._plain(item, depth + 1)) for key, item in value.items()])
        if type(value) in _SEQUENCES:
            return [self._plain(item, depth + 1) for item in value]
        tagged = self.as_tagged(value)
        if tagged:
            return {"tag": tagged.tag, "value": self._plain(tagged.value, depth + 1)}
        return value.isoformat() if isinstance(value, date) else str(value)

    def _check_limits(self, value: Any, depth: int) -> None:
        """Count the value, without any values inside it, towards the size limit. Raises ValueError past a limit."""
        self._size_left -= 1
        if isinstance(value, str | bytes):
            self._size_left -= len(value)
        if depth > MAX_DEPTH or self._size_left < 0:
            raise ValueError("nested too deeply, or too large")

    def _key(self, key: Any, depth: int) -> str:
        """Return a map's key as text, and note if it is of a kind that real data seldom has."""
        text = str(self._plain(key, depth + 1))
        if not isinstance(key, str | bytes | int) or not text.isprintable():
            self._has_odd_key = True
        return text

    def _plain_bytes(self, data: bytes, depth: int) -> Any:
        """Return a byte string as text, as the document that it holds or, failing both, in base64."""
        text = printable(data)
        if text is not None:
            return text
        if depth <= _MAX_DEPTH_OF_INNER_DOCUMENT and self.content.may_hold_content:
            inner = decode(self.content.part(data))
            if inner.kind in _INNER_KINDS:
                return inner.shown()
        return base64.b64encode(data).decode()

    def _rewritten(self, value: Any, rewriter: Rewriter, name: str) -> Any:
        """Return a copy in which each key and value has been through the rewriter. `name` is the value's field name."""
        if isinstance(value, str):
            return rewriter.text(value, name)
        if isinstance(value, bytes):
            return self._rewritten_bytes(value, rewriter, name)
        if is_number(value) and _fits_json(value):
            return rewritten_number(value, rewriter, name)
        if isinstance(value, Mapping):
            members = {}
            for key, item in value.items():
                new_key = self._rewritten(key, rewriter, NAME_FOR_KEYS)
                members[new_key] = self._rewritten(item, rewriter, member_name(value, str(key)))
            return members
        if type(value) in _SEQUENCES:
            return type(value)(self._rewritten(item, rewriter, name) for item in value)
        tagged = self.as_tagged(value)
        if tagged:
            return self.from_tagged(Tagged(tagged.tag, self._rewritten(tagged.value, rewriter, name)))
        return self._rewritten_as_text(value, rewriter, name)

    def _rewritten_as_text(self, value: Any, rewriter: Rewriter, name: str) -> Any:
        """Return the rewriter's text for a value such as a UUID, a date or NaN, or the value if that is unchanged."""
        text = str(self._plain(value, depth=0))
        new_text = rewriter.text(text, name)
        return value if new_text == text else new_text

    def _rewritten_bytes(self, data: bytes, rewriter: Rewriter, name: str) -> bytes:
        text = printable(data)
        if text is not None:
            return rewriter.text(text, name).encode()
        inner = self.content.part(data)
        if len(data) > _LONGEST_OPAQUE_VALUE or decode(inner).kind in _INNER_KINDS:
            return rewriter.content(inner, name)
        # Short bytes, such as an id or a key, are shown in base64, so the rewriter knows them in that form.
        encoded = base64.b64encode(data).decode()
        new_text = rewriter.text(encoded, name)
        if new_text == encoded:
            return data
        try:
            return base64.b64decode(new_text, validate=True)
        except ValueError:
            return new_text.encode()


def packable(document: Any) -> Any:
    """Return parsed JSON with Python's own numbers, which the formats' libraries can write."""
    return json.loads(write_json(document))


def _fits_json(number: float) -> bool:
    """Return False for NaN, an infinity and a huge integer."""
    if isinstance(number, float):
        return math.isfinite(number)
    return number.bit_length() <= _MAX_INTEGER_BITS


def _plain_number(number: float | None) -> Any:
    """Return the number as parsed JSON has it, or as text if JSON cannot hold it."""
    if isinstance(number, float):
        return Number(repr(number)) if _fits_json(number) else str(number)
    if number is None or _fits_json(number):
        return number
    return hex(number)


def may_be_unlabelled(content: Content) -> bool:
    """Return whether the content may be MessagePack or CBOR although its Content-Type names neither.

    Protobuf is ruled out, and so is declared text, which can resemble both formats in a legacy character set.
    """
    mime = content.mime
    if content.message_type or "proto" in mime:
        return False
    return not (mime.startswith("text/") and content.is_text)
