"""The formats that exchanges can be read from. Each module registers one.

A reader is chosen by a file's content, never by its name. It need not know about gzip or zip, which `containers`
unpacks, unless its format is itself a zip archive.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from io import BufferedReader
from zipfile import ZipFile

from capsift.formats.read_context import ReadContext
from capsift.model import Exchange
from capsift.registry import Registry

HEAD_BYTES = 4096


class FormatMatch(IntEnum):
    """How well a file fits a format. The reader with the best match reads it; among equals, the first in order."""

    NO = 0
    POSSIBLE = 1
    """It has the syntax, such as JSON, but shows nothing that is particular to the format."""
    LIKELY = 2


@dataclass(frozen=True)
class FileHead:
    """The first `HEAD_BYTES` of a file, unpacked."""

    data: bytes

    @cached_property
    def text(self) -> str:
        """The bytes read as UTF-8, UTF-16 or UTF-32, without leading white space."""
        return self.data.decode(json.detect_encoding(self.data), "ignore").lstrip()


@dataclass(frozen=True)
class Reader:
    """A format that is read as a stream of bytes."""

    title: str
    """The format's name in the sentence "capsift reads ...". Formats may share one."""
    detect: Callable[[FileHead], FormatMatch]
    read: Callable[[BufferedReader, ReadContext], Iterable[Exchange]]
    """Yields the exchanges in the file's order. Raises UnsupportedFormat if the file is not of the format after all."""
    suffixes: tuple[str, ...] = ()
    """The file name suffixes, in lower case. They pick the capture out of a zip archive with other files."""


@dataclass(frozen=True)
class ArchiveReader:
    """A format that is a zip archive. `ReadContext.attachment` reads a member within the size limit."""

    title: str
    detect: Callable[[ZipFile], FormatMatch]
    read: Callable[[ZipFile, ReadContext], Iterable[Exchange]]
    suffixes: tuple[str, ...] = ()
    """The file name suffixes, in lower case.

    An archive with such a name is listed as a capture even if it is damaged.
    """


READERS: Registry[Reader | ArchiveReader] = Registry("reader", __name__)
"""The readers by format name, which open_capture reports unless the reader sets `ReadContext.format` itself."""


def supported_formats() -> str:
    """Return a sentence that lists what capsift reads."""
    titles = dict.fromkeys(reader.title for reader in READERS.values())
    return f"capsift reads {', '.join(titles)} and packet captures."
