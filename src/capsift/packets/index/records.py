"""Finds where the records of a pcap or pcapng file lie, so that they can be copied. It dissects nothing."""

import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

NO_LINK = -1
_LARGEST_RECORD = 1 << 27

# The `struct` byte order for each of pcap's magic numbers: two for microsecond times, and two for nanoseconds.
_PCAP_ORDERS = {
    bytes.fromhex("a1b2c3d4"): ">",
    bytes.fromhex("d4c3b2a1"): "<",
    bytes.fromhex("a1b23c4d"): ">",
    bytes.fromhex("4d3cb2a1"): "<",
}
_PCAP_HEADER_SIZE = 24
_PCAP_RECORD_HEADER_SIZE = 16

_SECTION_MAGIC = bytes.fromhex("0a0d0d0a")
_SECTION_ORDERS = {bytes.fromhex("1a2b3c4d"): ">", bytes.fromhex("4d3c2b1a"): "<"}
# pcapng's block types.
_SECTION = 0x0A0D0D0A
_INTERFACE = 1
_OLD_PACKET = 2
_SIMPLE_PACKET = 3
_PACKET = 6
_SECRETS = 10
# Journal entries, system calls and custom blocks, which Wireshark numbers as frames too.
_OTHER_FRAMES = frozenset({9, 0x204, 0x216, 0x221, 0xBAD, 0x40000BAD})
_TLS_SECRETS = 0x544C534B
# Every block starts with its type and size, and ends with its size again.
_SMALLEST_BLOCK = 12
_SMALLEST_HEADER_BLOCK = 20
_SMALLEST_PACKET_BLOCK = 32
# Where the content of each kind of block starts.
_PACKET_DATA_START = 28
_SIMPLE_PACKET_DATA_START = 12
_SECRETS_DATA_START = 16
_BLOCK_TRAILER_SIZE = 4
# Where the two kinds of packet block have their interface and captured length.
_PACKET_FIELDS = {_PACKET: "8xI8xI", _OLD_PACKET: "8xH10xI"}

Record = tuple[int, int, int, bytes]
"""Offset and size in the file, link type, and the captured bytes. A plain tuple, since every packet makes one."""


class PcapngBlock(NamedTuple):
    offset: int
    size: int


def is_pcap_or_pcapng(head: bytes) -> bool:
    """Return whether `Records` reads a file that starts with these 12 bytes."""
    is_pcap = head[:4] in _PCAP_ORDERS
    is_pcapng = head[:4] == _SECTION_MAGIC and head[8:12] in _SECTION_ORDERS
    return is_pcap or is_pcapng


def copy_with_tls_secrets(pcapng: Path, keys: bytes, target: Path) -> None:
    """Copy the file, adding a secrets block with these key lines after its first section header."""
    with pcapng.open("rb") as source, target.open("wb") as copy:
        head = source.read(_SMALLEST_BLOCK)
        order = _SECTION_ORDERS[head[8:]]
        (header_size,) = struct.unpack_from(f"{order}I", head, 4)
        header_size += -header_size % 4  # blocks are padded to a multiple of four bytes
        copy.write(head + source.read(header_size - len(head)))
        padded = keys + bytes(-len(keys) % 4)
        block_size = _SMALLEST_HEADER_BLOCK + len(padded)
        copy.write(struct.pack(f"{order}4I", _SECRETS, block_size, _TLS_SECRETS, len(keys)))
        copy.write(padded + struct.pack(f"{order}I", block_size))
        shutil.copyfileobj(source, copy)


class Records:
    """Reads the frames of a pcap or pcapng file.

    Iterate over it once. Iteration stops early at a damaged record, and the attributes are complete only afterwards.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._link_types: list[int] = []
        """The link type of each interface in the current pcapng section."""
        self.header_blocks: list[PcapngBlock] = []
        """What any excerpt needs: file and section headers, interfaces and embedded secrets."""
        self.tls_secrets: list[bytes] = []
        self.irregular = False
        """Whether the file holds frames that are not packets, or keys that affect several pairs of hosts."""
        self.end = 0
        """Where the last whole record ends."""

    def __iter__(self) -> Iterator[Record]:
        pcap_order = _PCAP_ORDERS.get(self._file.read(4))
        self._file.seek(0)
        if pcap_order:
            return self._read_pcap(pcap_order)
        return self._read_pcapng()

    def _read_pcap(self, order: str) -> Iterator[Record]:
        read = self._file.read
        file_header = read(_PCAP_HEADER_SIZE)
        if len(file_header) < _PCAP_HEADER_SIZE:
            return
        self.header_blocks.append(PcapngBlock(0, _PCAP_HEADER_SIZE))
        link_type = struct.unpack(f"{order}20xI", file_header)[0] & 0xFFFF  # the upper bits describe the checksum
        unpack_captured_length = struct.Struct(f"{order}8xI4x").unpack
        offset = _PCAP_HEADER_SIZE
        while True:
            header = read(_PCAP_RECORD_HEADER_SIZE)
            if len(header) < _PCAP_RECORD_HEADER_SIZE:
                break
            (length,) = unpack_captured_length(header)
            if length > _LARGEST_RECORD:
                break
            data = read(length)
            if len(data) < length:
                break
            size = _PCAP_RECORD_HEADER_SIZE + length
            yield offset, size, link_type, data
            offset += size
        self.end = offset

    def _read_pcapng(self) -> Iterator[Record]:
        link_types = self._link_types
        for offset, order, block_type, block in self._blocks():
            size = len(block)
            if block_type in _PACKET_FIELDS and size >= _SMALLEST_PACKET_BLOCK:
                interface, length = struct.unpack_from(order + _PACKET_FIELDS[block_type], block)
                link_type = link_types[interface] if interface < len(link_types) else NO_LINK
                yield offset, size, link_type, block[_PACKET_DATA_START : _PACKET_DATA_START + length]
            elif block_type == _SIMPLE_PACKET:
                link_type = link_types[0] if link_types else NO_LINK
                yield offset, size, link_type, block[_SIMPLE_PACKET_DATA_START:-_BLOCK_TRAILER_SIZE]
            elif block_type in _OTHER_FRAMES:
                self.irregular = True
                yield offset, size, NO_LINK, b""
            elif block_type in (_SECTION, _INTERFACE, _SECRETS) and size >= _SMALLEST_HEADER_BLOCK:
                self.header_blocks.append(PcapngBlock(offset, size))
                self._read_header_block(order, block_type, block)

    def _blocks(self) -> Iterator[tuple[int, str, int, bytes]]:
        """Yield each whole block's offset, byte order, type and bytes."""
        read = self._file.read
        order = "<"
        while True:
            head = read(_SMALLEST_BLOCK)
            if len(head) < _SMALLEST_BLOCK:
                return
            if head.startswith(_SECTION_MAGIC):
                order = _SECTION_ORDERS.get(head[8:], order)
            block_type, size = struct.unpack_from(f"{order}II", head)
            size += -size % 4  # blocks are padded to a multiple of four bytes
            if not _SMALLEST_BLOCK <= size <= _LARGEST_RECORD:
                return
            block = head + read(size - _SMALLEST_BLOCK)
            if len(block) < size:
                return
            yield self.end, order, block_type, block
            self.end += size

    def _read_header_block(self, order: str, block_type: int, block: bytes) -> None:
        if block_type == _SECTION:
            self._link_types.clear()
        elif block_type == _INTERFACE:
            (link_type,) = struct.unpack_from(f"{order}8xH", block)
            self._link_types.append(link_type)
        else:
            secrets_type, length = struct.unpack_from(f"{order}8xII", block)
            if secrets_type == _TLS_SECRETS:
                self.tls_secrets.append(block[_SECRETS_DATA_START : _SECRETS_DATA_START + length])
            else:
                self.irregular = True
