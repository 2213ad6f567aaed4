"""Opens a file, sees through gzip and zip, and picks its reader by content."""

import gzip
import io
import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from capsift import progress
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.model import Exchange
from capsift.settings import MB

from . import charles, charles_java, charles_program, charles_xml, har, mitmproxy
from .json_stream import Broken, JsonStream
from .read_context import ReadContext, read_entries

Kind = Literal["json", "zip", "chls", "chlsx", "mitmproxy", "packets", "unknown"]

SUPPORTED = "capsift reads HAR, Charles sessions, mitmproxy flow files and packet captures."
_HEAD = 4096
_GZIP = b"\x1f\x8b"
_PACKET_MAGIC = tuple(
    bytes.fromhex(magic)[::order] for magic in ("a1b2c3d4", "a1b23c4d", "a1b2cd34", "0a0d0d0a") for order in (1, -1)
)
_JSONP = re.compile(r"[\w$.]{1,80}\(")
_DAMAGED_ARCHIVE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile)
# Real traffic compresses ten or twenty times; deflate's own ceiling is about a thousand.
_MAX_RATIO = 200


def kind_of(path: Path) -> Kind:
    """`unknown` may still be one of the rarer packet formats, which only Wireshark can tell."""
    return _kind(_head(path))


def looks_like_capture(path: Path) -> bool:
    """A quick guess from the file's start, for listing a folder."""
    head = _head(path)
    if (kind := _kind(head)) == "json":
        return any(mark in head.replace(b"\0", b"") for mark in (b'"log"', b'"entries"', b'"protocolVersion"'))
    if kind == "zip":
        return b"-meta.json" in head or b".har" in head or path.name.lower().endswith((".chlz", ".har.zip"))
    return kind != "unknown" or path.suffix.lower() in (".cap", ".snoop", ".erf")


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        head = file.read(_HEAD)
    try:
        return zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, _HEAD) if head.startswith(_GZIP) else head
    except zlib.error:
        return head


def _kind(head: bytes) -> Kind:
    if head.startswith(_PACKET_MAGIC):
        return "packets"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "zip"
    if head.startswith(b"\xac\xed\x00\x05"):
        return "chls"
    if re.match(rb"\d{2,10}:\d{1,3}:", head):
        return "mitmproxy"
    text = head.decode(json.detect_encoding(head), "ignore").lstrip()
    if text.startswith(("{", "[")) or re.match(_JSONP.pattern + r'\s*\{\s*"log"', text):
        return "json"
    return "chlsx" if text.startswith("<") and "charles-session" in text else "unknown"


class _Metered(io.RawIOBase):
    """Holds a stream to the size limit, reports progress, and turns a damaged archive into an early end."""

    def __init__(self, stream: io.BufferedIOBase, file: io.BufferedReader, size: int, reading: ReadContext) -> None:
        self._stream, self._file, self._size, self._reading = stream, file, size, reading
        self._given = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._stream.readinto1(buffer)
        except _DAMAGED_ARCHIVE:
            self._reading.note("The compressed data is damaged or breaks off.")
            return 0
        self._given += count
        settings = self._reading.settings
        is_bomb = self._given > settings.max_body_bytes * 2 and self._given > self._file.tell() * _MAX_RATIO
        if is_bomb or self._given > settings.max_capture_mb * MB:
            raise too_large(self._reading)
        progress.report("reading", self._file.tell() / self._size)
        return count


def too_large(reading: ReadContext) -> LimitExceeded:
    return LimitExceeded(
        f"The capture unpacks to more than {reading.settings.max_capture_mb} MB (max_capture_mb), or at a rate that "
        "no real traffic has. Export a part of it, or raise the limit."
    )


def read(path: Path, reading: ReadContext) -> Iterator[Exchange]:
    """The exchanges of an HTTP capture, in the file's order."""
    size = path.stat().st_size
    if size > reading.settings.max_capture_mb * MB:
        raise too_large(reading)
    with path.open("rb") as file:
        head = file.peek(4)
        if _kind(head[:4]) == "zip":
            yield from _read_zip(file, size, path, reading)
            return
        reading.attachment = lambda name: _file_beside(path, name, reading)
        stream = gzip.GzipFile(fileobj=file) if head.startswith(_GZIP) else file
        yield from _read_stream(io.BufferedReader(_Metered(stream, file, size, reading), 1 << 16), path, reading)


def _read_stream(stream: io.BufferedReader, path: Path, reading: ReadContext) -> Iterator[Exchange]:
    match _kind(stream.peek(_HEAD)[:_HEAD]):
        case "json":
            return read_json(stream, reading)
        case "chlsx":
            return charles_xml.read(stream, reading)
        case "chls":
            return _read_java(stream, path, reading)
        case "mitmproxy":
            return mitmproxy.read(stream, reading)
    raise UnsupportedFormat(f"{path.name} holds no capture that can be read in place. Unpack it first. {SUPPORTED}")


def read_json(stream: io.BufferedReader, reading: ReadContext) -> Iterator[Exchange]:
    document = JsonStream(stream, reading)
    count = 0
    try:
        document.skip(_JSONP)
        for exchange in (har.read_log if document.peek() == "{" else _read_list)(document, reading):
            count += 1
            yield exchange
    except Broken as why:
        if not count:
            kind = LimitExceeded if "limit" in str(why) else UnsupportedFormat
            raise kind(f"No entry could be read from the file: {why}. Export it again. {SUPPORTED}") from None
        reading.note(f"The file could be read for {count} entries only, then {why}. Whatever followed is missing.")


def _read_list(document: JsonStream, reading: ReadContext) -> Iterator[Exchange]:
    """A .chlsj, or HAR entries without their log. The first row that looks like either decides."""
    rows, seen = document.items(), []
    for row in rows:
        seen.append(row)
        if har.is_entry(row) or charles.is_transaction(row) or len(seen) > 20:
            break
    if seen and har.is_entry(seen[-1]):
        reading.format, read_row = "har", har.read_entry
    elif not seen or charles.is_transaction(seen[-1]):
        reading.format, reading.producer, read_row = "chlsj", "Charles", charles.read_transaction
    else:
        raise UnsupportedFormat(f"This is a JSON list, but not of requests. {SUPPORTED}")
    yield from read_entries(read_row, chain(seen, rows), reading)


def _read_java(stream: io.BufferedReader, path: Path, reading: ReadContext) -> Iterator[Exchange]:
    transactions, whole = charles_java.parse(stream)
    if not whole:
        with tempfile.TemporaryDirectory() as folder:
            if converted := charles_program.convert(path, Path(folder), reading.settings):
                yield from read(converted, reading)
                return
        if not transactions:
            raise UnsupportedFormat(
                "This Java stream holds no Charles transaction that can be read without Charles. "
                "Export the session from Charles as .chlsj or .har, or point --charles-bin at Charles."
            )
        reading.note(f"The file is damaged or breaks off; {len(transactions)} entries could be read.")
    yield from charles_java.exchanges(transactions, reading)


def _read_zip(file: io.BufferedReader, size: int, path: Path, reading: ReadContext) -> Iterator[Exchange]:
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise UnsupportedFormat(f"{path.name} is a zip archive that is damaged or cut off. Save it again.") from None
    members = archive.infolist()
    if sum(member.file_size for member in members) > reading.settings.max_capture_mb * MB:
        raise too_large(reading)
    if any(m.flag_bits & 1 or m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise UnsupportedFormat(f"{path.name} is encrypted or compressed in an unusual way. Unpack it first.")
    captures = [name for name in archive.namelist() if re.search(r"(?i)(?:^|/)[^./][^/]*\.(?:har|chls[jx]?)$", name)]
    folder = PurePosixPath(captures[0]).parent if captures else PurePosixPath()
    reading.attachment = lambda name: _member(archive, str(folder / name), reading)
    if not members or charles.transaction_members(archive):
        yield from charles.read_archive(archive, reading)
    elif len(captures) == 1:
        member: Any = archive.open(captures[0])
        yield from _read_stream(io.BufferedReader(_Metered(member, file, size, reading), 1 << 16), path, reading)
    else:
        raise UnsupportedFormat(f"The archive holds {len(captures)} captures. Unpack it and open one. {SUPPORTED}")


def _member(archive: zipfile.ZipFile, name: str, reading: ReadContext) -> bytes | None:
    progress.checkpoint()
    try:
        with archive.open(name) as member:
            return member.read(reading.settings.max_body_bytes + 1)
    except (KeyError, *_DAMAGED_ARCHIVE):
        reading.note("Some bodies are missing from the archive, or damaged in it.")
        return None


def _file_beside(capture: Path, name: str, reading: ReadContext) -> bytes | None:
    # Resolving a Windows network path would already contact its host.
    relative = not re.search(r"^[/\\]|[:\0]", name)
    attached = (capture.parent / name).resolve() if relative else None
    if not attached or not attached.is_relative_to(capture.parent.resolve()):
        reading.note("Some attached bodies lie outside the capture's folder and were not read.")
        return None
    try:
        if attached.is_file():
            with attached.open("rb") as file:
                return file.read(min(attached.stat().st_size, reading.settings.max_body_bytes + 1))
        reading.missing_files.append(str(attached))
    except OSError:
        pass
    reading.note("Some attached bodies were not found. Keep the HAR together with the files that were saved beside it.")
    return None
