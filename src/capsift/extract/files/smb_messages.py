"""Reads SMB messages from tshark's XML output (PDML), which unlike `-T fields` keeps those of one packet apart."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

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


@dataclass
class SmbMessage:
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


def messages_in(pdml: Iterable[bytes]) -> Iterator[SmbMessage]:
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
        self.messages: list[SmbMessage] = []
        self._values: dict[str, str] = {}

    def add_protocol(self, name: bytes) -> None:
        if name in (b"smb", b"smb2"):
            self.messages.append(SmbMessage(name.decode(), int(self._values["frame"]), self._values.get("stream", "")))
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
