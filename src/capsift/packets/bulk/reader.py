"""Reads a pcap or pcapng file in batches, and writes its layout: each frame's offset, flow, role and row.

The layout is a folder. Each of `file_layout.ARRAYS`, such as "flows", is a file there with one number for each frame.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from capsift import progress
from capsift.packets.index import file_layout
from capsift.packets.index.database import Database
from capsift.packets.index.duplicate_candidates import RepeatFinder
from capsift.packets.index.file_layout import FileFacts
from capsift.packets.index.pcap_records import RecordBatch, Records
from capsift.settings import MB

from .ciphertext import CiphertextFinder
from .flow_hashes import FlowHashes, hash_flows, hash_rows
from .frame_roles import roles_of
from .frames import frames_of
from .headers import Headers, decode
from .packet_rows import save_rows
from .traffic_hints import HintCollector

_BATCH_BYTES = 12 * MB
_LONG_FLOW_FRAMES = 5000
_USUAL_FRAME_BYTES = 1600
_FRAMES_AT_AN_EDGE = 256  # this near either end of a batch, a frame may have its duplicate in the adjacent batch


def read_file(file: Path, facts: FileFacts, folder: Path) -> Records:
    """Write the file's layout into the folder, and add what its frames show to the facts.

    Returns the finished `Records`, which knows the file's header blocks and embedded secrets.
    """
    file_size = file.stat().st_size
    with file.open("rb") as source, _batch_reader(facts, folder) as reader:
        records = Records(source)
        for batch in records.batches(_BATCH_BYTES):
            progress.report("scanning", batch.offset / file_size)
            reader.add(batch)
        reader.wait_for_rows()
    long_flows = _long_flows(folder)
    facts.has_long_flow = bool(long_flows)
    facts.has_long_http_flow = bool(long_flows & reader.hints.http_flows)
    return records


@contextmanager
def _batch_reader(facts: FileFacts, folder: Path) -> Iterator["_BatchReader"]:
    """Yield a reader whose files, database and thread last for the block."""
    with ExitStack() as stack:
        outputs = {name: stack.enter_context((folder / name).open("wb")) for name in (*file_layout.ARRAYS, "repeats")}
        db = stack.enter_context(closing(Database(threads=1)))
        saving_thread = stack.enter_context(ThreadPoolExecutor(1))
        yield _BatchReader(facts, folder, outputs, db, saving_thread)


class _BatchReader:
    """Decodes one batch after another, and adds each to the layout's files."""

    def __init__(
        self, facts: FileFacts, folder: Path, outputs: Mapping[str, BinaryIO], db: Database, thread: ThreadPoolExecutor
    ) -> None:
        self.hints = HintCollector(facts)
        self._facts = facts
        self._folder = folder
        self._outputs = outputs
        self._db = db
        self._thread = thread
        self._saving: Future[None] | None = None
        self._ciphertext = CiphertextFinder(self.hints.http_flows)  # a shared set, which `hints.add` goes on filling
        self._repeats = RepeatFinder(outputs["repeats"])

    def add(self, batch: RecordBatch) -> None:
        first_frame = self._facts.frames + 1
        self._facts.frames += len(batch.starts)
        headers = decode(frames_of(batch))
        hashes = hash_flows(headers)
        self.hints.add(headers, hashes, first_frame)
        ciphers = self._ciphertext.find(headers, hashes)
        self._start_saving_rows(headers, hashes, ciphers, first_frame)
        self._write_records_and_flows(headers, hashes, ciphers)
        self._write_payload_places(headers)
        for position in _possible_repeats(headers, hashes):
            _offset, _size, link_type, data = batch.record(batch.starts[position])
            self._repeats.add(first_frame + position, link_type, data)

    def _start_saving_rows(
        self, headers: Headers, hashes: FlowHashes, ciphers: NDArray[np.uint8], first_frame: int
    ) -> None:
        """Have DuckDB write the batch's rows on another core, while the next batch is decoded."""
        self.wait_for_rows()
        file = self._folder / file_layout.ROWS_FILE.format(first_frame)
        save = partial(save_rows, self._db, headers, hashes, ciphers, first_frame, file)
        self._saving = self._thread.submit(copy_context().run, save)

    def wait_for_rows(self) -> None:
        if self._saving:
            self._saving.result()

    def _write_records_and_flows(self, headers: Headers, hashes: FlowHashes, ciphers: NDArray[np.uint8]) -> None:
        self._write("offsets", headers.frames.record_start + headers.frames.batch.offset)
        self._write("sizes", headers.frames.record_size)
        self._write("buckets", hashes.bucket)
        self._write("flows", hashes.flow)
        self._write("roles", roles_of(headers, ciphers))

    def _write_payload_places(self, headers: Headers) -> None:
        """Write where in the file each TCP or UDP payload starts, and how much was captured. Other frames get 0."""
        frames = headers.frames
        transport = headers.transport
        is_tcp_or_udp = transport.is_tcp | transport.is_udp
        captured_after_header = frames.start + frames.captured_length - transport.end
        self._write("payload_positions", np.where(is_tcp_or_udp, frames.batch.offset + transport.end, 0))
        captured_payload = np.minimum(transport.payload_size, captured_after_header)
        self._write("payload_sizes", np.where(is_tcp_or_udp, captured_payload, 0))

    def _write(self, name: str, values: NDArray[np.integer]) -> None:
        self._outputs[name].write(values.astype(file_layout.ARRAYS[name]).tobytes())


def _possible_repeats(headers: Headers, hashes: FlowHashes) -> list[int]:
    """Return the positions of the frames that may be duplicates, and so are worth comparing byte by byte.

    Such a frame shares its main header fields with another frame of the batch, or has no IP header, or is so near an
    end of the batch that its copy may be in the adjacent batch.
    """
    transport = headers.transport
    tcp_ack = np.where(transport.is_tcp, transport.ack, 0)
    fields = (transport.seq, tcp_ack, transport.payload_size, headers.ip.id)
    header_hashes = hash_rows(hashes.direction, *fields)
    _, group_of_frame, group_sizes = np.unique(header_hashes, return_inverse=True, return_counts=True)
    shares_its_fields = group_sizes[group_of_frame] > 1

    is_possible = shares_its_fields | ~headers.ip.has_ip
    is_possible[:_FRAMES_AT_AN_EDGE] = True
    is_possible[-_FRAMES_AT_AN_EDGE:] = True
    positions: list[int] = np.flatnonzero(is_possible).tolist()
    return positions


def _long_flows(folder: Path) -> set[int]:
    """Return the flows that have very many frames, or the same volume in fewer, oversized frames."""
    flow_hashes = np.fromfile(folder / "flows", file_layout.ARRAYS["flows"])
    sizes = np.fromfile(folder / "sizes", file_layout.ARRAYS["sizes"])
    flows, flow_of_frame = np.unique(flow_hashes, return_inverse=True)
    weights = np.maximum(sizes / _USUAL_FRAME_BYTES, 1)  # an oversized frame counts as several
    frames_by_flow = np.bincount(flow_of_frame, weights, len(flows))
    return set(flows[frames_by_flow > _LONG_FLOW_FRAMES].tolist())
