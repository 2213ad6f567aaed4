"""Decompression within a limit, and Content-Encoding as captures really have it."""

import sys
import zlib
from collections.abc import Callable, Iterator

import brotli

from capsift.model import Body, BodyState

from .text import looks_like_text

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_NESTING = 8
_STEP = 1 << 20
_KEPT_OF_OVERSIZED = 1 << 16
_MAGIC = {"gzip": b"\x1f\x8b", "zstd": b"\x28\xb5\x2f\xfd"}
_ALIASES = {"x-gzip": "gzip", "brotli": "br", "zlib": "deflate"}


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
                raise TooLarge(chunks[0][:_KEPT_OF_OVERSIZED])
    except EOFError:
        raise Truncated(b"".join(chunks)) from None
    except (zlib.error, brotli.error, zstd.ZstdError) as error:
        raise Corrupt(str(error)) from None
    return b"".join(chunks)


def coding_by_magic(data: bytes) -> str:
    return next((coding for coding, magic in _MAGIC.items() if data.startswith(magic)), "")


def unpack(data: bytes, content_encoding: str, limit: int, *, maybe_decoded: bool = True) -> Body:
    """The body behind a Content-Encoding header. The header is a claim: the bytes decide.

    Most exporters decode the body and keep the header; `maybe_decoded` is False for bytes as they were on the wire.
    """
    if not data:
        return Body()
    if len(data) > limit:
        return _oversized(data[:_KEPT_OF_OVERSIZED], limit)
    names = (name.strip() for name in content_encoding.lower().split(","))
    claimed = [_ALIASES.get(name, name) for name in names if name not in ("", "identity", "none")]
    removed: list[str] = []
    for claim in reversed(claimed[-MAX_NESTING:]):
        coding = coding_by_magic(data) or claim
        try:
            data = _remove(data, coding, limit)
        except TooLarge as error:
            return _oversized(error.data, limit)
        except (Corrupt, Truncated) as error:
            if body := _salvage(data, coding, error, maybe_decoded):
                return body
        else:
            removed.append(coding)
    state = BodyState.WHOLE if data else BodyState.EMPTY
    return Body(data, state, note=f"decoded from {', '.join(removed)}" if removed else "")


def _remove(data: bytes, coding: str, limit: int) -> bytes:
    if coding not in CODINGS:
        raise Corrupt("not supported")
    unpacked = decompress(data, coding, limit)
    # Raw deflate and brotli have no magic number, and a short text can pass for a stream of either.
    if looks_like_text(data) and data.isascii() and len(unpacked) < len(data) / 2:
        raise Corrupt("not compressed")
    return unpacked


def _salvage(data: bytes, coding: str, error: ValueError, maybe_decoded: bool) -> Body | None:
    """What to keep of a body that did not decompress; None if it was not compressed after all."""
    if not coding_by_magic(data) and (looks_like_text(data) or maybe_decoded):
        return None
    if isinstance(error, Truncated) and error.data:
        return Body(error.data, BodyState.CUT, note=f"the {coding} stream breaks off")
    reason = f"corrupt {coding}" if coding in CODINGS else "unknown content encoding"
    return Body(data, BodyState.WHOLE, note=f"{reason}; the bytes are kept as captured", undecodable=True)


def _oversized(start: bytes, limit: int) -> Body:
    note = f"larger than the limit of {limit >> 20} MB (max_body_mb); only its start is kept"
    return Body(start, BodyState.CUT, note=note)
