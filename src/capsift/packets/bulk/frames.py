"""The frames of a batch of records as arrays: where their bytes lie, their lengths, times and link types."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from capsift.packets.index import pcap_records
from capsift.packets.index.pcap_records import NO_LINK, RecordBatch
from capsift.packets.index.pcapng_header_blocks import Interface

Numbers = NDArray[np.int64]
Mask = NDArray[np.bool_]

_WIDEST_READ = 64
"""No header that is read is longer than this."""
_FINEST_TICKS = 10**12
"""The frames of an interface with more ticks in a second are left to tshark."""


class Memory:
    """A batch's bytes, from which a header is read at many offsets at once."""

    def __init__(self, data: bytes) -> None:
        self._size = len(data)
        self._bytes = np.frombuffer(data + bytes(_WIDEST_READ), np.uint8)

    def read(self, layout: np.dtype[Any], offsets: Numbers) -> NDArray[Any]:
        """Return the value at each offset. Past the end there are zeros, so a damaged header needs no check here."""
        # Row n of `windows` is the bytes from offset n on. `view` turns each chosen row into a row of one value.
        windows = sliding_window_view(self._bytes, layout.itemsize)
        return windows[np.minimum(offsets, self._size)].view(layout)[:, 0]


@dataclass(frozen=True)
class Frames:
    """Each array has one item for each frame."""

    batch: RecordBatch
    memory: Memory
    record_start: Numbers
    """Where the frame's record starts in `memory`. A record is the frame with the header that the file gives it."""
    record_size: Numbers
    start: Numbers
    """Where the captured bytes start in `memory`."""
    captured_length: Numbers
    length: Numbers
    time: NDArray[np.float64]
    link_type: Numbers
    """`NO_LINK` for a record that is unusual or inconsistent in any way."""

    def bytes_from(self, position: int, start: int, most: int) -> bytes:
        """Return up to `most` captured bytes of the frame at this position, from `start` in `memory` on."""
        end = int(self.start[position] + self.captured_length[position])
        return self.batch.data[start : min(start + most, end)]


def frames_of(batch: RecordBatch) -> Frames:
    memory = Memory(batch.data)
    starts = np.array(batch.starts, np.int64)
    if batch.is_pcapng:
        return _pcapng_frames(batch, memory, starts)
    return _pcap_frames(batch, memory, starts)


def _words(order: str, names: str) -> np.dtype[Any]:
    """Return the layout of a header that consists of 32-bit words with these names."""
    return np.dtype([(name, f"{order}u4") for name in names.split()])


def _pcap_frames(batch: RecordBatch, memory: Memory, starts: Numbers) -> Frames:
    header = memory.read(_words(batch.order, "seconds ticks captured length"), starts)
    (interface,) = batch.interfaces
    captured = header["captured"].astype(np.int64)
    length = header["length"].astype(np.int64)
    is_usual = (captured <= length) & (header["ticks"] < interface.ticks_per_second)
    return Frames(
        batch=batch,
        memory=memory,
        record_start=starts,
        record_size=pcap_records.PCAP_RECORD_HEADER_SIZE + captured,
        start=starts + pcap_records.PCAP_RECORD_HEADER_SIZE,
        captured_length=captured,
        length=length,
        time=header["seconds"] + header["ticks"] / interface.ticks_per_second,
        link_type=np.where(is_usual, interface.link_type, NO_LINK),
    )


def _pcapng_frames(batch: RecordBatch, memory: Memory, starts: Numbers) -> Frames:
    header = memory.read(_words(batch.order, "type size interface ticks_high ticks_low captured length"), starts)
    size = (header["size"].astype(np.int64) + 3) // 4 * 4  # blocks are padded to a multiple of four bytes
    captured = header["captured"].astype(np.int64)
    length = header["length"].astype(np.int64)
    is_usual = (header["type"] == pcap_records.ENHANCED_PACKET) & (captured <= length)
    is_usual &= pcap_records.PACKET_DATA_START + captured <= size
    time, link_type = _times_and_link_types(header, is_usual, batch.interfaces)
    return Frames(
        batch=batch,
        memory=memory,
        record_start=starts,
        record_size=size,
        start=starts + pcap_records.PACKET_DATA_START,
        captured_length=captured,
        length=length,
        time=time,
        link_type=link_type,
    )


def _times_and_link_types(
    header: NDArray[Any], is_usual: Mask, interfaces: list[Interface]
) -> tuple[NDArray[np.float64], Numbers]:
    """Return each usual pcapng packet's time and link type, which depend on its interface. Others get 0 and NO_LINK."""
    ticks = header["ticks_high"].astype(np.uint64) << np.uint64(32) | header["ticks_low"]
    time = np.zeros(len(header))
    link_type = np.full(len(header), NO_LINK)
    for number, interface in enumerate(interfaces):
        if interface.ticks_per_second <= _FINEST_TICKS:
            on_interface = is_usual & (header["interface"] == number)
            seconds, spare_ticks = np.divmod(ticks[on_interface], np.uint64(interface.ticks_per_second))
            time[on_interface] = seconds + float(interface.time_offset_s) + spare_ticks / interface.ticks_per_second
            link_type[on_interface] = interface.link_type
    return time, link_type
