"""The registry of body decoders. Each module of this package holds one.

A decoder gives a body's fields and its form for a reader. Display, search, masking, tracing, sanitising and scripts
need nothing else from it.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self, TypeVar
from urllib.parse import unquote_plus

from capsift.content.field import Content, Field
from capsift.content.forms import as_mapping
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.registry import Registry

_MEDIA_TYPES = ("image/", "audio/", "video/", "font/", "application/font", "application/x-font", "application/wasm")
# A Content-Type with one of these words has binary framing, even if the body looks like text.
_FRAMED_TYPES = ("grpc", "proto", "connect+")


class Decoder:
    """A body that has been recognised as one format. A subclass implements `read` and `read_fields`."""

    kind: ClassVar[str]
    """The decoder's name, which replies give as the body's `kind`."""
    is_literal: ClassVar[bool] = False
    """Whether the bytes hold each value as it is or in a registered encoding, with no length or checksum beside it.

    If not, a search reads the rendered form, and sanitising and scripts change a value only where that is safe.
    """

    def __init__(self, content: Content) -> None:
        self.content = content

    @classmethod
    def read(cls, content: Content) -> Self | None:
        """Return an instance for the content, or None if it is of another kind.

        It is called for most bodies, so it must refuse quickly.
        """
        raise NotImplementedError

    def read_fields(self) -> Iterable[Field]:
        """Return the values directly inside, with steps that start at this content."""
        raise NotImplementedError

    def render(self) -> Any:
        """Return the content for a reader: text, or data that JSON can hold."""
        if self.is_literal:
            return self.content.text
        return as_mapping([(field.name or field.where, field.value) for field in self.read_fields()])

    def fields(self) -> Iterator[Field]:
        """Yield what `read_fields` gives. If that fails, the failure is reported and the content is read as it is."""
        try:
            yield from self.read_fields()
        except Exception as error:
            DECODERS.report_failure(self.kind, error)
            yield from self._fallback().read_fields()

    def shown(self) -> Any:
        """Return what `render` gives. If that fails, the failure is reported and the content is shown as it is."""
        try:
            return self.render()
        except Exception as error:
            DECODERS.report_failure(self.kind, error)
            return self._fallback().render()

    def _fallback(self) -> "Decoder":
        kind = "text" if self.content.is_text else "binary"
        return DECODERS[kind](self.content)


DECODERS: Registry[type[Decoder]] = Registry("body decoder", __name__)

DecoderClass = TypeVar("DecoderClass", bound=type[Decoder])


def decoder(order: float = 0) -> Callable[[DecoderClass], DecoderClass]:
    """Register the decorated class. The first decoder by `order` that reads a body gets it.

    Those that go by the Content-Type come before those that guess from the bytes, so the default is to come first.
    """

    def register(decoder_class: DecoderClass) -> DecoderClass:
        DECODERS.add(decoder_class.kind, decoder_class, order)
        return decoder_class

    return register


def decode(content: Content) -> Decoder:
    """Return the content as the first fitting decoder reads it. A decoder that raises is reported and skipped."""
    for decoder_class in DECODERS.components().values():
        decoded = _try_reading(decoder_class, content)
        if decoded is not None:
            return decoded
    return DECODERS["binary"](content)


def _try_reading(decoder_class: type[Decoder], content: Content) -> Decoder | None:
    try:
        return decoder_class.read(content)
    except Exception as error:
        DECODERS.report_failure(decoder_class.kind, error)
        return None


def is_media(content: Content) -> bool:
    """Return whether the content is a picture, a sound or a font. These hold no value that a client would send back."""
    return content.mime.startswith(_MEDIA_TYPES) and not content.is_text


def as_text(shown: Any) -> str:
    """Return what `Decoder.shown` gave as text: a string as it is, and anything else as JSON."""
    if isinstance(shown, str):
        return shown
    return write_json(shown)


def readable_form(content: Content) -> bytes | None:
    """Return the content as UTF-8 text to search, or None if that is the same as its bytes, or there is none.

    It differs for protobuf, for another character set, and for the escapes of forms and JSON.
    """
    if content.is_text and not _needs_rendering(content):
        text = _unescaped_text(content)
    else:
        text = _rendered_text(content)
    if text is None:
        return None
    readable = to_bytes(text)
    if readable == content.data:
        return None
    return readable


def concealed_text(content: Content) -> bytes:
    """Return the text that a search of the raw bytes could miss, or no bytes if there is none.

    That is the readable form of content that is not literal, and of such parts in a multipart body.
    """
    decoded = decode(content)
    if not decoded.is_literal:
        return readable_form(content) or b""
    if decoded.kind != "multipart":
        return b""
    parts = [field.content for field in decoded.fields() if field.content]
    return b"\n".join(map(concealed_text, parts))


def _needs_rendering(content: Content) -> bool:
    """Return whether content that looks like text is in a format that is not literal. Literal ones are not parsed."""
    mime = content.mime
    for word in _FRAMED_TYPES:
        if word in mime:
            return True
    for decoder_class in DECODERS.components().values():
        if not decoder_class.is_literal and _try_reading(decoder_class, content) is not None:
            return True
    return False


def _rendered_text(content: Content) -> str | None:
    decoded = decode(content)
    if decoded.kind == "binary":
        return None
    return as_text(decoded.shown())


def _unescaped_text(content: Content) -> str | None:
    """Return the text without a form's or JSON's escapes. Returns None for UTF-8 that has none."""
    data = content.data
    if content.mime.endswith("urlencoded"):
        return unquote_plus(content.text)
    # The first test is redundant, but rules out most bodies much faster than the other two.
    if b"\\" in data and (b"\\u" in data or b"\\/" in data):
        document = _try_reading(DECODERS["json"], content)
        if document is not None:
            return as_text(document.shown())
    may_be_utf16 = b"\0" in data[:4]
    if content.charset == "utf-8" or (data.isascii() and not may_be_utf16):
        return None
    return content.text
