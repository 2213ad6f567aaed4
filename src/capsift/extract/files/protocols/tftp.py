"""TFTP transfers, from tshark's exporter."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from capsift.extract.files.extractors import FILE_EXTRACTORS, CaptureExtractor, FileSearch
from capsift.extract.files.transfer import TransferredFile
from capsift.extract.files.tshark_exporter import (
    COPY_NUMBER,
    ExportedFile,
    ExporterRun,
    exported_files,
    name_in_traffic,
)
from capsift.packets.tshark import field_output

_FIELDS = (
    "frame.number",
    "tftp.opcode",
    "tftp.request_frame",
    "tftp.block.full",
    "udp.length",
    "tftp.source_file",
    "tftp.destination_file",
)
_READ_OR_WRITE_REQUEST = ("1", "2")
_DATA = "3"
_UDP_AND_DATA_HEADER_BYTES = 12


@dataclass
class _Request:
    """A request to read or write a file, with the data that followed it."""

    frame: int
    name: str
    size: int = 0
    last_block: int = 0
    last_block_frames: list[int] = field(default_factory=list)
    """There are several if that block was sent again."""

    def add_block(self, frame: int, number: int, size: int) -> None:
        if number > self.last_block:
            self.size += size
            self.last_block = number
            self.last_block_frames = [frame]
        elif number == self.last_block:
            self.last_block_frames.append(frame)


def files(search: FileSearch) -> Iterator[TransferredFile]:
    return exported_files(search, "tftp", ["tftp"], _read_export)


def _read_export(export: ExporterRun) -> Iterator[ExportedFile]:
    """Yield each transfer's file once, with the frame of its own request, though many clients may fetch one name.

    The exporter writes a file whenever it sees a last block, even a repeated one. It numbers the files of one name in
    that order: `a.cfg`, `a(1).cfg` and so on.
    """
    requests = _requests_in(_run_for_packets(export))
    awaiting_file = _in_order_of_last_blocks(requests)
    yielded_request_frames = set()
    for path in sorted(export.paths(), key=_copy_number):
        request = _first_request_for(path, awaiting_file)
        if request is None:
            yield ExportedFile(path, name_in_traffic(path), None)
            continue
        awaiting_file.remove(request)
        is_repeated_file = request.frame in yielded_request_frames
        if not is_repeated_file:
            yielded_request_frames.add(request.frame)
            yield ExportedFile(path, name_in_traffic(path), request.frame)


def _in_order_of_last_blocks(requests: list[_Request]) -> list[_Request]:
    """Return each request once for every time that its last block was sent."""
    by_frame = {frame: request for request in requests for frame in request.last_block_frames}
    return [by_frame[frame] for frame in sorted(by_frame)]


def _copy_number(path: Path) -> int:
    match = COPY_NUMBER.search(path.name)
    return int(match[1]) if match else 0


def _first_request_for(path: Path, requests: list[_Request]) -> _Request | None:
    """Return the first request with the file's name and size. The size passes over transfers that were broken off."""
    name = _base_name(name_in_traffic(path))
    possible_names = (name, COPY_NUMBER.sub("", name))
    size = path.stat().st_size
    for request in requests:
        if request.name in possible_names and request.size == size:
            return request
    return None


def _run_for_packets(export: ExporterRun) -> Iterator[dict[str, str]]:
    """Run the export, and yield the `_FIELDS` of each packet that tshark reads meanwhile."""
    unescape = field_output.unescaper(export.index.settings)
    # In a tunnel, the last UDP header is the one that carries TFTP.
    options = ["-T", "fields", "-E", "occurrence=l", *field_output.selected(_FIELDS)]
    for line in export.run(options):
        values = unescape(line).decode(errors="replace").split("\t")
        yield dict(zip(_FIELDS, values, strict=False))


def _requests_in(packets: Iterable[dict[str, str]]) -> list[_Request]:
    """Return the requests among the packets, each with the blocks of data that followed it."""
    by_frame: dict[str, _Request] = {}
    for packet in packets:
        frame = packet["frame.number"]
        opcode = packet["tftp.opcode"]
        if opcode in _READ_OR_WRITE_REQUEST:
            name = packet["tftp.source_file"] or packet["tftp.destination_file"]
            by_frame[frame] = _Request(int(frame), _base_name(name))
        elif opcode == _DATA and packet["tftp.request_frame"] in by_frame:
            block_number = int(packet["tftp.block.full"] or 0)
            size = int(packet["udp.length"]) - _UDP_AND_DATA_HEADER_BYTES
            by_frame[packet["tftp.request_frame"]].add_block(int(frame), block_number, size)
    return list(by_frame.values())


def _base_name(name: str) -> str:
    return re.split(r"[/\\]", name.strip(" \0"))[-1]


FILE_EXTRACTORS.add("tftp", CaptureExtractor(files), order=40)
