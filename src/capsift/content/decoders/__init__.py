"""The registry of body decoders. Each module of this package holds one format.

A decoder gives a body's fields and its form for a reader. Display, search, masking, tracing, sanitising and scripts
need nothing else from it.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.json_numbers import write_json
from capsift.content.pairs_as_mapping import as_mapping
from capsift.content.text import to_bytes
from capsift.content.value_rewriter import Rewriter
from capsift.model import mime_of
from capsift.registry import Registry

_MEDIA_TYPES = ("image/", "audio/", "video/", "font/", "application/font", "application/x-font", "application/wasm")


class Decoder:
    """A body that has been recognised as one format. A subclass implements `read` and `read_fields`."""

    kind: ClassVar[str]
    """The decoder's name, which replies give as the body's `kind`."""
    is_literal: ClassVar[bool] = False
    """Whether the bytes hold each value as it is or in a registered encoding, with no length or checksum beside it.

    If not, a search reads the rendered form, and sanitising and scripts change a value only where that is safe.
    """
    holds_json: ClassVar[bool] = False
    """Whether literal content may have JSON's escapes, so that a search must also read its rendered form."""

    def __init__(self, content: Content) -> None:
        self.content = content

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        """Return False if the first byte and the media type rule the format out, so that `read` need not be called.

        The answer is cached.
        """
        return True

    @classmethod
    def read(cls, content: Content) -> Self | None:
        """Return an instance for the content, or None if it is of another kind.

        It is called for most bodies, so it must refuse quickly.
        """
        raise NotImplementedError

    @classmethod
    def unparsed_text(cls, content: Content) -> bytes | None:
        """Return what `searchable_text` would for large content of this format, if that needs no parsing."""
        return None

    def read_fields(self) -> Iterable[Field]:
        """Return the values directly inside. Each field's `steps` are its path from this content, not the message."""
        raise NotImplementedError

    def render(self) -> Any:
        """Return the content for a reader: text, or data that JSON can hold."""
        if self.is_literal:
            return self.content.text
        return as_mapping([(field.name or field.where, field.value) for field in self.read_fields()])

    def searchable_text(self) -> bytes:
        """Return the decoded content as UTF-8, for the scans that pick which bodies are walked."""
        return to_bytes(as_text(self.shown()))

    def documents(self) -> list[Any]:
        """Return the data with JSON's shape that the content holds: one item for each message, packet or event."""
        return []

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        """Return the content written anew, with each of its `documents()` replaced by the iterator's next item.

        Raises ValueError if this decoder cannot write.
        """
        if self.documents():
            raise ValueError(f"{self.kind} cannot be written")
        return self.content.data

    def replies(self) -> list[Any]:
        """Return the documents, or parts of them, that are the result of a call and so may report its failure."""
        return []

    def error(self) -> str:
        """Return a failure that the format itself reports, or an empty string."""
        return ""

    @property
    def is_whole(self) -> bool:
        """False if a part of the content could not be read, and so may hold anything."""
        return True

    def rewritten(self, rewriter: Rewriter) -> bytes | None:
        """Return the content written anew with the rewriter's values, or None if this decoder cannot write."""
        return None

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
    for decoder_class in _candidates(content).all:
        decoded = try_reading(decoder_class, content)
        if decoded is not None:
            return decoded
    return DECODERS["binary"](content)


def is_read_before(decoder_class: type[Decoder], content: Content) -> bool:
    """Return whether `decode` would give the content to another decoder without trying this one.

    That is so if an earlier decoder reads it, or if this one is not a candidate for it.
    """
    for candidate in _candidates(content).all:
        if candidate is decoder_class:
            return False
        if try_reading(candidate, content) is not None:
            return True
    return True


class _Candidates(NamedTuple):
    all: list[type[Decoder]]
    not_literal: list[type[Decoder]]


def _candidates(content: Content) -> _Candidates:
    return _candidates_for(content.data[:1], content.content_type, DECODERS.changes)


@lru_cache(maxsize=1024)
def _candidates_for(first_byte: bytes, content_type: str, _registry_changes: int) -> _Candidates:
    """Return the decoders that may read such content. Trying them all would slow the opening of every capture.

    `_registry_changes` only makes the cache miss when a decoder has been added or removed.
    """
    mime = mime_of(content_type)
    candidates = [candidate for candidate in DECODERS.components().values() if candidate.may_read(first_byte, mime)]
    if mime.startswith(_MEDIA_TYPES):
        # Media are not searched for secrets, so nothing may be unpacked from them that their bytes do not show.
        candidates = [candidate for candidate in candidates if candidate.is_literal]
    return _Candidates(candidates, [candidate for candidate in candidates if not candidate.is_literal])


def try_reading(decoder_class: type[Decoder], content: Content) -> Decoder | None:
    """Return the content as this decoder reads it. None if it is of another kind, or the decoder raises."""
    try:
        return decoder_class.read(content)
    except Exception as error:
        DECODERS.report_failure(decoder_class.kind, error)
        return None


def json_holding_decoders(content: Content) -> list[type[Decoder]]:
    """Return the decoders of formats that hold JSON and may read this content."""
    return [candidate for candidate in _candidates(content).all if candidate.holds_json]


def is_media(content: Content) -> bool:
    """Return whether the content is a picture, a sound or a font. These hold no value that a client would send back."""
    return content.mime.startswith(_MEDIA_TYPES) and not content.is_text


def as_text(shown: Any) -> str:
    """Return what `Decoder.shown` gave as text: a string as it is, and anything else as JSON."""
    if isinstance(shown, str):
        return shown
    return write_json(shown)


def read_if_not_literal(content: Content) -> Decoder | None:
    """Return the content's decoder if its format is not literal. This is quick, since literal ones are not parsed."""
    for decoder_class in _candidates(content).not_literal:
        decoded = try_reading(decoder_class, content)
        if decoded is not None:
            return decoded
    return None
