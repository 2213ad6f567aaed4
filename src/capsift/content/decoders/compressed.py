"""A body or a message in gzip, zlib or zstd that no header announces."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from capsift.codecs.codec import CODECS
from capsift.codecs.compression import Corrupt, TooLarge, Truncated, decompress
from capsift.codecs.encodings.deflate import has_zlib_header
from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.searchable_text import readable_form
from capsift.content.text import looks_like_text
from capsift.content.value_rewriter import Rewriter

from . import Decoder, decode, decoder

_CODINGS_BY_MAGIC = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f": "zstd"}
# The first byte of gzip, and of zlib with each size of window. zstd's, 0x28, is also one of zlib's.
_FIRST_BYTES = b"\x1f\x08\x18\x28\x38\x48\x58\x68\x78"
# A sender that keeps one zlib stream open for all its messages ends each with this.
_FLUSH_MARKER = b"\x00\x00\xff\xff"
_LARGE_ARCHIVE_BYTES = 1 << 20
_SAMPLE_BYTES = 1 << 12
# A Content-Type with one of these words describes the compression, and not what is inside.
_WRAPPER_TYPES = ("zip", "zlib", "zstd", "deflate", "compress", "octet-stream")


def coding_of(data: bytes) -> str:
    """Return the compression that the data starts like, or an empty string. As in HTTP, zlib is `deflate`."""
    if not data or data[0] not in _FIRST_BYTES:
        return ""
    if has_zlib_header(data):
        return "deflate"
    return _CODINGS_BY_MAGIC.get(data[:3], "")


@decoder(order=5)
class Compressed(Decoder):
    kind = "compressed"

    def __init__(self, content: Content, coding: str, unpacked: bytes, problem: str = "") -> None:
        super().__init__(content)
        self.coding = coding
        self.problem = problem
        """Why `inner` is not all of the content, or an empty string."""
        is_wrapper_type = any(word in content.mime for word in _WRAPPER_TYPES)
        self.inner = content.unpacked(unpacked, "" if is_wrapper_type else content.content_type)

    @classmethod
    def may_read(cls, first_byte: bytes, mime: str) -> bool:
        return first_byte in _FIRST_BYTES

    @classmethod
    def read(cls, content: Content) -> Self | None:
        coding = coding_of(content.data)
        if not coding or not content.may_hold_content or _is_large_archive(content.data, coding):
            return None
        return cls._unpacked(content, coding)

    @classmethod
    def _unpacked(cls, content: Content, coding: str) -> Self | None:
        """Unpack as much as can be. Returns None if the data only starts like the coding by chance.

        zlib's header is so short that other data may have it. So a zlib stream that breaks off or is damaged is taken
        for other data, unless it ends in a flush.
        """
        data = content.data
        is_proved_by_header = coding != "deflate"
        try:
            return cls(content, coding, decompress(data, coding, content.max_unpacked))
        except TooLarge:
            return cls(content, coding, b"", f"it unpacks to more than {content.max_unpacked} bytes, the limit for it")
        except Truncated as cut:
            is_part_of_open_stream = cut.data and data.endswith(_FLUSH_MARKER)
            if is_proved_by_header or is_part_of_open_stream:
                return cls(content, coding, cut.data, "the compressed stream breaks off")
        except Corrupt:
            if is_proved_by_header:
                return cls(content, coding, b"", "the compressed stream is damaged")
        return None

    @property
    def coding_name(self) -> str:
        return "zlib" if self.coding == "deflate" else self.coding

    def read_fields(self) -> Iterable[Field]:
        # The inner content is a field of its own, so that it is searched for labels as any other body is.
        return [Field((), "", "", content=self.inner)]

    def render(self) -> Any:
        if self.problem and not self.inner.data:
            return {"binary": self.coding_name, "bytes": len(self.content.data)}
        return decode(self.inner).shown()

    def searchable_text(self) -> bytes:
        return readable_form(self.inner) or self.inner.data

    def documents(self) -> list[Any]:
        return decode(self.inner).documents()

    def with_documents(self, documents: Iterator[Any]) -> bytes:
        return CODECS[self.coding].encode(decode(self.inner).with_documents(documents))

    def replies(self) -> list[Any]:
        return decode(self.inner).replies()

    def error(self) -> str:
        return decode(self.inner).error()

    def rewritten(self, rewriter: Rewriter) -> bytes:
        # The content is packed anew even if nothing in it changes. gzip's header and any bytes after the stream are
        # never read, so a copy of the original could keep a secret there.
        return CODECS[self.coding].encode(rewriter.content(self.inner, ""))

    @property
    def is_whole(self) -> bool:
        return not self.problem


def _is_large_archive(data: bytes, coding: str) -> bool:
    """Return whether the data is large gzip or zlib that holds no text, such as a .tar.gz. Those are left packed."""
    if len(data) <= _LARGE_ARCHIVE_BYTES or coding == "zstd":
        return False
    try:
        start = decompress(data[:_SAMPLE_BYTES], coding, len(data) * 8)
    except (Truncated, TooLarge) as incomplete:
        start = incomplete.data
    except Corrupt:
        return False
    return not looks_like_text(start)


def is_unreadable(data: bytes) -> bool:
    """Return whether the data is compressed and yields nothing: it is damaged, cut too early or over the limit."""
    if not coding_of(data):
        return False
    decoded = Compressed.read(Content(data))
    return decoded is not None and not decoded.is_whole and not decoded.inner.data


def without_compression(decoded: Decoder) -> Decoder:
    """Return the decoder of what is inside, if the content is compressed and could be unpacked."""
    while isinstance(decoded, Compressed) and decoded.inner.data:
        decoded = decode(decoded.inner)
    return decoded
