"""Decodes the `text` of a HAR body, which may be hex, base64 with or without its flag, binary as text, or text."""

import json
import re

from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState, Message

from .har_schema import Content

# Media other than SVG, protobuf, gRPC other than its text and JSON forms, PDF and zip.
_BINARY_TYPE = re.compile(
    r"(?:image|audio|video|font)/(?!svg)|application/(?:x-)?(?:protobuf|grpc(?!.*(?:text|json))|pdf|zip)"
)
# Control characters other than white space and escape.
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_CONTROL_SEARCH_CHARS = 65536
_GZIP_IN_BASE64 = "H4sI"


def body_from_text(stored: str, content: Content, message: Message, declared_size: float | None) -> Body:
    """Return the body in the entry's text. It is not yet decompressed."""
    if content.is_binary and (data := _from_hex(stored)):
        return Body(data, BodyState.WHOLE)
    if (content.encoding or content.private_encoding or "").lower() == "base64":
        data = _from_flagged_base64(stored, message, declared_size)
        if data is None:
            return _from_literal_text(stored, declared_size, note="flagged as base64 but is not; kept as text")
        return Body(data, BodyState.WHOLE)
    if _may_be_unflagged_base64(stored, message) and (data := from_base64(stored)):
        return Body(data, BodyState.WHOLE, note="base64 without the flag")
    return _from_literal_text(stored, declared_size)


def _from_literal_text(stored: str, declared_size: float | None, note: str = "") -> Body:
    """Return a body that is stored without an encoding. The note is dropped if the text turns out to be binary."""
    is_binary_as_text = not stored.isascii() and _CONTROL.search(stored, 0, _CONTROL_SEARCH_CHARS)
    if is_binary_as_text:
        return _from_binary_text(stored, declared_size)
    return Body(to_bytes(stored), BodyState.WHOLE, "utf-8", note)


def _from_hex(stored: str) -> bytes | None:
    """Decode hex, or a JSON list of chunks of hex. None if it is neither."""
    try:
        if stored.startswith("["):
            stored = "".join(json.loads(stored))
        return bytes.fromhex(stored)
    except (ValueError, TypeError, RecursionError):
        return None


def _from_flagged_base64(stored: str, message: Message, declared_size: float | None) -> bytes | None:
    """Decode a body that is flagged as base64.

    Returns None if the text is not base64, or is plain text that only happens to decode.
    """
    if " " in stored:
        return None
    decoded = from_base64(stored)
    if not decoded:
        return decoded
    # HAR declares the size after decoding. If that is the stored text's own length, the text is probably plain.
    stored_has_declared_size = len(stored) == declared_size
    text_decodes_to_garbage = message.mime.startswith("text/") and not printable(decoded)
    if stored_has_declared_size and text_decodes_to_garbage:
        return None
    return decoded


def _may_be_unflagged_base64(stored: str, message: Message) -> bool:
    """Return whether the text could be base64, and the message says that its body is binary or gzipped."""
    is_gzip = stored.startswith(_GZIP_IN_BASE64) and message.header("content-encoding")
    if not is_gzip and not _BINARY_TYPE.match(message.mime):
        return False
    return len(stored) % 4 == 0 and " " not in stored


def _from_binary_text(stored: str, declared_size: float | None) -> Body:
    """Return a binary body that the exporter wrote as text: with one character for each byte, or as UTF-8.

    It is taken for UTF-8 if that gives the declared size. Otherwise a replacement character shows that bytes were
    lost, and a character that does not fit in a byte shows UTF-8.
    """
    as_utf8 = to_bytes(stored)
    if len(as_utf8) == declared_size:
        return Body(as_utf8, BodyState.WHOLE, "utf-8")
    if "\N{REPLACEMENT CHARACTER}" in stored:
        return Body(as_utf8, BodyState.CUT, "utf-8", "the exporter wrote binary as text and lost bytes")
    if max(stored) > "\xff":
        return Body(as_utf8, BodyState.WHOLE, "utf-8")
    return Body(stored.encode("latin-1"), BodyState.WHOLE)  # one character for each byte
