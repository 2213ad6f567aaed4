"""The capture's requests, files and logins, gathered once for all the findings of a call."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeVar

from capsift.extract.credentials import packet_logins
from capsift.extract.credentials.login import Login
from capsift.extract.files.collection import ExtractedFile
from capsift.model import Exchange
from capsift.sources.source import Source

T = TypeVar("T")
Link = tuple[str, int]
"""A connection's transport and stream."""

_PAGE_TYPES = ("html", "json", "css", "script", "xml", "image/", "font", "text/plain", "grpc", "proto", "event-stream")


def is_notable(file: ExtractedFile) -> bool:
    """Not one of the parts that pages and API replies are made of."""
    is_upload = file.origin.startswith("upload")
    is_page_part = any(word in file.mime for word in _PAGE_TYPES) and "officedocument" not in file.mime
    return file.source != "http" or is_upload or not is_page_part


class CaptureContents:
    def __init__(self, capture: Source) -> None:
        self.capture = capture
        self.packets = capture.packets.index if capture.packets else None

    @cached_property
    def requests(self) -> list[Exchange]:
        return list(self.capture.store.heads())

    @cached_property
    def files(self) -> list[ExtractedFile]:
        return [file for file, _ in self.capture.files()]

    @cached_property
    def requests_on(self) -> dict[Link, list[Exchange]]:
        return self._by_link(self.requests, lambda exchange: exchange.request_frames or exchange.response_frames)

    @cached_property
    def files_on(self) -> dict[Link, list[ExtractedFile]]:
        return self._by_link(list(filter(is_notable, self.files)), lambda file: file.frames)

    @cached_property
    def logins_on(self) -> dict[Link, list[Login]]:
        logins = packet_logins.logins(self.capture.packets) if self.capture.packets else []
        return self._by_link(logins, lambda login: login.frames)

    def _by_link(self, items: Sequence[T], frames: Callable[[T], list[int]]) -> dict[Link, list[T]]:
        found: dict[Link, list[T]] = {}
        if self.packets and (placed := [(n, frames(item)[0]) for n, item in enumerate(items) if frames(item)]):
            self.packets.db.put("placed", {"number": "BIGINT", "frame": "BIGINT"}, placed)
            query = "SELECT number, transport, stream FROM placed JOIN packets USING (frame) ORDER BY number"
            for number, transport, stream in self.packets.rows(query):
                found.setdefault((transport, stream), []).append(items[number])
        return found
