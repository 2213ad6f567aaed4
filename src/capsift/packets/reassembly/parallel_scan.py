"""Runs a scanner over the recorded connections of a capture, on all cores.

The connections are divided into parts by their first frames. What a part yields waits in a file, since one connection
may be of any size.
"""

import struct
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from capsift import progress
from capsift.settings import MB
from capsift.workers import pool
from capsift.workers.worker import Job

from .connections import Connection
from .segment_store import SegmentStore

Item = TypeVar("Item")

PART_WEIGHT = MB
"""The work in one part, in bytes. Each connection counts as its payload plus `_CONNECTION_WEIGHT` of overhead."""
PARTS_PER_WORKER = 12
"""A worker takes about as long to start as this many parts take to scan."""

_CONNECTION_WEIGHT = 8000
_ITEM_SIZE = struct.Struct("=Q")


@dataclass(frozen=True)
class Scan(Generic[Item]):
    stage: str
    """The scan's name in reports of progress."""
    make_scanner: Callable[[], Callable[[Iterable[Connection]], Iterable[Item]]]
    """Gives the scanner, a function that scans some connections. Each process makes one scanner, and calls it with
    that process's parts in order.
    """
    item_type: Any
    """What msgspec decodes an item as."""
    can_use_workers: bool = True
    """If so, `make_scanner` must be picklable."""


def scan_connections(
    scan: Scan[Item], store_file: Path, capture_files: Sequence[Path], scratch: Path
) -> Iterator[Item]:
    """Yield what the scanner finds, in the order of the connections. Temporary files go into `scratch`."""
    with closing(SegmentStore.open(store_file, capture_files)) as store:
        parts = _parts_of(store)
    most_workers = len(parts) // PARTS_PER_WORKER if scan.can_use_workers else 0
    decoder = msgspec.msgpack.Decoder(scan.item_type)
    with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder_name:
        folder = Path(folder_name)
        job = Job(partial(_PartReader, scan, store_file, capture_files, parts, folder), len(parts), folder)
        with closing(pool.results_in_order(job, str, most_workers)) as file_names:
            for done, file_name in enumerate(file_names):
                progress.report(scan.stage, done / len(parts))
                yield from map(decoder.decode, _take_encoded_items(folder / file_name))


def _parts_of(store: SegmentStore) -> list[range]:
    """Divide the connections into parts of about `PART_WEIGHT`. A part is a range of connections' first frames."""
    parts = []
    part_start = 0
    part_end = 0
    weight = 0
    for connection in store.sizes():
        part_end = connection.first_frame + 1
        weight += connection.payload_bytes + _CONNECTION_WEIGHT
        if weight >= PART_WEIGHT:
            parts.append(range(part_start, part_end))
            part_start = part_end
            weight = 0
    if weight:
        parts.append(range(part_start, part_end))
    return parts


class _PartReader(Generic[Item]):
    def __init__(
        self, scan: Scan[Item], store_file: Path, capture_files: Sequence[Path], parts: list[range], folder: Path
    ) -> None:
        self._scanner = scan.make_scanner()
        self._open_store = partial(SegmentStore.open, store_file, capture_files)
        self._parts = parts
        self._folder = folder

    def __call__(self, number: int) -> str:
        """Write the part's items to a new file in the folder, each after its size. Returns the file's name."""
        with closing(self._open_store()) as store, tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
            for item in self._scanner(store.beginning_in(self._parts[number])):
                encoded = msgspec.msgpack.encode(item)
                file.write(_ITEM_SIZE.pack(len(encoded)))
                file.write(encoded)
        return Path(file.name).name


def _take_encoded_items(path: Path) -> Iterator[bytes]:
    """Yield the items in a file that `_PartReader` wrote, and then delete the file."""
    with path.open("rb") as file:
        while header := file.read(_ITEM_SIZE.size):
            (size,) = _ITEM_SIZE.unpack(header)
            yield file.read(size)
    path.unlink()
