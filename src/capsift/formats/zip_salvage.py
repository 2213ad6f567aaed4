"""Recovers the members of a zip archive that has lost its directory, which is at the end.

Each member also has a header of its own before its data (APPNOTE 4.3.7), so the members are found by reading forward.
"""

import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from capsift import progress

from .read_context import ReadContext

INCOMPLETE = b"incomplete"
"""The comment of a recovered member that breaks off or fails its checksum."""

_SIGNATURE = b"PK\x03\x04"
_DESCRIPTOR_SIGNATURE = b"PK\x07\x08"
# The fields of `_Header`. The signature, the version, the time and the unpacked size are skipped.
_HEADER = struct.Struct("<6xHH4xII4xHH")
_ENCRYPTED = 0x1
_SIZES_FOLLOW_DATA = 0x8
_CHECKSUM_BYTES = 4
_CHUNK = 1 << 14


class _Header(NamedTuple):
    """The fixed part of a member's header. The name and the extra field follow it, and then the data."""

    flags: int
    method: int
    checksum: int
    packed_size: int
    name_length: int
    extra_length: int

    @property
    def can_be_unpacked(self) -> bool:
        return self.method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) and not self.flags & _ENCRYPTED

    @property
    def has_descriptor(self) -> bool:
        """Whether the checksum and the sizes follow the data, in a descriptor."""
        return bool(self.flags & _SIZES_FOLLOW_DATA)


class _Member(NamedTuple):
    name: str
    header: _Header
    start: int
    """Where its data starts."""


def copy_members(file: IO[bytes], copy: IO[bytes], context: ReadContext) -> None:
    """Write what can be unpacked of the damaged archive in `file` to `copy`, as a sound archive.

    Raises LimitExceeded if it unpacks to too much.
    """
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data, zipfile.ZipFile(copy, "w") as archive:
        _Salvage(data, archive, context).copy_all()


class _Salvage:
    def __init__(self, data: mmap.mmap, archive: zipfile.ZipFile, context: ReadContext) -> None:
        self._data = data
        self._archive = archive
        self._context = context
        self._position = 0
        self._unpacked = 0

    def copy_all(self) -> None:
        names = set()
        for member in self._members():
            if member.name in names:
                continue
            names.add(member.name)
            if len(names) > self._context.settings.max_entries:
                raise self._context.too_large()
            self._copy(member)

    def _members(self) -> Iterator[_Member]:
        """Move to the data of each member that can be unpacked. The search goes on from where the caller stops."""
        while True:
            header_start = self._data.find(_SIGNATURE, self._position)
            if header_start < 0 or header_start + _HEADER.size > len(self._data):
                return
            header = _Header(*_HEADER.unpack_from(self._data, header_start))
            self._position = header_start + _HEADER.size
            name = self._read_name(header)
            if name and header.can_be_unpacked and self._position <= len(self._data):
                yield _Member(name, header, start=self._position)

    def _read_name(self, header: _Header) -> str:
        """Return the member's name, and move past it and the extra field."""
        stored_name = self._data[self._position : self._position + header.name_length].decode(errors="ignore")
        self._position += header.name_length + header.extra_length
        return stored_name.partition("\0")[0]  # as `zipfile` would cut it

    def _copy(self, member: _Member) -> None:
        info = zipfile.ZipInfo(member.name)
        checksum = 0
        chunks = self._inflated() if member.header.method == zipfile.ZIP_DEFLATED else self._stored(member)
        with self._archive.open(info, "w", force_zip64=True) as target:
            for chunk in chunks:
                self._unpacked += len(chunk)
                self._context.check_unpacked(self._unpacked, self._position)
                progress.report("recovering", self._position / len(self._data))
                checksum = zlib.crc32(chunk, checksum)
                target.write(chunk)
        if checksum != self._expected_checksum(member):
            info.comment = INCOMPLETE

    def _inflated(self) -> Iterator[bytes]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)  # the minus tells zlib to expect no header
        while not inflater.eof and self._position < len(self._data):
            packed = self._data[self._position : self._position + _CHUNK]
            try:
                chunk = inflater.decompress(packed)
            except zlib.error:
                return
            self._position += len(packed) - len(inflater.unused_data)
            yield chunk

    def _stored(self, member: _Member) -> Iterator[bytes]:
        """Yield the data of a member that is not compressed, and move past it."""
        end = self._end_of_stored(member)
        while self._position < end:
            chunk = self._data[self._position : min(self._position + _CHUNK, end)]
            self._position += len(chunk)
            yield chunk

    def _end_of_stored(self, member: _Member) -> int:
        """Return where an uncompressed member's data ends. That is the file's end if the file breaks off within it."""
        is_size_unknown = member.header.has_descriptor and not member.header.packed_size
        if is_size_unknown:
            descriptor_start = self._data.find(_DESCRIPTOR_SIGNATURE, member.start)
            return descriptor_start if descriptor_start >= 0 else len(self._data)
        return min(member.start + member.header.packed_size, len(self._data))

    def _expected_checksum(self, member: _Member) -> int | None:
        """Return the checksum from the member's header, or from the descriptor after its data. None if that is lost."""
        if not member.header.has_descriptor:
            return member.header.checksum
        descriptor = self._data[self._position : self._position + len(_DESCRIPTOR_SIGNATURE) + _CHECKSUM_BYTES]
        checksum = descriptor.removeprefix(_DESCRIPTOR_SIGNATURE)[:_CHECKSUM_BYTES]  # the signature is optional
        if len(checksum) < _CHECKSUM_BYTES:
            return None
        return int.from_bytes(checksum, "little")
