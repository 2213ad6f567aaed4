"""FTP transfers: pairs each command with its data connection, in active and passive mode."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from capsift.content.text import to_text
from capsift.extract.credentials.dialogue import Dialogue
from capsift.extract.files.extractors import FILE_EXTRACTORS, ConnectionExtractor, FileSearch
from capsift.extract.files.transfer import TransferredFile, stream_transfer
from capsift.packets.reassembly.connections import TLS, WIRE, Connection

# The four ways to name a data connection's port, here 1025:
#   PORT 10,0,0,1,4,1         227 Entering Passive Mode (10,0,0,1,4,1)
#   EPRT |1|10.0.0.1|1025|    229 Entering Extended Passive Mode (|||1025|)
_ANNOUNCEMENT = re.compile(
    rb"(?im)^(?:(?:227|PORT) \D*(?:\d+,){4}(?P<high_byte>\d{1,3}),(?P<low_byte>\d{1,3})"
    rb"|229 .*?\|\|\|(?P<epsv_port>\d{1,5})\|"
    rb"|EPRT \|\d\|[^|\r\n]*\|(?P<eprt_port>\d{1,5})\|)"
)
# A command that uses a data connection, for a file or a listing; or REST, which sets where the next transfer starts.
_COMMAND = re.compile(
    rb"(?im)^(?:(?:RETR|STOR|STOU|APPE) ?(?P<name>[^\r\n]*)|(?P<listing>LIST|NLST|MLSD)\b|REST (?P<restart_at>\d+))"
)
# The reply that ends a transfer. `Dialogue.outcome_after` gives "failed" for a match without the group `success`.
_LAST_REPLY = re.compile(rb"(?m)^(?:(?P<success>226|250)|426|45[0-2]|55[0-2])[ -]")


class _Announcement(NamedTuple):
    frame: int
    port: int


class _Request(NamedTuple):
    name: str
    is_resumed: bool
    was_aborted: bool
    is_listing: bool
    """Whether it asks for a folder's listing, and not for a file."""


def files(search: FileSearch, control: Connection, dialogue: Dialogue) -> Iterator[TransferredFile]:
    if dialogue.line_protocol != "ftp":
        return
    for announcement, request in _requests(dialogue).items():
        connection = _data_connection(search, control, announcement)
        if connection is None or request.is_listing:
            continue
        file = _file_in(connection, request)
        if file:
            search.handled_connections.add(connection.label)
            yield file


def _file_in(connection: Connection, request: _Request) -> TransferredFile | None:
    """Return the file that a data connection carried, or None if it carried nothing."""
    layer = TLS if TLS in connection.layers else WIRE
    stream = max(connection.half_streams(layer), key=len)  # the direction that carried the file
    if not stream:
        return None
    transfer = stream_transfer(request.name, "ftp", connection, stream, [(0, len(stream))])
    transfer.complete = _was_captured_whole(connection) and not request.is_resumed and not request.was_aborted
    return TransferredFile(transfer, stream.data[:])


def _requests(dialogue: Dialogue) -> dict[_Announcement, _Request]:
    """Pair each command that uses a data connection with the port that was last announced before it."""
    announcements = _announcements(dialogue)
    requests = {}
    is_resumed = False
    for command in _COMMAND.finditer(dialogue.client.data):
        if command["restart_at"]:  # REST with any offset but 0 makes the next transfer start within its file
            is_resumed = bool(command["restart_at"].strip(b"0"))
            continue
        frame = dialogue.client.piece_at(command.start()).frame
        earlier_count = bisect_right(announcements, frame, key=lambda announcement: announcement.frame)
        if earlier_count:
            latest = announcements[earlier_count - 1]
            # If two commands follow one announcement, the first was refused and the second got the connection.
            requests[latest] = _Request(
                name=to_text(command["name"] or b""),
                is_resumed=is_resumed,
                was_aborted=dialogue.outcome_after(command.end(), _LAST_REPLY) == "failed",
                is_listing=bool(command["listing"]),
            )
        is_resumed = False
    return requests


def _announcements(dialogue: Dialogue) -> list[_Announcement]:
    announcements = []
    for stream in (dialogue.client, dialogue.server):
        for line in _ANNOUNCEMENT.finditer(stream.data):
            frame = stream.piece_at(line.start()).frame
            announcements.append(_Announcement(frame, _port_of(line)))
    return sorted(announcements, key=lambda announcement: (announcement.frame, announcement.port))


def _port_of(announcement: re.Match[bytes]) -> int:
    if announcement["high_byte"]:
        return int(announcement["high_byte"]) * 256 + int(announcement["low_byte"])
    return int(announcement["epsv_port"] or announcement["eprt_port"])


def _data_connection(search: FileSearch, control: Connection, announcement: _Announcement) -> Connection | None:
    hosts = {end.address for end in control.ends}
    for connection in search.connections.at_port(announcement.port, announcement.frame):
        if {end.address for end in connection.ends} == hosts:
            return connection
    return None


def _was_captured_whole(connection: Connection) -> bool:
    first, second = connection.half_streams(WIRE)
    return (first.closed or second.closed) and not first.gaps and not second.gaps


FILE_EXTRACTORS.add("ftp", ConnectionExtractor(files), order=10)
