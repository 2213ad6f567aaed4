"""Converts between bytes and text."""

import re

import msgspec
from w3lib.encoding import html_to_unicode

from capsift.codecs.printable import CONTROL_BYTES

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_SAMPLE_BYTES = 512
# Text protocols divide their records with ASCII's four separators, and STOMP ends a frame with NUL.
_SEPARATORS = re.compile(rb"[\x1c-\x1f]|\x00(?=\n*(?:\Z|[A-Z]{3,}\r?\n))")
# How such a protocol starts: with two printable characters, a digit and a separator, or an empty comment of SSE.
# A binary format such as protobuf may use the separators' bytes as lengths. It seldom starts in these ways, since its
# second byte is usually such a length.
_SEPARATED_START = re.compile(rb"\x1e?[ -~]{2}|[0-9]\x1e|:\r?\n")
# The first byte of a map or an array in MessagePack or CBOR.
_PACKED_START = re.compile(rb"[\x80-\xbf\xd9\xdc-\xdf]")
_PACKED_TYPE = re.compile(r"msgpack|messagepack|cbor", re.IGNORECASE)
# A CBOR map and its first key. A short string's header is `_CBOR_EMPTY_STRING` plus its length.
_CBOR_MAP = re.compile(rb"[\xa1-\xb7](?P<key_header>[\x62-\x77])(?P<key>\w+)")
_CBOR_EMPTY_STRING = 0x60
_MIN_PACKED_BYTES = 8


def to_text(data: bytes, content_type: str = "") -> str:
    """Decode as a browser would: by byte-order mark, header, the document's own label, or content."""
    _, text = html_to_unicode(content_type or None, data)
    return text


def to_bytes(text: str) -> bytes:
    """Encode as UTF-8, with U+FFFD for a lone surrogate, which JSON and Java strings can hold."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def well_formed(text: str) -> str:
    """Return the text with U+FFFD for each lone surrogate, so that it can be encoded."""
    if text.isascii():
        return text
    return to_bytes(text).decode()


def looks_like_text(data: bytes, content_type: str = "") -> bool:
    """Return whether the data starts without control characters other than separators, or is marked as UTF-16.

    MessagePack and CBOR are not text, even where they have no control characters.
    """
    sample = data[:_SAMPLE_BYTES]
    if _has_no_controls(sample):
        is_packed = _PACKED_START.match(sample) and _is_packed(data, content_type)
        return not is_packed
    is_text_with_separators = _SEPARATED_START.match(sample) and _has_no_controls(_SEPARATORS.sub(b"", sample))
    if is_text_with_separators:
        return True
    return sample.startswith(_UTF16_MARKS) or "utf-16" in content_type.lower()


def _has_no_controls(sample: bytes) -> bool:
    without_controls = sample.translate(None, CONTROL_BYTES)
    return len(without_controls) == len(sample)


def _is_packed(data: bytes, content_type: str) -> bool:
    """Return whether the data is MessagePack or CBOR.

    A document in either format that holds only strings has no control byte, so it resembles text in a legacy charset.
    """
    if _PACKED_TYPE.search(content_type):
        return True
    if len(data) < _MIN_PACKED_BYTES:
        return False
    cbor = _CBOR_MAP.match(data)
    if cbor and not content_type.lower().startswith("text/"):
        declared_key_length = cbor["key_header"][0] - _CBOR_EMPTY_STRING
        return len(cbor["key"]) >= declared_key_length
    try:
        return isinstance(msgspec.msgpack.decode(data), dict | list)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False
