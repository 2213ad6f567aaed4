"""Decompression within a limit."""

import sys
import zlib
from collections.abc import Generator, Iterator

import brotli

from .codec import CODECS, Codec

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

CHUNK_BYTES = 1 << 20
KEPT_OF_OVERSIZED = 1 << 16
"""How many bytes are kept from the start of data that is past its limit."""
GZIP_MAGIC = b"\x1f\x8b"

_LARGEST_VALUE_MB = 16
_FED_BYTES = 1 << 16


class Corrupt(ValueError):
    """The data is not valid in the coding."""


class Incomplete(ValueError):
    """Decompression stopped early. `data` is what it gave until then."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Truncated(Incomplete):
    """The compressed stream breaks off."""


class TooLarge(Incomplete):
    """The data unpacks to more than the limit. `data` is only its start, of at most `KEPT_OF_OVERSIZED` bytes."""


class CompressionCodec(Codec):
    """A compression, named as in a Content-Encoding header."""

    is_binary = True

    def chunks(self, compressed: bytes) -> Iterator[bytes]:
        """Yield the data in chunks of about `CHUNK_BYTES` at most. Raises EOFError if the stream breaks off."""
        raise NotImplementedError

    def decompress(self, compressed: bytes, limit: int) -> bytes:
        """Return the decompressed data. Raises Corrupt, Truncated, or TooLarge for more than `limit` bytes."""
        chunks: list[bytes] = []
        size = 0
        try:
            for chunk in self.chunks(compressed):
                chunks.append(chunk)
                size += len(chunk)
                if size > limit:
                    beginning = b"".join(chunks[:2])  # joining all of them would double the memory
                    raise TooLarge(beginning[:KEPT_OF_OVERSIZED])
        except EOFError:
            raise Truncated(b"".join(chunks)) from None
        except (zlib.error, brotli.error, zstd.ZstdError) as error:
            raise Corrupt(str(error)) from None
        return b"".join(chunks)

    def decode(self, encoded: bytes) -> bytes:
        try:
            return self.decompress(encoded, _LARGEST_VALUE_MB << 20)
        except Incomplete:
            raise Corrupt(f"the stream breaks off, or unpacks to more than {_LARGEST_VALUE_MB} MB") from None

    def may_be(self, encoded: bytes) -> bool:
        return encoded.startswith(self.magic)


def is_supported(coding: str) -> bool:
    return isinstance(CODECS.get(coding), CompressionCodec)


def decompress(data: bytes, coding: str, limit: int) -> bytes:
    """Return the decompressed data.

    Raises Corrupt for bad data or an unknown coding, Truncated if it ends early, and TooLarge for more than `limit`
    bytes.
    """
    codec = CODECS.get(coding)
    if not isinstance(codec, CompressionCodec):
        raise Corrupt("not supported")
    try:
        return codec.decompress(data, limit)
    except (Corrupt, Incomplete):
        raise
    except Exception as error:
        CODECS.report_failure(coding, error)
        raise Corrupt("its codec failed") from None


def coding_by_magic(data: bytes) -> str:
    """Return the coding whose magic number the data starts with, or an empty string."""
    for codec in CODECS.with_magic:
        if data.startswith(codec.magic):
            return codec.name
    return ""


def inflate(data: bytes, window_bits: int) -> Iterator[bytes]:
    """Yield the chunks of a zlib, gzip or raw deflate stream, as zlib's `window_bits` selects.

    Raises EOFError if the stream breaks off.
    """
    member_end = yield from _inflate_member(data, 0, window_bits)
    while data.startswith(GZIP_MAGIC, member_end):  # gzip allows several streams, its members, in a row
        member_end = yield from _inflate_member(data, member_end, window_bits)


def _inflate_member(data: bytes, start: int, window_bits: int) -> Generator[bytes, None, int]:
    """Yield the chunks of the one stream that begins at `start`, and return where it ends."""
    inflater = zlib.decompressobj(window_bits)
    position = start
    while True:
        # zlib copies the input that it has not used, so it is given little at a time.
        fed = data[position : position + _FED_BYTES]
        chunk = inflater.decompress(fed, CHUNK_BYTES)
        if chunk:
            yield chunk
        if inflater.eof:
            return position + len(fed) - len(inflater.unused_data)
        if not fed and not chunk:  # the input is used up, and zlib holds no more output
            raise EOFError
        position += len(fed) - len(inflater.unconsumed_tail)
