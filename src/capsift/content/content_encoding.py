"""Content-Encoding as captures really have it."""

from capsift.codecs.compression import (
    CODINGS,
    KEPT_OF_OVERSIZED,
    Corrupt,
    TooLarge,
    Truncated,
    coding_by_magic,
    decompress,
)
from capsift.content.text import looks_like_text
from capsift.model import Body, BodyState

MAX_NESTING = 8


_ALIASES = {"x-gzip": "gzip", "brotli": "br", "zlib": "deflate"}


def unpack(data: bytes, content_encoding: str, limit: int, *, maybe_decoded: bool = True) -> Body:
    """The body behind a Content-Encoding header. The header is a claim: the bytes decide.

    Most exporters decode the body and keep the header; `maybe_decoded` is False for bytes as they were on the wire.
    """
    if not data:
        return Body()
    if len(data) > limit:
        return _oversized(data[:KEPT_OF_OVERSIZED], limit)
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
