"""Finds whole files inside other bytes. A signature is only a lead: a file's structure must hold to its end."""

import mmap
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from capsift import progress

Data = bytes | mmap.mmap
_MALFORMED = (struct.error, IndexError, zlib.error)
_STEP = 1 << 16
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_PDF_END = re.compile(rb"startxref\s+(\d{1,12})\s+%%EOF(?:\r\n|\r|\n)?|%PDF-\d\.\d")


class Carved(NamedTuple):
    start: int
    end: int
    extension: str


def _png(data: Data, start: int, limit: int) -> int | None:
    at = start + 8
    while at < limit:
        length, kind = struct.unpack_from("!I4s", data, at)
        end = at + 12 + length
        if end > limit or zlib.crc32(data[at + 4 : end - 4]) != int.from_bytes(data[end - 4 : end]):
            return None
        if kind == b"IEND":
            return int(end)
        at = end
    return None


def _jpeg(data: Data, start: int, limit: int) -> int | None:
    at, has_scan = start + 2, False
    while at < limit and data[at] == 0xFF:
        marker = data[at + 1]
        if marker == 0xD9:
            return at + 2 if has_scan else None
        if marker < 0xC0 or marker == 0xD8:
            return None
        at += 1 if marker == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
        if marker == 0xDA:
            following = _JPEG_MARKER.search(data, at, limit)
            at, has_scan = following.start() if following else limit, True
    return None


def _gif(data: Data, start: int, limit: int) -> int | None:
    def palette(flags: int) -> int:
        return 3 << ((flags & 7) + 1) if flags & 0x80 else 0

    at, has_image = start + 13 + palette(data[start + 10]), False
    while at < limit and data[at] in b",!":
        has_image |= data[at] == ord(",")
        at += 11 + palette(data[at + 9]) if data[at] == ord(",") else 2
        while data[at] and at < limit:
            at += data[at] + 1
        at += 1
    return at + 1 if has_image and data[at] == ord(";") else None


def _pdf(data: Data, start: int, limit: int) -> int | None:
    """Each revision ends with a pointer to its cross-reference table. The last whose pointer holds ends the file."""
    end = None
    for found in _PDF_END.finditer(data, start + 8, limit):
        if not found[1]:
            break
        table = start + int(found[1])
        if table < found.start() and re.match(rb"\s*(?:xref|\d+ \d+ obj)", data[table : table + 32]):
            end = found.end()
    return end


def _zip(data: Data, start: int, limit: int) -> int | None:
    at = start
    for _ in range(64):  # a stored member may be an archive itself
        if (at := data.find(b"PK\x05\x06", at + 4, limit)) < 0:
            break
        size, offset, comment = struct.unpack_from("<IIH", data, at + 12)
        if data[start + offset : start + offset + 4] == b"PK\x01\x02" and at - start - offset - size in (0, 76):
            return int(at + 22 + comment)
    return None


def _gzip(data: Data, start: int, limit: int) -> int | None:
    inflater, at, room = zlib.decompressobj(zlib.MAX_WBITS | 16), start, 1 << 30
    while not inflater.eof and at < limit and room > 0:
        chunk = data[at : min(at + _STEP, limit)]
        at += len(chunk)
        room -= len(inflater.decompress(chunk))
    return at - len(inflater.unused_data) if inflater.eof else None


def _seven_zip(data: Data, start: int, _limit: int) -> int | None:
    checksum, offset, size, header_checksum = struct.unpack_from("<IQQI", data, start + 8)
    if zlib.crc32(data[start + 12 : start + 32]) != checksum:
        return None
    end = int(start + 32 + offset + size)
    return end if end <= len(data) and zlib.crc32(data[end - size : end]) == header_checksum else None


def _windows_program(data: Data, start: int, _limit: int) -> int | None:
    header = start + struct.unpack_from("<I", data, start + 0x3C)[0]
    if header - start > 4096 or data[header : header + 4] != b"PE\0\0":
        return None
    sections, optional_size, magic = struct.unpack_from("<2xH12xH2xH", data, header + 4)
    if magic not in (0x10B, 0x20B) or not 0 < sections <= 96:
        return None
    table = header + 24 + optional_size
    ends = [sum(struct.unpack_from("<16xII", data, table + 40 * number)) for number in range(sections)]
    signature = header + 24 + (128 if magic == 0x10B else 144)
    ends += [sum(struct.unpack_from("<II", data, signature))] if signature + 8 <= table else []
    return int(start + max(*ends, table + 40 * sections - start))


def _elf(data: Data, start: int, _limit: int) -> int | None:
    order, is_wide = "<" if data[start + 5] == 1 else ">", data[start + 4] == 2
    programs, sections, header_size, program_size, program_count, section_size, section_count = struct.unpack_from(
        order + ("32xQQ4x5H" if is_wide else "28xII4x5H"), data, start
    )
    if header_size != (64 if is_wide else 52) or not (program_count or section_count) or programs > len(data):
        return None
    layout = order + ("8xQ16xQ" if is_wide else "4xI8xI")
    ends = [sum(struct.unpack_from(layout, data, start + programs + n * program_size)) for n in range(program_count)]
    return int(start + max([*ends, sections + section_size * section_count]))


def _riff(data: Data, start: int, limit: int) -> int | None:
    end, at = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little"), start + 12
    while at < end <= limit and re.fullmatch(rb"[\w ]{4}", data[at : at + 4]):
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        at += 8 + size + size % 2
    return end if at - end in (0, 1) and end > start + 12 else None


_FORMATS: dict[str, tuple[bytes, Callable[[Data, int, int], int | None]]] = {
    "png": (rb"\x89PNG\r\n\x1a\n", _png),
    "jpg": (rb"\xff\xd8\xff[\xc0-\xef\xfe]", _jpeg),
    "gif": (rb"GIF8[79]a", _gif),
    "pdf": (rb"%PDF-\d\.\d", _pdf),
    "zip": (rb"PK\x03\x04", _zip),
    "gz": (rb"\x1f\x8b\x08[\x00-\x1f]", _gzip),
    "7z": (rb"7z\xbc\xaf\x27\x1c", _seven_zip),
    "exe": (rb"MZ.{60}\x00\x00", _windows_program),
    "elf": (rb"\x7fELF[\x01\x02][\x01\x02]\x01", _elf),
    "webp": (rb"RIFF....WEBP", _riff),
    "wav": (rb"RIFF....WAVE", _riff),
}
_SIGNATURES = {extension: re.compile(signature, re.DOTALL) for extension, (signature, _) in _FORMATS.items()}
_MOST_FALSE_LEADS = 1000
"""Of one format. Each may cost a search to the end, so data made of signatures would take quadratic time."""


def carve(data: Data, start: int, end: int, largest: int) -> Iterator[Carved]:
    """The files between these positions, leaving out those inside another."""
    leads = sorted(
        (found.start(), extension)
        for extension, signature in _SIGNATURES.items()
        for found in signature.finditer(data, start, end)
    )
    covered, false_leads = start, dict.fromkeys(_FORMATS, 0)
    for at, extension in leads:
        if at < covered or false_leads[extension] > _MOST_FALSE_LEADS:
            continue
        progress.checkpoint()
        limit = min(end, at + largest)
        try:
            stop = _FORMATS[extension][1](data, at, limit)
        except _MALFORMED:
            stop = None
        if stop is not None and at < stop <= limit:
            covered = stop
            yield Carved(at, stop, extension)
        else:
            false_leads[extension] += extension in ("zip", "pdf", "jpg")
