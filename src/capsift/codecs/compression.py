"""Decompression within a limit, and Content-Encoding as captures really have it."""

import sys
import zlib
from collections.abc import Callable, Iterator

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_STEP = 1 << 20
KEPT_OF_OVERSIZED = 1 << 16
_MAGIC = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}


class Corrupt(ValueError):
    pass


class Incomplete(ValueError):
    """Decompression stopped early. `data` is what it gave until then."""

    def __init__(self, data: bytes) -> None:
        self.data = data


class Truncated(Incomplete):
    pass


class TooLarge(Incomplete):
    pass


def _inflate(data: bytes, window: int) -> Iterator[bytes]:
    inflater = zlib.decompressobj(window)
    while not inflater.eof:
        chunk = inflater.decompress(data, _STEP)
        data = inflater.unconsumed_tail
        if not chunk and not inflater.eof:
            raise EOFError
        yield chunk
        if inflater.eof and inflater.unused_data.startswith(_MAGIC["gzip"]):
            data, inflater = inflater.unused_data, zlib.decompressobj(window)


def _gzip(data: bytes) -> Iterator[bytes]:
    return _inflate(data, zlib.MAX_WBITS | 16)


def _deflate(data: bytes) -> Iterator[bytes]:
    # Servers send "deflate" both with and without the zlib header.
    wrapped = len(data) > 1 and data[0] & 0x0F == 8 and int.from_bytes(data[:2]) % 31 == 0
    return _inflate(data, zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)


def _brotli(data: bytes) -> Iterator[bytes]:
    decompressor = brotli.Decompressor()
    while not decompressor.is_finished():
        chunk = decompressor.process(data, output_buffer_limit=_STEP)
        data = b""
        if not chunk and not decompressor.is_finished():
            raise EOFError
        yield chunk


def _zstd(data: bytes) -> Iterator[bytes]:
    decompressor = zstd.ZstdDecompressor()
    while not decompressor.eof:
        yield decompressor.decompress(data, _STEP)
        data = b""
        if decompressor.eof and decompressor.unused_data:
            data, decompressor = decompressor.unused_data, zstd.ZstdDecompressor()
        elif not decompressor.eof and decompressor.needs_input:
            raise EOFError


CODINGS: dict[str, Callable[[bytes], Iterator[bytes]]] = {
    "gzip": _gzip,
    "deflate": _deflate,
    "br": _brotli,
    "zstd": _zstd,
}


def decompress(data: bytes, coding: str, limit: int) -> bytes:
    chunks: list[bytes] = []
    size = 0
    try:
        for chunk in CODINGS[coding](data):
            chunks.append(chunk)
            size += len(chunk)
            if size > limit:
                raise TooLarge(chunks[0][:KEPT_OF_OVERSIZED])
    except EOFError:
        raise Truncated(b"".join(chunks)) from None
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise Corrupt(str(error)) from None
    return b"".join(chunks)


def coding_by_magic(data: bytes) -> str:
    return next((coding for coding, magic in _MAGIC.items() if data.startswith(magic)), "")
