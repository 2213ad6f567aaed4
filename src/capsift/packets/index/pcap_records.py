"""Finds where the records of a pcap or pcapng file lie, so that they can be copied. It dissects nothing."""

import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from .pcapng_header_blocks import (
    BLOCK_TRAILER_SIZE,
    INTERFACE,
    SECRETS,
    SECTION,
    SECTION_MAGIC,
    SECTION_ORDERS,
    Interface,
    interface_in,
    tls_secrets_in,
)


def _in_both_orders(layout: str) -> dict[str, struct.Struct]:
    """Return a `struct` layout compiled for each byte order, `<` and `>`."""
    return {order: struct.Struct(order + layout) for order in "<>"}


NO_LINK = -1
_LARGEST_RECORD = 1 << 27
_BATCH_BYTES = 1 << 20

# The `struct` byte order for each of pcap's magic numbers: two for microsecond times, and two for nanoseconds.
_PCAP_ORDERS = {
    bytes.fromhex("a1b2c3d4"): ">",
    bytes.fromhex("d4c3b2a1"): "<",
    bytes.fromhex("a1b23c4d"): ">",
    bytes.fromhex("4d3cb2a1"): "<",
}
_NANOSECOND_MAGICS = (bytes.fromhex("a1b23c4d"), bytes.fromhex("4d3cb2a1"))
_PCAP_HEADER_SIZE = 24
PCAP_RECORD_HEADER_SIZE = 16
_PCAP_CAPTURED_LENGTH = _in_both_orders("8xI")  # it follows the record's time

# The types of pcapng's blocks that hold a packet.
_OLD_PACKET = 2
_SIMPLE_PACKET = 3
ENHANCED_PACKET = 6
# Journal entries, system calls and custom blocks, which Wireshark numbers as frames too.
_OTHER_FRAMES = frozenset({9, 0x204, 0x216, 0x221, 0xBAD, 0x40000BAD})
# Every block starts with its type and size, and ends with its size again.
_BLOCK_TYPE_AND_SIZE = _in_both_orders("II")
_SMALLEST_BLOCK = 12
_SMALLEST_HEADER_BLOCK = 20
_SMALLEST_PACKET_BLOCK = 32
# Where the content of each kind of block starts.
PACKET_DATA_START = 28
_SIMPLE_PACKET_DATA_START = 12
# Where the two kinds of packet block have their interface and captured length.
_INTERFACE_AND_LENGTH = {ENHANCED_PACKET: _in_both_orders("8xI8xI"), _OLD_PACKET: _in_both_orders("8xH10xI")}
# Every block that counts as a frame, except for the usual enhanced packet.
_RARE_FRAME_BLOCKS = _OTHER_FRAMES | {_OLD_PACKET, _SIMPLE_PACKET}

Record = tuple[int, int, int, bytes]
"""Offset and size in the file, link type, and the captured bytes. A plain tuple, since every packet makes one."""


class FileBlock(NamedTuple):
    offset: int
    size: int


class RecordBatch(NamedTuple):
    """A stretch of the file, and the frames that lie wholly within it."""

    data: bytes
    offset: int
    """Where `data` starts in the file."""
    starts: list[int]
    """Where each frame's record starts in `data`."""
    order: str
    """The byte order, as `struct` writes it."""
    is_pcapng: bool
    interfaces: list[Interface]

    def record(self, start: int) -> Record:
        """Return the record at one of `starts`."""
        if self.is_pcapng:
            return self._pcapng_record(start)
        (length,) = _PCAP_CAPTURED_LENGTH[self.order].unpack_from(self.data, start)
        size = PCAP_RECORD_HEADER_SIZE + length
        frame = self.data[start + PCAP_RECORD_HEADER_SIZE : start + size]
        return self.offset + start, size, self.interfaces[0].link_type, frame

    def _pcapng_record(self, start: int) -> Record:
        block_type, size = _BLOCK_TYPE_AND_SIZE[self.order].unpack_from(self.data, start)
        size += -size % 4  # blocks are padded to a multiple of four bytes
        end = start + size
        if block_type in _INTERFACE_AND_LENGTH and size >= _SMALLEST_PACKET_BLOCK:
            interface, length = _INTERFACE_AND_LENGTH[block_type][self.order].unpack_from(self.data, start)
            data_start = start + PACKET_DATA_START
            frame = self.data[data_start : min(data_start + length, end)]
        elif block_type == _SIMPLE_PACKET:
            interface = 0
            frame = self.data[start + _SIMPLE_PACKET_DATA_START : end - BLOCK_TRAILER_SIZE]
        else:  # a frame that is not a packet, or a block too short for its fields
            return self.offset + start, size, NO_LINK, b""
        link_type = self.interfaces[interface].link_type if interface < len(self.interfaces) else NO_LINK
        return self.offset + start, size, link_type, frame


class _Walk(NamedTuple):
    """The whole records at the start of some bytes."""

    starts: list[int]
    """Where the frames among them start."""
    size: int
    """How many bytes they take."""
    next_record_size: int = 0
    """The size that the following record states, or 0 if that is unknown."""


def is_pcap_or_pcapng(head: bytes) -> bool:
    """Return whether `Records` reads a file that starts with these 12 bytes."""
    is_pcap = head[:4] in _PCAP_ORDERS
    is_pcapng = head[:4] == SECTION_MAGIC and head[8:12] in SECTION_ORDERS
    return is_pcap or is_pcapng


class Records:
    """Reads the frames of a pcap or pcapng file, one at a time or in batches.

    Read it once. Reading stops early at a damaged record, and the attributes are complete only afterwards.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._order = "<"
        self._interfaces: list[Interface] = []
        """Those of the current pcapng section, or the one of a pcap file."""
        self.header_blocks: list[FileBlock] = []
        """What any excerpt needs: file and section headers, interfaces and embedded secrets."""
        self.tls_secrets: list[bytes] = []
        self.irregular = False
        """Whether the file holds frames that are not packets, or keys that affect several pairs of hosts."""
        self.end = 0
        """Where the last whole record ends."""

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            yield from map(batch.record, batch.starts)

    def batches(self, batch_bytes: int = _BATCH_BYTES) -> Iterator[RecordBatch]:
        """Yield the frames in batches of about this size. A record that is larger gets a read of its own size."""
        is_pcapng = not self._read_pcap_header()
        walk_records = self._walk_pcapng if is_pcapng else self._walk_pcap
        read_size = batch_bytes
        while True:
            offset = self.end
            self._file.seek(offset)
            data = self._file.read(read_size)
            walk = walk_records(data)
            self.end += walk.size
            if walk.starts:
                yield RecordBatch(data, offset, walk.starts, self._order, is_pcapng, list(self._interfaces))
            needs_larger_read = read_size < walk.next_record_size <= _LARGEST_RECORD
            if walk.size == 0 and not needs_larger_read:
                return  # the file has ended, or its next record is damaged
            read_size = max(batch_bytes, min(walk.next_record_size, _LARGEST_RECORD))

    def _read_pcap_header(self) -> bool:
        """Read the file's header if it is that of a pcap file, and return whether it is."""
        header = self._file.read(_PCAP_HEADER_SIZE)
        if header[:4] not in _PCAP_ORDERS or len(header) < _PCAP_HEADER_SIZE:
            return False
        self._order = _PCAP_ORDERS[header[:4]]
        link_type = struct.unpack(f"{self._order}20xI", header)[0] & 0xFFFF  # the upper bits describe the checksum
        ticks_per_second = 10**9 if header[:4] in _NANOSECOND_MAGICS else 10**6
        self._interfaces = [Interface(link_type, ticks_per_second)]
        self.header_blocks.append(FileBlock(0, _PCAP_HEADER_SIZE))
        self.end = _PCAP_HEADER_SIZE
        return True

    def _walk_pcap(self, data: bytes) -> _Walk:
        unpack_length = _PCAP_CAPTURED_LENGTH[self._order].unpack_from
        starts: list[int] = []
        position = 0
        available = len(data)
        while position + PCAP_RECORD_HEADER_SIZE <= available:
            size = PCAP_RECORD_HEADER_SIZE + unpack_length(data, position)[0]
            if position + size > available:
                return _Walk(starts, position, next_record_size=size)
            starts.append(position)
            position += size
        return _Walk(starts, position)

    def _walk_pcapng(self, data: bytes) -> _Walk:
        """Walk the blocks of one section, and take in the header blocks among them."""
        if data.startswith(SECTION_MAGIC):
            self._order = SECTION_ORDERS.get(data[8:12], self._order)
        unpack_type_and_size = _BLOCK_TYPE_AND_SIZE[self._order].unpack_from
        starts: list[int] = []
        position = 0
        while position + _SMALLEST_BLOCK <= len(data):
            block_type, size = unpack_type_and_size(data, position)
            size += -size % 4  # blocks are padded to a multiple of four bytes
            if block_type == SECTION and position > 0:
                break  # a section has its own byte order and interfaces, and so starts a new batch
            if size < _SMALLEST_BLOCK or position + size > len(data):
                return _Walk(starts, position, next_record_size=size)
            if block_type == ENHANCED_PACKET and size >= _SMALLEST_PACKET_BLOCK:
                starts.append(position)
            elif block_type in _RARE_FRAME_BLOCKS:
                self.irregular |= block_type in _OTHER_FRAMES
                starts.append(position)
            elif block_type in (SECTION, INTERFACE, SECRETS) and size >= _SMALLEST_HEADER_BLOCK:
                self.header_blocks.append(FileBlock(self.end + position, size))
                self._read_header_block(block_type, data[position : position + size])
            position += size
        return _Walk(starts, position)

    def _read_header_block(self, block_type: int, block: bytes) -> None:
        if block_type == SECTION:
            self._interfaces.clear()
        elif block_type == INTERFACE:
            self._interfaces.append(interface_in(block, self._order))
        elif block_type == SECRETS:
            keys = tls_secrets_in(block, self._order)
            if keys is None:
                self.irregular = True  # other keys, such as WireGuard's, may affect several pairs of hosts
            else:
                self.tls_secrets.append(keys)
