"""Reads a capture from gzip or zip, within the size limits."""

import gzip
import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from capsift import progress
from capsift.errors import UnsupportedFormat

from . import zip_salvage
from .read_context import AlreadyRead, ReadContext
from .readers import HEAD_BYTES

UNREADABLE_ZIP = (zipfile.BadZipFile, ValueError, NotImplementedError)
"""What opening an archive raises if its directory cannot be read."""
RECOVERED_NOTE = "The archive is damaged or cut off. What could be recovered of it was read; the rest is missing."

_GZIP_MAGIC = b"\x1f\x8b"
# Adding 16 tells zlib to expect a gzip header.
_GZIP_WINDOW = zlib.MAX_WBITS | 16
# An archive starts with the header of a member or, if it has no members, with its end record.
_ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_ZIP_ENCRYPTED = 0x1
_DAMAGED_DATA = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)
# A wrong offset in the directory makes the seek fail with OSError.
_UNREADABLE_MEMBER = (KeyError, OSError, *UNREADABLE_ZIP, *_DAMAGED_DATA)
_BUFFER_BYTES = 1 << 16


def is_zip(head: bytes) -> bool:
    return head.startswith(_ZIP_MAGIC)


def unpacked_head(path: Path) -> bytes:
    """Return the start of the file, or of its content if it is gzipped."""
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    if not head.startswith(_GZIP_MAGIC):
        return head
    try:
        return zlib.decompressobj(_GZIP_WINDOW).decompress(head, HEAD_BYTES)
    except zlib.error:
        return head


def open_stream(file: io.BufferedReader, context: ReadContext) -> io.BufferedReader:
    """Return the file's content from its start, unpacked if it is gzipped.

    The entries that other processes have read (`context.already_read`) are left out.
    """
    file.seek(0)
    if context.already_read.end:
        return _metered(_FileWithGap(file, context.already_read), file, context)
    if file.peek(len(_GZIP_MAGIC)).startswith(_GZIP_MAGIC):
        return _metered(gzip.GzipFile(fileobj=file), file, context)
    return _metered(file, file, context)


@contextmanager
def open_archive(file: io.BufferedReader, context: ReadContext) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive or, if its directory is lost, what can be recovered of it.

    Raises UnsupportedFormat if nothing can, and LimitExceeded if it is too large.
    """
    with ExitStack() as stack:
        try:
            archive = zipfile.ZipFile(file)
        except UNREADABLE_ZIP:
            copy = stack.enter_context(tempfile.TemporaryFile())
            zip_salvage.copy_members(file, copy, context)
            archive = zipfile.ZipFile(copy)
            if not archive.namelist():
                raise damaged_archive(context) from None
            context.note(RECOVERED_NOTE)
            file.seek(0, io.SEEK_END)  # all of it has been unpacked
        context.check_unpacked(sum(member.file_size for member in archive.infolist()), context.path.stat().st_size)
        yield archive


def damaged_archive(context: ReadContext) -> UnsupportedFormat:
    return UnsupportedFormat(f"{context.path.name} is a zip archive that is damaged or cut off. Save it again.")


def is_encrypted(archive: zipfile.ZipFile) -> bool:
    return any(member.flag_bits & _ZIP_ENCRYPTED for member in archive.infolist())


def has_unusual_compression(archive: zipfile.ZipFile) -> bool:
    return any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in archive.infolist())


def open_member(
    archive: zipfile.ZipFile, file: io.BufferedReader, context: ReadContext, name: str
) -> io.BufferedReader:
    """Return a member as a stream. `file` is the one that the archive was opened from."""
    try:
        return _metered(archive.open(name), file, context)
    except _UNREADABLE_MEMBER:
        context.note("Part of the archive is damaged, and could not be read.")
        return _metered(io.BytesIO(), file, context)


def member_head(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return the start of a member, or nothing if it is damaged."""
    with suppress(*_UNREADABLE_MEMBER), archive.open(name) as member:
        return member.read(HEAD_BYTES)
    return b""


def _metered(stream: Any, file: io.BufferedReader, context: ReadContext) -> io.BufferedReader:
    return io.BufferedReader(_MeteredStream(stream, file, context), _BUFFER_BYTES)


class _FileWithGap(io.BufferedIOBase):
    """Reads a file from where it stands, and jumps over one range."""

    def __init__(self, file: io.BufferedReader, gap: AlreadyRead) -> None:
        self._file = file
        self._gap = gap

    def readinto1(self, buffer: Any) -> int:
        before_gap = self._gap.start - self._file.tell()
        if before_gap > 0:
            return self._file.readinto1(memoryview(buffer)[:before_gap])
        if before_gap == 0:
            self._file.seek(self._gap.end)
        return self._file.readinto1(buffer)


class _MeteredStream(io.RawIOBase):
    """Enforces the size limit on a stream, reports progress, and turns damaged compression into an early end."""

    def __init__(self, stream: io.BufferedIOBase, file: io.BufferedReader, context: ReadContext) -> None:
        """`stream` unpacks `file`, or is `file` itself."""
        self._stream = stream
        self._file = file
        self._file_size = context.path.stat().st_size
        self._context = context
        self._unpacked = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto1(buffer)
        except _DAMAGED_DATA:
            self._context.note("The compressed data is damaged or breaks off.")
            return 0
        self._unpacked += count
        packed = self._file.tell()
        self._context.check_unpacked(self._unpacked, packed)
        progress.report("reading", packed / max(self._file_size, 1))
        return count


def read_member(archive: zipfile.ZipFile, folder: PurePosixPath, context: ReadContext, name: str) -> bytes | None:
    """Return a body from that folder of the archive. Returns None, and adds a note, if it is not there.

    At most one byte more than the body limit is read, which lets the caller see that the body is too large.
    """
    progress.checkpoint()
    with suppress(*_UNREADABLE_MEMBER):
        info = archive.getinfo(str(folder / name))
        if info.comment != zip_salvage.INCOMPLETE:
            with archive.open(info) as member:
                return member.read(context.settings.max_body_bytes + 1)
    context.note("Some bodies are missing from the archive, or damaged in it.")
    return None
