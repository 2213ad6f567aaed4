"""Finds the end of a PNG, JPEG or GIF file."""

import re
import struct
import zlib

from . import Data

_PNG_SIGNATURE_SIZE = 8

_JPEG_MARKER_SIZE = 2  # the byte 0xFF and a code
_JPEG_FIRST_MARKER = 0xC0
_JPEG_START_OF_IMAGE = 0xD8
_JPEG_END_OF_IMAGE = 0xD9
_JPEG_START_OF_SCAN = 0xDA
_JPEG_FILL = 0xFF
# Any marker but the stuffed bytes and restart markers that occur inside a scan.
_JPEG_MARKER_AFTER_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")

_GIF_IMAGE, _GIF_EXTENSION, _GIF_TRAILER = b",!;"
_GIF_HAS_PALETTE = 0x80
_GIF_PALETTE_SIZE_BITS = 0x07
_GIF_HEADER_SIZE = 13
_GIF_HEADER_FLAGS = 10
_GIF_IMAGE_HEADER_SIZE = 11  # the image descriptor, and the byte with the LZW code size
_GIF_IMAGE_FLAGS = 9
_GIF_EXTENSION_HEADER_SIZE = 2


def png(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a PNG file.

    Each chunk is its length, its type, its content, and a checksum of the type and the content.
    """
    position = start + _PNG_SIGNATURE_SIZE
    while position < limit:
        length, chunk_type = struct.unpack_from("!I4s", data, position)
        type_start = position + 4
        content_start = type_start + len(chunk_type)
        checksum_start: int = content_start + length
        end = checksum_start + 4
        if end > limit:
            return None
        type_and_content = data[type_start:checksum_start]
        if zlib.crc32(type_and_content) != int.from_bytes(data[checksum_start:end]):
            return None
        if chunk_type == b"IEND":
            return end
        position = end
    return None


def jpeg(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a JPEG file.

    Each segment is a marker and its length. The image data after a scan's segment has no stated length.
    """
    position = start + _JPEG_MARKER_SIZE
    has_scan = False
    while position < limit and data[position] == 0xFF:
        marker = data[position + 1]
        if marker == _JPEG_END_OF_IMAGE:
            return position + _JPEG_MARKER_SIZE if has_scan else None
        is_valid_here = marker >= _JPEG_FIRST_MARKER and marker != _JPEG_START_OF_IMAGE
        if not is_valid_here:
            return None
        if marker == _JPEG_START_OF_SCAN:
            has_scan = True
        position = _jpeg_segment_end(data, position, limit)
    return None


def _jpeg_segment_end(data: Data, position: int, limit: int) -> int:
    """Return where the next marker should be. A scan's image data runs to the next marker, or else to the limit."""
    marker = data[position + 1]
    if marker == _JPEG_FILL:
        return position + 1
    length_start = position + _JPEG_MARKER_SIZE
    end = length_start + int.from_bytes(data[length_start : length_start + 2])  # the length counts its own two bytes
    if marker != _JPEG_START_OF_SCAN:
        return end
    next_marker = _JPEG_MARKER_AFTER_SCAN.search(data, end, limit)
    return next_marker.start() if next_marker else limit


def gif(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a GIF file.

    After the header come its parts, which are images and extensions, and then a trailer of one byte. Each part is a
    header and a chain of blocks.
    """
    part_start = start + _GIF_HEADER_SIZE + _gif_palette_size(flags=data[start + _GIF_HEADER_FLAGS])
    has_image = False
    while part_start < limit and data[part_start] in (_GIF_IMAGE, _GIF_EXTENSION):
        if data[part_start] == _GIF_IMAGE:
            has_image = True
            palette_size = _gif_palette_size(flags=data[part_start + _GIF_IMAGE_FLAGS])
            blocks_start = part_start + _GIF_IMAGE_HEADER_SIZE + palette_size
        else:
            blocks_start = part_start + _GIF_EXTENSION_HEADER_SIZE
        part_start = _gif_blocks_end(data, blocks_start, limit)
    if has_image and data[part_start] == _GIF_TRAILER:
        return part_start + 1
    return None


def _gif_blocks_end(data: Data, position: int, limit: int) -> int:
    """Return the position after a chain of blocks. Each starts with a byte for its size, and the last has size 0."""
    while position < limit and data[position] > 0:
        position += 1 + data[position]
    return position + 1


def _gif_palette_size(flags: int) -> int:
    if not flags & _GIF_HAS_PALETTE:
        return 0
    colours = 2 << (flags & _GIF_PALETTE_SIZE_BITS)  # the bits hold n for 2 ** (n + 1) colours
    return 3 * colours
