"""Converts between bytes and text."""

from w3lib.encoding import html_to_unicode

from capsift.codecs.printable import CONTROL_BYTES

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_SAMPLE_BYTES = 512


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
    """Return whether the data starts without control characters, or is marked as UTF-16."""
    sample = data[:_SAMPLE_BYTES]
    if len(sample.translate(None, CONTROL_BYTES)) == len(sample):
        return True
    return sample.startswith(_UTF16_MARKS) or "utf-16" in content_type.lower()
