"""Loads a capture's requests, files and logins lazily, so that all the findings of one tool call can share them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from capsift.extract.credentials import packet_logins_and_secrets
from capsift.extract.credentials.login import Login
from capsift.extract.files.all_files import ExtractedFile
from capsift.model import Exchange
from capsift.sources.source import Source

T = TypeVar("T")

# A download whose MIME type contains one of these is part of a web page or an API reply.
_ROUTINE_MIME_PARTS = "html json css javascript ecmascript xml image/ font text/plain grpc proto event-stream".split()


class ConnectionId(NamedTuple):
    transport: str
    stream: int


def is_upload(file: ExtractedFile) -> bool:
    return file.origin.startswith("upload")


def is_notable(file: ExtractedFile) -> bool:
    """Return whether the file is worth listing. The downloads that make up web pages and API replies are not."""
    if file.source != "http" or is_upload(file):
        return True
    if "officedocument" in file.mime:  # its MIME type also contains "xml", so it would pass for routine
        return True
    return not any(word in file.mime for word in _ROUTINE_MIME_PARTS)


def first_or_none(items: Sequence[T]) -> T | None:
    if items:
        return items[0]
    return None


class CaptureContents:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.packet_index = source.packets.index if source.packets else None

    @cached_property
    def requests(self) -> list[Exchange]:
        """The capture's exchanges, without their bodies."""
        return list(self.source.store.heads())

    @cached_property
    def files(self) -> list[ExtractedFile]:
        return [file for file, _ in self.source.files()]

    @cached_property
    def notable_files(self) -> list[ExtractedFile]:
        return [file for file in self.files if is_notable(file)]

    @cached_property
    def requests_by_connection(self) -> dict[ConnectionId, list[Exchange]]:
        return self._by_connection(self.requests, lambda exchange: exchange.request_frames or exchange.response_frames)

    @cached_property
    def notable_files_by_connection(self) -> dict[ConnectionId, list[ExtractedFile]]:
        return self._by_connection(self.notable_files, lambda file: file.frames)

    @cached_property
    def logins_by_connection(self) -> dict[ConnectionId, list[Login]]:
        """The logins found in the packets, except those over HTTP, which show up as requests instead."""
        if not self.source.packets:
            return {}
        return self._by_connection(packet_logins_and_secrets.logins(self.source.packets), lambda login: login.frames)

    def _by_connection(self, items: Sequence[T], frames_of: Callable[[T], list[int]]) -> dict[ConnectionId, list[T]]:
        """Group the items by the connection of their first frame. Those without frames are left out."""
        first_frames = []
        for position, item in enumerate(items):
            frames = frames_of(item)
            if frames:
                first_frames.append((position, frames[0]))
        if not self.packet_index or not first_frames:
            return {}
        self.packet_index.db.put("case_items", {"position": "BIGINT", "frame": "BIGINT"}, first_frames)
        query = "SELECT position, transport, stream FROM case_items JOIN packets USING (frame) ORDER BY position"
        groups: dict[ConnectionId, list[T]] = {}
        for position, transport, stream in self.packet_index.rows(query):
            groups.setdefault(ConnectionId(transport, stream), []).append(items[position])
        return groups
