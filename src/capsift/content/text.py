"""Between bytes and text."""

from w3lib.encoding import html_to_unicode

from capsift.codecs.printable import CONTROL_BYTES

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")


def to_text(data: bytes, content_type: str = "") -> str:
    """Decode as a browser would: by byte-order mark, header, the document's own label, or content."""
    return html_to_unicode(content_type or None, data)[1]


def to_bytes(text: str) -> bytes:
    """UTF-8, with U+FFFD for a lone surrogate, which JSON and Java strings can hold."""
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()


def well_formed(text: str) -> str:
    return text if text.isascii() else to_bytes(text).decode()


def looks_like_text(data: bytes, content_type: str = "") -> bool:
    start = data[:512]
    if len(start.translate(None, CONTROL_BYTES)) == len(start):
        return True
    return start.startswith(_UTF16_MARKS) or "utf-16" in content_type.lower()
