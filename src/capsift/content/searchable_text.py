"""Gives a body as the UTF-8 text that searches and scans read, where that differs from its bytes."""

import re
from urllib.parse import unquote_plus

from .decoder_input import Content
from .decoders import DECODERS, Decoder, decode, json_holding_decoders, read_if_not_literal, try_reading
from .form_syntax import form_pairs
from .text import to_bytes

# A Content-Type with one of these words has binary framing, even if the body looks like text.
_FRAMED_TYPES = ("grpc", "proto", "connect+")
# In a multipart body: a part that starts like gzip, zstd, zlib, MessagePack or CBOR after its headers' blank line, or
# a part with a Content-Transfer-Encoding, which may start so once it is decoded from base64.
_PACKED_PART = re.compile(
    rb"\n\r?\n(?:\x1f\x8b|\x28\xb5|x[\x01\x5e\x9c\xda]|(?!\x89PNG)[\x81-\xbf\xd9\xdc-\xdf])|\n[Cc]ontent-[Tt]ransfer-"
)


def readable_form(content: Content) -> bytes | None:
    """Return the content as UTF-8 text to search, or None if there is only its bytes to search.

    The text differs from the bytes for a format that is not literal, for another character set, and for the escapes
    of forms and JSON. A multipart body with a packed part gives its own bytes, then the text of such parts.
    """
    if content.mime.startswith("multipart/") and _PACKED_PART.search(content.data):
        text_in_parts = concealed_text(content)
        if text_in_parts.strip():
            return content.data + b"\n" + text_in_parts

    readable = _decoded_text(content)
    if readable == content.data:
        return None
    return readable


def _decoded_text(content: Content) -> bytes | None:
    decoded = read_if_not_literal(content)
    if decoded is not None:
        return _rendered_text(decoded)
    if content.is_text and not _has_framed_type(content):
        return _unescaped_text(content)
    return _rendered_text(decode(content))


def concealed_text(content: Content) -> bytes:
    """Return the text that a search of the raw bytes could miss, or no bytes if there is none.

    That is the readable form of content that is not literal, and of such parts in a multipart body.
    """
    decoded = decode(content)
    if not decoded.is_literal:
        return _rendered_text(decoded) or b""
    if decoded.kind != "multipart":
        return b""
    parts = [field.content for field in decoded.fields() if field.content]
    return b"\n".join(map(concealed_text, parts))


def _has_framed_type(content: Content) -> bool:
    mime = content.mime
    for word in _FRAMED_TYPES:
        if word in mime:
            return True
    return False


def _rendered_text(decoded: Decoder) -> bytes | None:
    """Return the decoder's searchable text. None for unknown binary data, and if the decoder raises."""
    if decoded.kind == "binary":
        return None
    with DECODERS.guarding(decoded.kind):
        return decoded.searchable_text()
    return None


def _unescaped_text(content: Content) -> bytes | None:
    """Return the text in UTF-8, without a form's or JSON's escapes. Returns None if it already is like that."""
    data = content.data
    if content.mime.endswith("urlencoded"):
        return to_bytes(_unescaped_form(content))
    # The first test is redundant, but rules out most bodies much faster than the other two.
    has_json_escapes = b"\\" in data and (b"\\u" in data or b"\\/" in data)
    if has_json_escapes:
        text = _unescaped_json(content)
        if text is not None:
            return text
    may_be_utf16 = b"\0" in data[:4]
    is_utf8 = content.charset == "utf-8" or (data.isascii() and not may_be_utf16)
    return None if is_utf8 else to_bytes(content.text)


def _unescaped_json(content: Content) -> bytes | None:
    """Return the text without JSON's escapes, or None if no format that holds JSON fits the content."""
    for decoder_class in json_holding_decoders(content):
        text_without_parsing = decoder_class.unparsed_text(content)
        if text_without_parsing:
            return text_without_parsing
        decoded = try_reading(decoder_class, content)
        if decoded is not None:
            return _rendered_text(decoded)
    return None


def _unescaped_form(content: Content) -> str:
    try:
        return unquote_plus(content.text, errors="strict")
    except UnicodeDecodeError:  # a legacy character set, which may have to be guessed for each value
        return "&".join(map("=".join, form_pairs(content.text, content.content_type)))
