"""Decides whether the search for secrets would find every secret in some content."""

import re

from capsift.codecs.compression import coding_by_magic
from capsift.content.decoder_input import Content
from capsift.content.decoders import Decoder, is_media
from capsift.content.decoders.grpc import Grpc

# Control characters, other than white space, the escape and the separators of text protocols.
_BINARY_CHARACTER = re.compile(r"[\x02-\x08\x0e-\x1a\x80-\x9f]")
_MAX_BINARY_SHARE = 0.01
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_TEXT_TYPE = re.compile(r"text/|charset|json|xml|script|urlencoded", re.IGNORECASE)
_MEDIA_FORMATS = ("image/", "audio/", "video/", "font/", "application/font", "application/wasm")


def is_understood(decoded: Decoder) -> bool:
    """Return whether a search would find every secret in the content.

    An archive or an unknown format may hide some. Pictures, sound and fonts are accepted as they are.
    """
    content = decoded.content
    if isinstance(decoded, Grpc):
        has_unread_message = any(isinstance(item, dict) and "undecodable_bytes" in item for item in decoded.messages)
        return not (decoded.leftover or decoded.has_frame_left_compressed or has_unread_message)
    if not decoded.is_literal:  # a format such as protobuf, whose values only its decoder can read
        return decoded.is_whole
    if decoded.kind == "binary":
        return is_media(content) and not _is_another_format(content.data)
    return _is_text_throughout(content)


def _is_another_format(data: bytes) -> bool:
    """Return whether what is sent as a picture is really something else, such as an archive."""
    import filetype

    mime = filetype.guess_mime(data)
    if mime:
        return not mime.startswith(_MEDIA_FORMATS)
    return bool(coding_by_magic(data))


def _is_text_throughout(content: Content) -> bool:
    """Return whether all of the content is text.

    `Content.is_text` looks only at the start, and a recorder may have written binary data as text.
    """
    text = content.text
    binary_characters = len(_BINARY_CHARACTER.findall(text))
    if binary_characters > _MAX_BINARY_SHARE * len(text):
        return False
    if text.isascii():
        return True
    is_declared_text = bool(_TEXT_TYPE.search(content.content_type)) or content.data.startswith(_UTF16_MARKS)
    if _is_utf8(content.data):
        # A recorder that writes binary data as text puts this character in the place of bytes that are not UTF-8.
        has_replaced_bytes = "\N{REPLACEMENT CHARACTER}" in text
        return is_declared_text or not has_replaced_bytes
    # In a character set such as Latin-1 even binary data decodes, so both signs of text are required.
    return is_declared_text and not binary_characters


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
