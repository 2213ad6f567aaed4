"""Takes the plaintext of TLS connections out of tshark.

tshark has no field for decrypted bytes, but gives them as `data.data` when the protocol inside is switched off.
"""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import IO, NamedTuple

from capsift import paths, progress
from capsift.packets.index import protocol_layers
from capsift.packets.index.packet_index import Excerpt, PacketIndex
from capsift.packets.index.tshark_arguments import SPEED_OPTIONS
from capsift.packets.tshark import capabilities, field_output, programs
from capsift.settings import Settings

from .capture_excerpts import protocol_stacks, with_context
from .connections import TLS
from .segment_writer import SegmentWriter
from .tshark_payloads import CARRIED_BY_TLS, from_hex

_NEVER_SWITCHED_OFF = frozenset({"tls", "tcp", "ip", "ipv6", "eth"})
_REASSEMBLY_OPTIONS = ("-otcp.reassemble_out_of_order:TRUE", "-otcp.desegment_tcp_streams:TRUE")
_FIELDS = ("frame.number", "frame.protocols", "data.data")


class TcpPacket(NamedTuple):
    stream: int
    sender: int
    time: float


class _Run(NamedTuple):
    """One run of tshark: the packets to decrypt, the capture that it reads, and the file for what it prints."""

    packets: Mapping[int, TcpPacket]
    excerpt: Excerpt
    output: IO[bytes]


def record_plaintext(index: PacketIndex, writer: SegmentWriter, groups: Sequence[Mapping[int, TcpPacket]]) -> None:
    """Add the TLS layer to connections that are open in the writer.

    Each group has the packets of some connections, by frame. The groups are decrypted side by side.
    """
    arguments = _arguments(index)
    with ExitStack() as files, ThreadPoolExecutor() as threads:
        runs = [_prepare_run(index, packets, files) for packets in groups]
        futures = [threads.submit(copy_context().run, _run_tshark, index.settings, arguments, run) for run in runs]
        for run, future in zip(runs, futures, strict=True):
            future.result()
            _add_to_connections(writer, run.packets, _plaintext_by_frame(run.output, run.excerpt))


def _prepare_run(index: PacketIndex, packets: Mapping[int, TcpPacket], files: ExitStack) -> _Run:
    """Create the run's temporary files, which last until `files` is closed."""
    excerpt = files.enter_context(with_context(index, list(packets)))
    output = files.enter_context(tempfile.TemporaryFile(dir=paths.private_dir(index.cache.path)))  # noqa: SIM115
    return _Run(packets, excerpt, output)


def _arguments(index: PacketIndex) -> list[str]:
    switched_off = (CARRIED_BY_TLS | _protocols_inside_tls(index)) - _NEVER_SWITCHED_OFF
    options = [f"--disable-protocol={name}" for name in sorted(switched_off)]
    accepted = capabilities.accepted(index.settings, [*options, *_REASSEMBLY_OPTIONS, *SPEED_OPTIONS])
    return [*index.arguments, *accepted, "-T", "fields", *field_output.selected(_FIELDS)]


def _protocols_inside_tls(index: PacketIndex) -> set[str]:
    """Return the protocols that the index has seen directly above TLS, such as `http2`."""
    protocols = set()
    for stack in protocol_stacks(index):
        _, has_tls, above_tls = stack.rpartition(":tls:")
        layers = protocol_layers.layers_of(above_tls)
        if has_tls and layers:
            protocols.add(layers[0])
    return protocols


def _run_tshark(settings: Settings, arguments: list[str], run: _Run) -> None:
    with programs.started(settings, "tshark", ["-r", run.excerpt.file, *arguments]) as tshark:
        shutil.copyfileobj(tshark.stdout, run.output)
        tshark.finish().raise_if_failed()


def _plaintext_by_frame(output: IO[bytes], excerpt: Excerpt) -> Iterator[tuple[int, bytes]]:
    """Yield each frame in which tshark decrypted some records, with their joined plaintext."""
    output.seek(0)
    for line in output:
        frame, protocols, records = line.rstrip(b"\r\n").split(b"\t")
        _, _, above_tls = protocols.partition(b":tls")
        if records and b":data" in above_tls:
            yield excerpt.original(int(frame)), b"".join(map(from_hex, records.split(b",")))


def _add_to_connections(
    writer: SegmentWriter, packets: Mapping[int, TcpPacket], plaintexts: Iterator[tuple[int, bytes]]
) -> None:
    for frame, plaintext in plaintexts:
        progress.checkpoint()
        packet = packets.get(frame)  # an excerpt may have further frames, which tshark needs as context
        if packet and ("tcp", packet.stream) in writer.open:
            writer.open["tcp", packet.stream].append(TLS, packet.sender, frame, packet.time, plaintext)
