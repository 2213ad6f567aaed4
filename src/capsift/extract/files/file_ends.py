"""Follows the structure of a file from its signature to its end, with one function for each format.

Each takes the data, the signature's position and the position where the file must end at the latest. It returns the
file's end, or None if the structure does not hold. On damaged data it may raise struct.error, IndexError or zlib.error.
"""

import mmap
import re
import struct
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

Data = bytes | mmap.mmap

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

# The end of a revision, or the start of another document.
_PDF_BOUNDARY = re.compile(rb"startxref\s+(?P<table_offset>\d{1,12})\s+%%EOF(?:\r\n|\r|\n)?|%PDF-\d\.\d")
_PDF_TABLE = re.compile(rb"\s*(?:xref|\d+ \d+ obj)")

_ZIP_END_RECORD = b"PK\x05\x06"
_ZIP_END_RECORD_SIZE = 22
_ZIP_DIRECTORY_ENTRY = b"PK\x01\x02"
_ZIP64_RECORDS_SIZE = 76
_ZIP_MAX_END_RECORDS = 64

_GZIP_WINDOW_BITS = zlib.MAX_WBITS | 16
_GZIP_STEP = 1 << 16
_GZIP_MAX_INFLATED = 1 << 30

_7Z_START_HEADER_SIZE = 32

_PE_HEADER_POINTER = 0x3C
_PE_FURTHEST_HEADER = 4096
_PE_HEADER_SIZE = 24
_PE_SECTION_ENTRY_SIZE = 40
_PE_MAX_SECTIONS = 96
# The offset, within the optional header, of the entry that locates the code signature. The key is that header's magic
# number, for 32 and for 64 bits.
_PE_CODE_SIGNATURE_ENTRY = {0x10B: 128, 0x20B: 144}

_RIFF_CHUNK_HEADER_SIZE = 8
_RIFF_HEADER_SIZE = 12
_RIFF_CHUNK_ID = re.compile(rb"[\w ]{4}")


class _PeTables(NamedTuple):
    """Where a PE file's headers have the offsets and sizes of its parts, as positions in the data."""

    section_entries: range
    code_signature_entry: int | None


class _ElfHeader(NamedTuple):
    """The two tables are given by their offsets from the start of the file."""

    segment_table: int
    section_table: int
    size: int
    segment_entry_size: int
    segment_count: int
    section_entry_size: int
    section_count: int


class _ElfLayout(NamedTuple):
    header_size: int
    header: str
    """The `struct` format that reads the fields of an `_ElfHeader`."""
    segment: str
    """The `struct` format that reads a segment's offset and size from its entry in the segment table."""


_ELF_32 = _ElfLayout(52, header="28xII4x5H", segment="4xI8xI")
_ELF_64 = _ElfLayout(64, header="32xQQ4x5H", segment="8xQ16xQ")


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
    colours = 2 << (flags & _GIF_PALETTE_SIZE_BITS)
    return 3 * colours


def pdf(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a PDF file: that of the last revision with a valid pointer to its cross-reference table."""
    end = None
    for boundary in _PDF_BOUNDARY.finditer(data, start + len(b"%PDF-1.7"), limit):
        if not boundary["table_offset"]:  # another document starts here
            break
        table = start + int(boundary["table_offset"])
        if table < boundary.start() and _PDF_TABLE.match(data[table : table + 32]):
            end = boundary.end()
    return end


def zip_archive(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a zip archive.

    An archive ends with its directory and an end record, which locates that directory. A member may be an archive
    with an end record of its own, so the right record is the one whose offset, counted from `start`, finds a directory.
    """
    for record in islice(_zip_end_records(data, start, limit), _ZIP_MAX_END_RECORDS):
        directory_size, directory_offset, comment_size = struct.unpack_from("<12xIIH", data, record)
        directory = start + directory_offset
        is_directory = data[directory : directory + len(_ZIP_DIRECTORY_ENTRY)] == _ZIP_DIRECTORY_ENTRY
        gap_before_record = record - (directory + directory_size)
        if is_directory and gap_before_record in (0, _ZIP64_RECORDS_SIZE):
            return int(record + _ZIP_END_RECORD_SIZE + comment_size)
    return None


def _zip_end_records(data: Data, start: int, limit: int) -> Iterator[int]:
    """Yield each position that has the signature of an end record."""
    record = data.find(_ZIP_END_RECORD, start, limit)
    while record >= 0:
        yield record
        record = data.find(_ZIP_END_RECORD, record + len(_ZIP_END_RECORD), limit)


def gzip(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a gzip stream. The length is not stated, so the stream is inflated to its end."""
    inflater = zlib.decompressobj(_GZIP_WINDOW_BITS)
    position = start
    inflated = 0
    while position < limit and inflated < _GZIP_MAX_INFLATED:
        chunk = data[position : min(position + _GZIP_STEP, limit)]
        position += len(chunk)
        inflated += len(inflater.decompress(chunk))
        if inflater.eof:
            return position - len(inflater.unused_data)
    return None


def seven_zip(data: Data, start: int, _limit: int) -> int | None:
    """Return the end of a 7z archive.

    The first 32 bytes locate the archive's header, which is its last part. Both have checksums.
    """
    locator_checksum, locator = struct.unpack_from("<8xI20s", data, start)
    if zlib.crc32(locator) != locator_checksum:
        return None
    header_offset, header_size, header_checksum = struct.unpack("<QQI", locator)
    header = start + _7Z_START_HEADER_SIZE + header_offset
    end: int = header + header_size
    if end > len(data) or zlib.crc32(data[header:end]) != header_checksum:
        return None
    return end


def windows_program(data: Data, start: int, _limit: int) -> int | None:
    """Return the end of a PE file: that of its furthest section, or of its code signature."""
    tables = _pe_tables(data, start)
    if tables is None:
        return None
    part_ends: list[int] = [tables.section_entries.stop]  # the headers end with the table of sections
    for entry in tables.section_entries:
        section_size, section_offset = struct.unpack_from("<16xII", data, entry)
        part_ends.append(start + section_offset + section_size)
    if tables.code_signature_entry is not None:
        signature_offset, signature_size = struct.unpack_from("<II", data, tables.code_signature_entry)
        part_ends.append(start + signature_offset + signature_size)
    return max(part_ends)


def _pe_header(data: Data, start: int) -> int | None:
    """Return the position of the PE header, to which the DOS header at `start` points. None if it is not there."""
    (header_offset,) = struct.unpack_from("<I", data, start + _PE_HEADER_POINTER)
    header: int = start + header_offset
    if header_offset > _PE_FURTHEST_HEADER or data[header : header + 4] != b"PE\0\0":
        return None
    return header


def _pe_tables(data: Data, start: int) -> _PeTables | None:
    """Read the headers, or return None if they are not valid.

    The optional header follows the PE header, and then comes the table of sections.
    """
    header = _pe_header(data, start)
    if header is None:
        return None
    section_count, optional_header_size, magic = struct.unpack_from("<6xH12xH2xH", data, header)
    if magic not in _PE_CODE_SIGNATURE_ENTRY or not 0 < section_count <= _PE_MAX_SECTIONS:
        return None

    optional_header = header + _PE_HEADER_SIZE
    section_table = optional_header + optional_header_size
    section_table_end = section_table + section_count * _PE_SECTION_ENTRY_SIZE
    signature_entry = optional_header + _PE_CODE_SIGNATURE_ENTRY[magic]
    has_signature_entry = signature_entry + struct.calcsize("<II") <= section_table
    return _PeTables(
        section_entries=range(section_table, section_table_end, _PE_SECTION_ENTRY_SIZE),
        code_signature_entry=signature_entry if has_signature_entry else None,
    )


def elf(data: Data, start: int, _limit: int) -> int | None:
    """Return the end of an ELF file: that of its section table, or of its furthest segment."""
    layout = _elf_layout(data, start)
    header = _ElfHeader(*struct.unpack_from(layout.header, data, start))
    is_empty = header.segment_count == 0 and header.section_count == 0
    if header.size != layout.header_size or is_empty or header.segment_table > len(data):
        return None

    section_table_end = start + header.section_table + header.section_entry_size * header.section_count
    part_ends: list[int] = [section_table_end]
    for number in range(header.segment_count):
        entry = start + header.segment_table + number * header.segment_entry_size
        segment_offset, segment_size = struct.unpack_from(layout.segment, data, entry)
        part_ends.append(start + segment_offset + segment_size)
    return max(part_ends)


def _elf_layout(data: Data, start: int) -> _ElfLayout:
    """Return the formats for the word size and the byte order that the file declares."""
    is_64_bit = data[start + 4] == 2
    is_little_endian = data[start + 5] == 1
    layout = _ELF_64 if is_64_bit else _ELF_32
    byte_order = "<" if is_little_endian else ">"
    return _ElfLayout(layout.header_size, byte_order + layout.header, byte_order + layout.segment)


def _riff_chunk_size(data: Data, start: int) -> int:
    return int.from_bytes(data[start + 4 : start + _RIFF_CHUNK_HEADER_SIZE], "little")


def riff(data: Data, start: int, limit: int) -> int | None:
    """Return the end of a RIFF file.

    The header states the size, and the chunks must fill exactly that. Each is padded to an even length.
    """
    end = start + _RIFF_CHUNK_HEADER_SIZE + _riff_chunk_size(data, start)
    position = start + _RIFF_HEADER_SIZE
    if not position < end <= limit:
        return None
    while position < end and _RIFF_CHUNK_ID.fullmatch(data[position : position + 4]):
        size = _riff_chunk_size(data, position)
        position += _RIFF_CHUNK_HEADER_SIZE + size + size % 2
    # The last chunk's padding may be missing.
    if position in (end, end + 1):
        return end
    return None
