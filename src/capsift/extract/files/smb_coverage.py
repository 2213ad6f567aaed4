"""Works out which bytes of each SMB file the capture holds.

tshark's exporter silently fills the parts that it did not see with zeros. So the reads and writes are tracked here.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from .smb_messages import SmbMessage, messages_in

_STATUS_SUCCESS = 0
_HANDLE_OF_PREVIOUS_REQUEST = "ffffffff-ffff-ffff-ffff-ffffffffffff"
"""The handle with which a compounded SMB2 request refers to the file of the request before it."""


@dataclass
class OpenFile:
    name: str = ""
    frame: int = 0
    size: int = 0
    """The size that a message last stated, or 0."""
    ranges: list[tuple[int, int]] = field(default_factory=list)
    """The start and end offset of each read and write. The range is empty if its message was cut off."""
    was_written: bool = False
    was_closed: bool = False

    def is_whole(self, exported_size: int) -> bool:
        """Return whether the reads or writes cover the file from its start to its end.

        The end must be known: a message stated the size, or the file was written and then closed.
        """
        covered = 0
        for start, end in sorted(self.ranges):
            if start > covered:
                return False
            covered = max(covered, end)
        end_is_known = self.size > 0 or (self.was_written and self.was_closed)
        return end_is_known and covered >= max(self.size, exported_size)


class _MessageKey(NamedTuple):
    """What a request and its response have in common."""

    stream: str
    message_id: str


class _HandleKey(NamedTuple):
    stream: str
    """An SMB1 handle is good on its connection only. Empty for SMB2, whose handles span a session's channels."""
    handle: str

    @classmethod
    def of(cls, message: SmbMessage) -> "_HandleKey":
        stream = message.stream if message.protocol == "smb" else ""
        return cls(stream, message.values.get("handle", ""))


class _Tracker:
    """Pairs requests with their responses, and credits each read and write to the file of its handle."""

    def __init__(self) -> None:
        self.files: list[OpenFile] = []
        self._by_handle: dict[_HandleKey, OpenFile] = {}
        self._unanswered: dict[_MessageKey, tuple[SmbMessage, OpenFile]] = {}
        """The requests that await a successful response, each with its file."""
        self._latest_by_stream: dict[str, OpenFile] = {}
        """The file of each TCP stream's latest request."""

    def add(self, message: SmbMessage) -> None:
        key = _MessageKey(message.stream, message.values.get("id", ""))
        if not message.is_response:
            file = self._file_of(message)
            self._unanswered[key] = message, file
            self._latest_by_stream[message.stream] = file
            self._add_request(message, file)
            return
        if key in self._unanswered and message.number("status") == _STATUS_SUCCESS:
            request, file = self._unanswered.pop(key)
            self._add_response(message, request, file)

    def _file_of(self, request: SmbMessage) -> OpenFile:
        handle = request.values.get("handle", "")
        if request.opens_file:
            return OpenFile(request.values.get("name", ""), request.frame)
        if handle == _HANDLE_OF_PREVIOUS_REQUEST and request.stream in self._latest_by_stream:
            return self._latest_by_stream[request.stream]
        return self._by_handle.setdefault(_HandleKey.of(request), OpenFile(frame=request.frame))

    def _add_request(self, request: SmbMessage, file: OpenFile) -> None:
        # The length of a write is read from a field for SMB2. For SMB1 it is the size of the request's data.
        written = request.number("written") or request.data_size
        if written:
            file.was_written = True
            self._add_range(file, request, request.offset, written)
        file.size = request.number("size") or file.size
        if request.closes_file:
            file.was_closed = True

    def _add_response(self, response: SmbMessage, request: SmbMessage, file: OpenFile) -> None:
        if request.opens_file:
            self._by_handle[_HandleKey.of(response)] = file
            # Wireshark 4.6 shows the name only here.
            file.name = file.name or response.values.get("name", "")
        file.size = response.number("size") or file.size
        if response.data_size:
            self._add_range(file, response, request.offset, response.data_size)

    def _add_range(self, file: OpenFile, message: SmbMessage, offset: int, size: int) -> None:
        is_first_data = not file.ranges
        if is_first_data:
            self.files.append(file)
        captured_size = 0 if message.is_cut_off else size
        file.ranges.append((offset, offset + captured_size))


def transferred_files(pdml: Iterable[bytes]) -> list[OpenFile]:
    """Return the files that were read or written, in the order of their first data, with the PDML's frame numbers."""
    tracker = _Tracker()
    for message in messages_in(pdml):
        tracker.add(message)
    return tracker.files
