"""Finds the end of a zip, gzip or 7z file."""

import struct
import zlib
from collections.abc import Iterator
from itertools import islice

from . import Data

_ZIP_END_RECORD = b"PK\x05\x06"
_ZIP_END_RECORD_SIZE = 22
_ZIP_DIRECTORY_ENTRY = b"PK\x01\x02"
_ZIP64_RECORDS_SIZE = 76
_ZIP_MAX_END_RECORDS = 64

_GZIP_WINDOW_BITS = zlib.MAX_WBITS | 16  # with 16 added, zlib expects gzip's header and trailer
_GZIP_STEP = 1 << 16
_GZIP_MAX_INFLATED = 1 << 30

_7Z_START_HEADER_SIZE = 32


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
