"""Runs one of tshark's object exporters, which put together the files of SMB, TFTP and DICOM."""

import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from capsift.packets.index.packet_index import Excerpt, PacketIndex
from capsift.packets.reassembly.capture_excerpts import with_context
from capsift.packets.reassembly.connections import Endpoint
from capsift.packets.tshark import capabilities, programs

from .extractors import FileSearch
from .transfer import Transfer, TransferredFile

COPY_NUMBER = re.compile(r"\((\d+)\)(?=\.[^.]*$|$)")
"""What an exporter puts before the extension of a name that it has used already, such as "(1)"."""

_PREFERENCES = ("-otcp.reassemble_out_of_order:TRUE", "-odicom.export_minsize:512")
# Every packet of the connections in which some packet's layers match a pattern.
_FRAMES = """
WITH matching_packets AS (FROM packets WHERE regexp_matches(protocols, ?))
SELECT frame FROM packets SEMI JOIN matching_packets USING (transport, stream)
"""
_PACKET = """
SELECT time, transport, stream, client, client_port, server, server_port, lost_segments
FROM packets JOIN connections USING (transport, stream) WHERE frame = ?
"""


class _Packet(NamedTuple):
    """A row of `_PACKET`: a packet's time, and its connection."""

    time: float
    transport: str
    stream: int
    client: str
    client_port: int
    server: str
    server_port: int
    lost_segments: int

    def describe_connection(self) -> str:
        client = Endpoint(self.client, self.client_port)
        server = Endpoint(self.server, self.server_port)
        return f"{self.transport} stream {self.stream}, between {client} and {server}"


class ExportedFile(NamedTuple):
    """A file that an exporter wrote, with what tshark's output from the same run says about it."""

    path: Path
    name: str
    frame: int | None
    """The frame that names the file, as numbered in the excerpt that tshark read. None if it is unknown."""
    complete: bool = True
    size_is_stated: bool = True
    """Whether the traffic gives the file's size, so that `complete` accounts for a missing end."""


@dataclass(frozen=True)
class ExporterRun:
    """One run of an exporter over an excerpt of the capture."""

    index: PacketIndex
    excerpt: Excerpt
    protocol: str
    folder: Path

    def run(self, output_options: list[str]) -> Iterator[bytes]:
        """Yield the lines that tshark prints. The files are there once the last has been read.

        Wireshark 4.6 crashes while it cleans up after a TFTP export. The files are whole by then, and `-l` has kept the
        output from being lost in a buffer.
        """
        settings = self.index.settings
        arguments = [
            "-r",
            str(self.excerpt.file),
            *self.index.arguments,
            *capabilities.accepted(settings, _PREFERENCES),
        ]
        arguments += ["-l", f"--export-objects={self.protocol},{self.folder}", *output_options]
        with programs.started(settings, "tshark", arguments) as tshark:
            for line in tshark.stdout:
                yield line.rstrip(b"\r\n")
            finished = tshark.finish()
        crashed_after_export = finished.crashed and self.paths()
        if not crashed_after_export:
            finished.checked()  # raises if tshark failed

    def paths(self) -> list[Path]:
        return sorted(self.folder.iterdir())


def name_in_traffic(path: Path) -> str:
    """Undo the exporter's escaping of a file's name."""
    return unquote(path.name).lstrip("\\")


def exported_files(
    search: FileSearch, protocol: str, layers: list[str], read: Callable[[ExporterRun], Iterable[ExportedFile]]
) -> Iterator[TransferredFile]:
    """Yield the files of the connections that have one of the layers. `read` runs the export and describes its files.

    Each exporter has a run of its own, so that one that crashes takes no other's files with it.
    """
    index = search.index
    frames = _frames_of_connections(index, layers)
    if not frames:
        return
    with tempfile.TemporaryDirectory(dir=search.scratch) as folder, with_context(index, frames) as excerpt:
        export = ExporterRun(index, excerpt, protocol, Path(folder))
        for file in read(export):
            if 0 < file.path.stat().st_size <= index.settings.max_body_bytes:
                yield TransferredFile(_transfer(export, file), file.path.read_bytes())


def _frames_of_connections(index: PacketIndex, layers: list[str]) -> list[int]:
    """Return all frames of the connections that have one of the layers."""
    if index.summary.protocols.keys().isdisjoint(layers):
        return []
    stack_pattern = f":({'|'.join(layers)})(:|$)"  # matches a protocol stack such as eth:ip:tcp:nbss:smb2
    return index.values(_FRAMES, [stack_pattern])


def _transfer(export: ExporterRun, file: ExportedFile) -> Transfer:
    if file.frame is None:
        return Transfer(file.name, export.protocol, f"{export.protocol.upper()} traffic", complete=file.complete)
    frame = export.excerpt.original(file.frame)
    packet = _Packet(*export.index.rows(_PACKET, [frame])[0])
    # Without a stated size, nothing would show that the file's last write was among the lost segments.
    may_lack_its_end = packet.lost_segments and not file.size_is_stated
    complete = file.complete and not may_lack_its_end
    return Transfer(file.name, export.protocol, packet.describe_connection(), [frame], packet.time, complete)
