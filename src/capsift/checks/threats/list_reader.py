"""Reads the file of a threat list, which may be compressed."""

import io
import time
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from capsift import paths, progress
from capsift.codecs import compression
from capsift.content.text import to_text
from capsift.errors import LimitExceeded, UnsupportedFormat
from capsift.settings import Settings
from capsift.wording import counted

from .list_entries import ListEntry
from .list_formats import parse_rows

_ZIP_MAGIC = b"PK\x03\x04"
_ROWS_PER_CHECKPOINT = 4096
_MAX_UNPARSED_LINES_PER_ENTRY = 10


@dataclass
class ThreatList:
    name: str
    saved: float
    """When its file was last changed, in seconds since the epoch."""
    entries: list[ListEntry] = field(default_factory=list)
    unparsed_lines: int = 0

    @property
    def age(self) -> str:
        hours = max(time.time() - self.saved, 0) / 3600
        if hours < 2:
            return f"{hours * 60:.0f} min"
        if hours < 48:
            return f"{hours:.0f} h"
        return f"{hours / 24:.0f} days"

    @property
    def note(self) -> str:
        """A sentence on the list's size and age, to tell the user what was checked against."""
        note = f"The list {self.name} has {counted(len(self.entries), '[entry|entries]')} and is {self.age} old"
        if self.unparsed_lines:
            note += f"; {counted(self.unparsed_lines, '[line was|lines were]')} not understood"
        return note


def load(settings: Settings, path: str | Path) -> ThreatList:
    """Read a list that the user named. Raises a CapsiftError if the path is not allowed, or as `read` does."""
    file = paths.readable(settings, path)
    return read(settings, file, file.name)


def read(settings: Settings, file: Path, name: str) -> ThreatList:
    """Read a threat list. Raises UnsupportedFormat if the file is not one, and LimitExceeded if it is too large."""
    threat_list = ThreatList(name, file.stat().st_mtime)
    text = to_text(_read_unpacked(settings, file, name))
    for number, entries in enumerate(parse_rows(text, name)):
        if number % _ROWS_PER_CHECKPOINT == 0:
            progress.checkpoint()  # raises if the call was cancelled
        if entries:
            threat_list.entries += entries
        else:
            threat_list.unparsed_lines += 1
    if threat_list.unparsed_lines > _MAX_UNPARSED_LINES_PER_ENTRY * len(threat_list.entries):
        raise UnsupportedFormat(
            f"{name} is not a threat list. Give one URL, host, address or TLS fingerprint a line, a hosts file, or CSV."
        )
    return threat_list


def _read_unpacked(settings: Settings, file: Path, name: str) -> bytes:
    if file.stat().st_size > settings.max_body_bytes:
        raise _too_large(settings, name)
    data = file.read_bytes()
    try:
        if data.startswith(_ZIP_MAGIC):
            return _largest_member(settings, data, name)
        coding = compression.coding_by_magic(data)
        if coding:
            return compression.decompress(data, coding, settings.max_body_bytes)
    except compression.TooLarge:
        raise _too_large(settings, name) from None
    except (ValueError, RuntimeError, EOFError, OSError, zlib.error, zipfile.BadZipFile):
        raise UnsupportedFormat(f"The list {name} is a damaged or locked archive. Save it again, unpacked.") from None
    return data


def _largest_member(settings: Settings, zipped: bytes, name: str) -> bytes:
    with zipfile.ZipFile(io.BytesIO(zipped)) as archive:
        largest = max(archive.infolist(), key=lambda member: member.file_size)
        if largest.file_size > settings.max_body_bytes:
            raise _too_large(settings, name)
        if largest.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others unpack without a limit
            raise UnsupportedFormat(f"The list {name} is zipped by an unusual method. Save it again, unpacked.")
        with archive.open(largest) as member:
            return member.read(largest.file_size)  # the stated size may be false, so no more is unpacked


def _too_large(settings: Settings, name: str) -> LimitExceeded:
    return LimitExceeded(f"The list {name} is larger than {settings.max_body_mb} MB (max_body_mb).")
