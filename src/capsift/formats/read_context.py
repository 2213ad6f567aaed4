"""The state of one read of a capture, which every reader is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from capsift.errors import LimitExceeded
from capsift.model import Url
from capsift.settings import MB, Settings

# Real traffic compresses ten or twenty times; deflate's own ceiling is about a thousand.
_MAX_RATIO = 200


class AlreadyRead(NamedTuple):
    """A run of entries that other processes have read: its range in the file, and how many exchanges it gave."""

    start: int = 0
    end: int = 0
    exchange_count: int = 0


@dataclass
class ReadContext:
    """A reader yields exchanges, and records here whatever else it learns."""

    settings: Settings
    path: Path = Path()
    """The file that is read. A reader is given its content, and seldom needs this."""
    format: str = ""
    producer: str = ""
    notes: list[str] = field(default_factory=list)
    """What could not be read, for `coverage`."""
    has_stripped_headers: bool = False
    """Whether the file itself says that cookies and credentials were removed from it."""
    attachment: Callable[[str], bytes | None] = lambda name: None
    """Reads a body that is stored beside the capture or in its archive."""
    member_stream: Callable[[str], BufferedReader] | None = None
    """Opens a member of the capture's archive that is too large to be read at once."""
    missing_files: list[str] = field(default_factory=list)
    """The attachments that were not found."""
    already_read: AlreadyRead = field(default_factory=AlreadyRead)
    """The entries that other processes have read. The content that the reader is given leaves them out."""

    def note(self, text: str) -> None:
        """Add a note on what could not be read, unless the same one is there already."""
        if text not in self.notes:
            self.notes.append(text)

    def is_own_traffic(self, url: str) -> bool:
        """Return whether to leave the request out because it controls Charles, and so carries its password."""
        host = self.settings.control_host
        return host in url and Url.parse(url).host == host and not self.settings.include_control_traffic

    def check_unpacked(self, unpacked: int, packed: int) -> None:
        """Raise LimitExceeded if `packed` bytes of the file unpacked to too much, or at too high a rate."""
        # One repetitive body may compress at any rate, so the rate only counts beyond the size of two bodies.
        is_bomb = unpacked > self.settings.max_body_bytes * 2 and unpacked > packed * _MAX_RATIO
        if is_bomb or unpacked > self.settings.max_capture_mb * MB:
            raise self.too_large()

    def too_large(self) -> LimitExceeded:
        """Return the error for a capture that passes the size limit."""
        return LimitExceeded(
            f"The capture unpacks to more than {self.settings.max_capture_mb} MB (max_capture_mb), or at a rate that "
            "no real traffic has. Export a part of it, or raise the limit."
        )
