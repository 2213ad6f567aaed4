"""Works out which bytes of each SMB file the capture holds.

tshark's exporter silently fills the parts that it did not see with zeros. So the reads and writes are tracked here,
from tshark's XML output (PDML), which unlike `-T fields` keeps the messages of one packet apart.
"""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_PROTOCOL = re.compile(rb'\s*<proto name="([^"]*)"')
_FIELD = re.compile(rb'\s*<field name="([^"]*)"')
_SHOW = re.compile(rb' show="([^"]*)"')
_SIZE = re.compile(rb' size="(\d+)"')
_CUT_OFF = frozenset({b"_ws.short", b"_ws.unreassembled", b"_ws.malformed"})

_PACKET_FIELDS = {b"frame.number": "frame", b"tcp.stream": "stream"}
# SMB2 and SMB1 fields, under common names.
_MESSAGE_FIELDS = {
    b"smb2.cmd": "command",
    b"smb2.msg_id": "id",
    b"smb2.flags.response": "is_response",
    b"smb2.nt_status": "status",
    b"smb2.fid": "handle",
    b"smb2.filename": "name",
    b"smb2.eof": "size",
    b"smb2.file_offset": "offset",
    b"smb2.write_length": "written",
    b"smb.cmd": "command",
    b"smb.mid": "id",
    b"smb.flags.response": "is_response",
    b"smb.nt_status": "status",
    b"smb.fid": "handle",
    b"smb.file": "name",
    b"smb.end_of_file": "size",
    b"smb.file_size": "size",
    b"smb.offset": "offset",
    b"smb.offset_high": "offset_high",
}
_DATA_FIELDS = frozenset({b"smb2.read.blob", b"smb2.read_data", b"smb.file_data"})
# SMB2 has CREATE. SMB1 has OPEN, CREATE, OPEN_ANDX and NT_CREATE_ANDX.
_OPEN_COMMANDS = {"smb2": (0x05,), "smb": (0x02, 0x03, 0x2D, 0xA2)}
_CLOSE_COMMAND = {"smb2": 0x06, "smb": 0x04}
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


@dataclass
class _Message:
    protocol: str
    frame: int
    stream: str
    values: dict[str, str] = field(default_factory=dict)
    data_size: int = 0
    is_cut_off: bool = False

    def number(self, name: str) -> int:
        try:
            return int(self.values.get(name, "0"), 0)
        except ValueError:
            return 0

    @property
    def is_response(self) -> bool:
        return self.values.get("is_response") in ("1", "True")

    @property
    def opens_file(self) -> bool:
        return self.number("command") in _OPEN_COMMANDS[self.protocol]

    @property
    def closes_file(self) -> bool:
        return self.number("command") == _CLOSE_COMMAND[self.protocol]

    @property
    def offset(self) -> int:
        return self.number("offset") + (self.number("offset_high") << 32)


def _messages(pdml: Iterable[bytes]) -> Iterator[_Message]:
    """Yield the SMB messages in tshark's PDML, which has one element to a line."""
    packet = _Packet()
    for line in pdml:
        if line.startswith(b"</packet>"):
            yield from packet.messages
            packet = _Packet()
            continue
        protocol = _PROTOCOL.match(line)
        if protocol:
            packet.add_protocol(protocol[1])
        else:
            packet.add_field(line)


class _Packet:
    """Collects the SMB messages of one packet from its elements."""

    def __init__(self) -> None:
        self.messages: list[_Message] = []
        self._values: dict[str, str] = {}

    def add_protocol(self, name: bytes) -> None:
        if name in (b"smb", b"smb2"):
            self.messages.append(_Message(name.decode(), int(self._values["frame"]), self._values.get("stream", "")))
        if name in _CUT_OFF and self.messages:
            self.messages[-1].is_cut_off = True

    def add_field(self, line: bytes) -> None:
        """Store the line's value if it is a field of interest. Of one that repeats in a message, the first counts."""
        element = _FIELD.match(line)
        if not element:
            return
        name = element[1]
        if name in _PACKET_FIELDS:
            self._values[_PACKET_FIELDS[name]] = _attribute(_SHOW, line)
        elif name in _MESSAGE_FIELDS and self.messages:
            self.messages[-1].values.setdefault(_MESSAGE_FIELDS[name], _attribute(_SHOW, line))
        elif name in _DATA_FIELDS and self.messages:
            self.messages[-1].data_size = int(_attribute(_SIZE, line) or 0)


def _attribute(pattern: re.Pattern[bytes], line: bytes) -> str:
    found = pattern.search(line)
    return html.unescape(found[1].decode(errors="replace")) if found else ""


class _MessageKey(NamedTuple):
    """What a request and its response have in common."""

    stream: str
    message_id: str


class _HandleKey(NamedTuple):
    stream: str
    """An SMB1 handle is good on its connection only. Empty for SMB2, whose handles span a session's channels."""
    handle: str

    @classmethod
    def of(cls, message: _Message) -> "_HandleKey":
        stream = message.stream if message.protocol == "smb" else ""
        return cls(stream, message.values.get("handle", ""))


class _Tracker:
    """Pairs requests with their responses, and credits each read and write to the file of its handle."""

    def __init__(self) -> None:
        self.files: list[OpenFile] = []
        self._by_handle: dict[_HandleKey, OpenFile] = {}
        self._unanswered: dict[_MessageKey, tuple[_Message, OpenFile]] = {}
        """The requests that await a successful response, each with its file."""
        self._latest_by_stream: dict[str, OpenFile] = {}
        """The file of each TCP stream's latest request."""

    def add(self, message: _Message) -> None:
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

    def _file_of(self, request: _Message) -> OpenFile:
        handle = request.values.get("handle", "")
        if request.opens_file:
            return OpenFile(request.values.get("name", ""), request.frame)
        if handle == _HANDLE_OF_PREVIOUS_REQUEST and request.stream in self._latest_by_stream:
            return self._latest_by_stream[request.stream]
        return self._by_handle.setdefault(_HandleKey.of(request), OpenFile(frame=request.frame))

    def _add_request(self, request: _Message, file: OpenFile) -> None:
        # The length of a write is read from a field for SMB2. For SMB1 it is the size of the request's data.
        written = request.number("written") or request.data_size
        if written:
            file.was_written = True
            self._add_range(file, request, request.offset, written)
        file.size = request.number("size") or file.size
        if request.closes_file:
            file.was_closed = True

    def _add_response(self, response: _Message, request: _Message, file: OpenFile) -> None:
        if request.opens_file:
            self._by_handle[_HandleKey.of(response)] = file
            # Wireshark 4.6 shows the name only here.
            file.name = file.name or response.values.get("name", "")
        file.size = response.number("size") or file.size
        if response.data_size:
            self._add_range(file, response, request.offset, response.data_size)

    def _add_range(self, file: OpenFile, message: _Message, offset: int, size: int) -> None:
        is_first_data = not file.ranges
        if is_first_data:
            self.files.append(file)
        captured_size = 0 if message.is_cut_off else size
        file.ranges.append((offset, offset + captured_size))


def transferred_files(pdml: Iterable[bytes]) -> list[OpenFile]:
    """Return the files that were read or written, in the order of their first data, with the PDML's frame numbers."""
    tracker = _Tracker()
    for message in _messages(pdml):
        tracker.add(message)
    return tracker.files
