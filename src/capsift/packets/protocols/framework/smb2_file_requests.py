"""Reads the requests that open, read and write files from the bytes of SMB 2 and 3 connections (MS-SMB2).

tshark's fields are not enough. Depending on its version, they name the file only in the request that opens it or only
in the others, and they do not tell which of a packet's requests a name belongs to.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from capsift import progress
from capsift.framing.half_stream import HalfStream
from capsift.packets.reassembly.connections import WIRE, Connection

from .protocol import SummaryInput

_TREE_CONNECT = 3
_CREATE = 5
_READ = 8
_WRITE = 9

# The signature, and the header's size.
_SIGNATURE = b"\xfeSMB\x40\0"
# Of the header: status, command, the distance to the next message of a compound, and the ids of the message, its tree
# and its session.
_HEADER = struct.Struct("<8xIH6xIQ4xIQ16x")
# Before each message or compound come a zero and three bytes of length.
_LENGTH_BYTES = 4
_STATUS_SUCCESS = 0
# Where these lie in a message's body. A name is given by its offset and its length.
_SHARE_NAME_AT = 4
_FILE_NAME_AT = 44
_USED_HANDLE_AT = 16
_NEW_HANDLE_AT = 64
_HANDLE_BYTES = 16
_SAME_AS_BEFORE = b"\xff" * _HANDLE_BYTES
"""The handle with which a compounded request refers to the file of the request before it."""

# The TCP streams with SMB 2 or 3. `quoted_src` is set in an ICMP error, which only quotes a packet.
_STREAMS = """
SELECT stream FROM packets WHERE transport = 'tcp' AND has_layer(protocols, 'smb2') AND quoted_src IS NULL
GROUP BY stream ORDER BY min(frame)
"""


class _Row(msgspec.Struct):
    server: str
    share: str | None
    file: str
    reads: int
    writes: int
    frame: int


class _Message(NamedTuple):
    stream: HalfStream
    start: int
    status: int
    command: int
    next_offset: int
    id: int
    tree: int
    session: int

    def body(self, offset: int, size: int) -> bytes:
        start = self.start + _HEADER.size + offset
        return self.stream.data[start : start + size]

    def name(self, place: int) -> str:
        """Return the name whose offset and length lie at this place in the body."""
        # The name's offset counts from the start of the header, not of the body.
        start = self.start + int.from_bytes(self.body(place, 2), "little")
        size = int.from_bytes(self.body(place + 2, 2), "little")
        return self.stream.data[start : start + size].decode("utf-16-le", "replace")


def load_file_requests(capture: SummaryInput) -> None:
    """Create the table `smb2_files`, with a row for each time that a file was asked for, and its reads and writes."""
    tracker = _FileTracker()
    for (stream,) in capture.index.rows(_STREAMS):
        progress.checkpoint()
        connection = capture.packets.payloads.get("tcp", stream)
        if connection:
            tracker.add(connection)
    capture.index.db.put_structs("smb2_files", _Row, tracker.rows)


class _FileTracker:
    """Credits each read and write to the file of its handle, which is good on every connection of its session."""

    def __init__(self) -> None:
        self.rows: list[_Row] = []
        self._shares: dict[tuple[int, int], str] = {}
        """By session and tree id."""
        self._open_files: dict[tuple[int, bytes], _Row] = {}
        """By session and handle."""

    def add(self, connection: Connection) -> None:
        server = connection.ends[connection.server].address
        successes = _successes_by_id(connection)
        latest_file = None
        for request in _messages(connection.half_stream(WIRE, connection.client)):
            response = successes.get(request.id)
            if request.command == _TREE_CONNECT:
                self._note_share(request, response)
            elif request.command == _CREATE:
                latest_file = self._open(server, request, response)
            elif request.command in (_READ, _WRITE):
                latest_file = self._file_used_by(request, latest_file)
                if latest_file is None:
                    continue
                if request.command == _READ:
                    latest_file.reads += 1
                else:
                    latest_file.writes += 1

    def _note_share(self, request: _Message, response: _Message | None) -> None:
        if response:
            self._shares[response.session, response.tree] = request.name(_SHARE_NAME_AT)

    def _open(self, server: str, request: _Message, response: _Message | None) -> _Row:
        share = self._shares.get((request.session, request.tree))
        frame = request.stream.piece_at(request.start).frame
        file = _Row(server, share, request.name(_FILE_NAME_AT), reads=0, writes=0, frame=frame)
        self.rows.append(file)
        if response:
            self._open_files[response.session, response.body(_NEW_HANDLE_AT, _HANDLE_BYTES)] = file
        return file

    def _file_used_by(self, request: _Message, latest_file: _Row | None) -> _Row | None:
        """Return the file of a read or a write, or None if the capture lacks the file's opening.

        `latest_file` is that of the connection's previous open, read or write, which `_SAME_AS_BEFORE` stands for.
        """
        handle = request.body(_USED_HANDLE_AT, _HANDLE_BYTES)
        if handle == _SAME_AS_BEFORE:
            return latest_file
        return self._open_files.get((request.session, handle))


def _successes_by_id(connection: Connection) -> dict[int, _Message]:
    responses = _messages(connection.half_stream(WIRE, connection.server))
    return {response.id: response for response in responses if response.status == _STATUS_SUCCESS}


def _messages(stream: HalfStream) -> Iterator[_Message]:
    """Yield the messages that are not encrypted. After lost bytes, reading resumes at the next signature."""
    start = stream.data.find(_SIGNATURE, _LENGTH_BYTES)
    while start >= 0:
        yield from _compound_at(stream, start)
        length = int.from_bytes(stream.data[start - _LENGTH_BYTES + 1 : start])  # the three bytes after the zero
        end, _ = stream.advance(start, length)
        start = stream.data.find(_SIGNATURE, max(end, start + 1))


def _compound_at(stream: HalfStream, start: int) -> Iterator[_Message]:
    while stream.starts_with(_SIGNATURE, start) and start + _HEADER.size <= stream.unbroken_until(start):
        message = _Message(stream, start, *_HEADER.unpack_from(stream.data, start))
        yield message
        if not message.next_offset:
            return
        start += message.next_offset
