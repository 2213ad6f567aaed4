"""Finds the end of a program for Windows (PE) or for Unix (ELF)."""

import struct
from typing import NamedTuple

from . import Data

_PE_HEADER_POINTER = 0x3C
_PE_FURTHEST_HEADER = 4096
_PE_HEADER_SIZE = 24
_PE_SECTION_ENTRY_SIZE = 40
_PE_MAX_SECTIONS = 96
# The offset, within the optional header, of the entry that locates the code signature. The key is that header's magic
# number, for 32 and for 64 bits.
_PE_CODE_SIGNATURE_ENTRY = {0x10B: 128, 0x20B: 144}


class _PeTables(NamedTuple):
    """Where a PE file's headers have the offsets and sizes of its parts, as positions in the data."""

    section_entries: range
    code_signature_entry: int | None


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
