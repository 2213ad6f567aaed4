"""Removes a body's Content-Encoding, allowing for what exporters and servers really do with that header."""

from capsift.codecs.compression import (
    KEPT_OF_OVERSIZED,
    Corrupt,
    TooLarge,
    Truncated,
    coding_by_magic,
    decompress,
    is_supported,
)
from capsift.model import Body, BodyState

from .decoder_input import MAX_NESTING
from .text import looks_like_text

_ALIASES = {"x-gzip": "gzip", "brotli": "br", "zlib": "deflate"}
_NO_CODING = ("", "identity", "none")


def unpack(data: bytes, content_encoding: str, limit: int, *, maybe_decoded: bool = True) -> Body:
    """Return the body with its Content-Encoding removed. Where the header and the bytes disagree, the bytes decide.

    Most exporters decode the body and keep the header; `maybe_decoded` is False for bytes as they were on the wire.
    """
    if not data:
        return Body()
    if len(data) > limit:
        return _oversized(data[:KEPT_OF_OVERSIZED], limit)
    return _without_codings(data, _claimed_codings(content_encoding), limit, maybe_decoded)


def _without_codings(data: bytes, claimed_codings: list[str], limit: int, maybe_decoded: bool) -> Body:
    """Undo the codings, the last one first. A coding that the data turns out not to have is skipped."""
    removed: list[str] = []
    for claimed in reversed(claimed_codings):
        coding = coding_by_magic(data) or claimed
        try:
            data = _decompress(data, coding, limit)
        except TooLarge as error:
            return _oversized(error.data, limit)
        except (Corrupt, Truncated) as error:
            if _is_surely_compressed(data, maybe_decoded):  # otherwise the header is wrong, and nothing is damaged
                return _damaged(data, coding, error)
        else:
            removed.append(coding)

    body = Body(data, BodyState.WHOLE if data else BodyState.EMPTY)
    if removed:
        body.note = f"decoded from {', '.join(removed)}"
    return body


def _is_surely_compressed(data: bytes, maybe_decoded: bool) -> bool:
    """Return whether the data has a coding's magic number, or is binary and still as it was on the wire."""
    if coding_by_magic(data):
        return True
    return not maybe_decoded and not looks_like_text(data)


def _claimed_codings(content_encoding: str) -> list[str]:
    """Return the codings in the order in which they were applied."""
    codings = []
    for item in content_encoding.lower().split(","):
        name = item.strip()
        if name not in _NO_CODING:
            codings.append(_ALIASES.get(name, name))
    return codings[-MAX_NESTING:]


def _decompress(data: bytes, coding: str, limit: int) -> bytes:
    unpacked = decompress(data, coding, limit)
    # Raw deflate and brotli have no magic number, and a short text can pass for a stream of either.
    # Such a text gives itself away by shrinking to less than half.
    if looks_like_text(data) and data.isascii() and len(unpacked) < len(data) / 2:
        raise Corrupt("not compressed")
    return unpacked


def _damaged(data: bytes, coding: str, error: Corrupt | Truncated) -> Body:
    """Return what can be kept of a compressed body that did not decompress."""
    if isinstance(error, Truncated) and error.data:
        return Body(error.data, BodyState.CUT, note=f"the {coding} stream breaks off")
    reason = f"corrupt {coding}" if is_supported(coding) else "unknown content encoding"
    return Body(data, BodyState.WHOLE, note=f"{reason}; the bytes are kept as captured", undecodable=True)


def _oversized(start: bytes, limit: int) -> Body:
    note = f"larger than the limit of {limit >> 20} MB (max_body_mb); only its start is kept"
    return Body(start, BodyState.CUT, note=note)
