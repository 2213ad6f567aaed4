"""Runs the file extractors on a packet capture, and keeps their files with its index."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import msgspec

from capsift import progress
from capsift.component_failures import FailureLog
from capsift.extract.credentials.dialogue import Dialogue
from capsift.packets.capture import PacketCapture
from capsift.packets.reassembly.connections import TLS, WIRE, Connection

from .extractors import FILE_EXTRACTORS, CaptureExtractor, ConnectionExtractor, FileSearch
from .transfer import CARVED, Transfer, TransferredFile

_LISTING = "listing"


class _StoredFile(msgspec.Struct):
    transfer: Transfer
    sha256: str
    """Also the name of the file that holds its content."""


class _Listing(msgspec.Struct):
    files: list[_StoredFile]
    failure_notes: list[str]


def files(packets: PacketCapture) -> Iterator[TransferredFile]:
    """Yield the files outside HTTP, in the order of their frames."""
    rebuild_if_changed = [packets.index.settings.max_body_mb, list(FILE_EXTRACTORS)]
    folder = packets.index.part("transfers", lambda draft: _store_files(packets, draft), rebuild_if_changed)
    listing = msgspec.msgpack.decode((folder / _LISTING).read_bytes(), type=_Listing)
    FailureLog.repeat(listing.failure_notes)
    for stored in listing.files:
        yield TransferredFile(stored.transfer, (folder / stored.sha256).read_bytes())


def _store_files(packets: PacketCapture, folder: Path) -> None:
    search = FileSearch(packets.index, packets.payloads, scratch=folder)
    stored = []
    with FailureLog() as failures:
        for transfer, data in _run_extractors(search):
            file = folder / hashlib.sha256(data).hexdigest()
            if transfer.source == CARVED and file.exists():
                continue  # carving runs last, and this content has been stored already
            file.write_bytes(data)
            stored.append(_StoredFile(transfer, file.name))
    stored.sort(key=lambda stored_file: stored_file.transfer.frames[:1])
    (folder / _LISTING).write_bytes(msgspec.msgpack.encode(_Listing(stored, failures.notes)))


def _run_extractors(search: FileSearch) -> Iterator[TransferredFile]:
    for number, connection in enumerate(search.connections):
        progress.report("finding files", number / len(search.connections))
        for dialogue in _tcp_dialogues(connection):
            yield from _run_connection_extractors(search, connection, dialogue)
    for name, extractor in FILE_EXTRACTORS.items():
        if isinstance(extractor, CaptureExtractor):
            with FILE_EXTRACTORS.guarding(name):
                yield from extractor.find(search)


def _run_connection_extractors(
    search: FileSearch, connection: Connection, dialogue: Dialogue
) -> Iterator[TransferredFile]:
    for name, extractor in FILE_EXTRACTORS.components().items():
        if isinstance(extractor, ConnectionExtractor):
            with FILE_EXTRACTORS.guarding(name):
                yield from extractor.find(search, connection, dialogue)


def _tcp_dialogues(connection: Connection) -> Iterator[Dialogue]:
    if connection.transport != "tcp":
        return
    client = connection.client
    server = connection.server
    for layer in (WIRE, TLS):
        if layer in connection.layers:
            streams = connection.half_streams(layer)
            yield Dialogue(streams[client], streams[server], connection.ends[server].port)
