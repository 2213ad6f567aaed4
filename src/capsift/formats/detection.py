"""Tells from a file's content what it holds, and which readers may read it."""

import zipfile
from pathlib import Path
from typing import Literal, NamedTuple

from . import containers, unsupported_files
from .readers import READERS, ArchiveReader, FileHead, FormatMatch, Reader

Kind = Literal["http", "packets", "unknown"]

_PACKET_MAGIC = (
    b"\xa1\xb2\xc3\xd4",  # pcap, in both byte orders
    b"\xd4\xc3\xb2\xa1",
    b"\xa1\xb2\x3c\x4d",  # pcap with nanoseconds
    b"\x4d\x3c\xb2\xa1",
    b"\xa1\xb2\xcd\x34",  # modified pcap
    b"\x34\xcd\xb2\xa1",
    b"\x0a\x0d\x0d\x0a",  # pcapng
)
_RARE_PACKET_SUFFIXES = (".cap", ".snoop", ".erf")
_MAX_MEMBERS_SAMPLED = 50


class Candidate(NamedTuple):
    name: str
    """The reader's name in `READERS`."""
    match: FormatMatch


def candidates(sample: FileHead | zipfile.ZipFile) -> list[Candidate]:
    """Return the readers that may read a stream with this head, or this archive, the best first."""
    matching = []
    for name, reader in READERS.items():
        with READERS.guarding(name):
            match = _match(reader, sample)
            if match:
                matching.append(Candidate(name, match))
    return sorted(matching, key=lambda candidate: candidate.match, reverse=True)


def _match(reader: Reader | ArchiveReader, sample: FileHead | zipfile.ZipFile) -> FormatMatch:
    if isinstance(reader, Reader) and isinstance(sample, FileHead):
        return reader.detect(sample)
    if isinstance(reader, ArchiveReader) and isinstance(sample, zipfile.ZipFile):
        return reader.detect(sample)
    return FormatMatch.NO


def kind_of(path: Path) -> Kind:
    """Return what kind of capture the file is.

    `unknown` may still be one of the rarer packet formats, which only Wireshark can tell.
    """
    head = containers.unpacked_head(path)
    if head.startswith(_PACKET_MAGIC):
        return "packets"
    if containers.is_zip(head) or candidates(FileHead(head)):
        return "http"
    if unsupported_files.of_stream(FileHead(head)):
        return "http"  # reading it then raises an error that says what to do instead
    return "unknown"


def looks_like_capture(path: Path) -> bool:
    """Guess quickly whether the file is a capture, for listing a folder.

    Unlike `kind_of`, it does not take every JSON or zip file for one.
    """
    head = containers.unpacked_head(path)
    if head.startswith(_PACKET_MAGIC):
        return True
    if containers.is_zip(head):
        return _zip_looks_like_capture(path)
    readers = candidates(FileHead(head))
    if readers:
        return readers[0].match == FormatMatch.LIKELY
    return path.suffix.lower() in _RARE_PACKET_SUFFIXES


def _zip_looks_like_capture(path: Path) -> bool:
    name = path.name.lower()
    is_named_as_archive_format = name.endswith(_suffixes_of(ArchiveReader))  # session.chlz
    is_named_as_zipped_capture = name.removesuffix(".zip").endswith(_suffixes_of(Reader))  # session.har.zip
    if is_named_as_archive_format or is_named_as_zipped_capture:
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            matches = [candidate.match for candidate in candidates(archive)]
            return FormatMatch.LIKELY in matches or bool(captures_in(archive))
    except containers.UNREADABLE_ZIP:
        return False


def captures_in(archive: zipfile.ZipFile) -> list[str]:
    """Return the members that are named like a capture. Hidden files, such as those that macOS adds, do not count."""
    suffixes = _suffixes_of(Reader)
    captures = []
    for member in archive.namelist():
        file_name = member.rpartition("/")[2].lower()
        if file_name.endswith(suffixes) and not file_name.startswith("."):
            captures.append(member)
    return captures


def captures_by_content(archive: zipfile.ZipFile) -> list[str]:
    """Return the members that start like a capture, for formats whose suffix (.json, .xml) says nothing."""
    captures = []
    for member in archive.namelist()[:_MAX_MEMBERS_SAMPLED]:
        readers = candidates(FileHead(containers.member_head(archive, member)))
        if readers and readers[0].match == FormatMatch.LIKELY:
            captures.append(member)
    return captures


def _suffixes_of(kind: type[Reader | ArchiveReader]) -> tuple[str, ...]:
    suffixes: list[str] = []
    for reader in READERS.values():
        if isinstance(reader, kind):
            suffixes += reader.suffixes
    return tuple(suffixes)
