"""Finds where the records of a pcap or pcapng file lie, so that they can be copied. It dissects nothing."""

import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_PCAP_ORDERS = {
    bytes.fromhex(magic)[::step]: order for magic in ("a1b2c3d4", "a1b23c4d") for step, order in ((1, ">"), (-1, "<"))
}
_SECTION_MAGIC = bytes.fromhex("0a0d0d0a")
_SECTION_ORDERS = {bytes.fromhex("1a2b3c4d"): ">", bytes.fromhex("4d3c2b1a"): "<"}
_SECTION, _INTERFACE, _OLD_PACKET, _SIMPLE_PACKET, _PACKET, _SECRETS = 0x0A0D0D0A, 1, 2, 3, 6, 10
# Journal entries, system calls and custom blocks, which Wireshark numbers as frames too.
_OTHER_FRAMES = frozenset({9, 0x204, 0x216, 0x221, 0xBAD, 0x40000BAD})
_TLS_SECRETS = 0x544C534B
_LARGEST_RECORD = 1 << 27
NO_LINK = -1

Record = tuple[int, int, int, bytes]
"""Offset and size in the file, link type, and the captured bytes."""


def is_plain(head: bytes) -> bool:
    """Whether a file that starts so is one that `Records` reads."""
    return head[:4] in _PCAP_ORDERS or (head[:4] == _SECTION_MAGIC and head[8:12] in _SECTION_ORDERS)


def copy_with_tls_secrets(pcapng: Path, keys: bytes, target: Path) -> None:
    """Copy the file, adding a secrets block with these key lines after its first section header."""
    with pcapng.open("rb") as source, target.open("wb") as copy:
        head = source.read(12)
        order = _SECTION_ORDERS[head[8:]]
        (header_size,) = struct.unpack_from(f"{order}I", head, 4)
        header_size += -header_size % 4
        copy.write(head + source.read(header_size - len(head)))
        padded = keys + bytes(-len(keys) % 4)
        block_size = 20 + len(padded)
        copy.write(struct.pack(f"{order}4I", _SECRETS, block_size, _TLS_SECRETS, len(keys)))
        copy.write(padded + struct.pack(f"{order}I", block_size))
        shutil.copyfileobj(source, copy)


class Records:
    """Iterate once for the frames; the attributes are complete after that."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.context: list[tuple[int, int]] = []
        """Offset and size of what any excerpt needs: headers, interfaces and embedded secrets."""
        self.tls_secrets: list[bytes] = []
        self.irregular = False
        """It holds frames that are no packets, or keys whose effect spans pairs of hosts."""
        self.end = 0
        """Where the last whole record ends."""

    def __iter__(self) -> Iterator[Record]:
        order = _PCAP_ORDERS.get(self._file.read(4))
        self._file.seek(0)
        return self._pcap(order) if order else self._pcapng()

    def _pcap(self, order: str) -> Iterator[Record]:
        read, length_in = self._file.read, struct.Struct(f"{order}8xI4x").unpack
        if len(header := read(24)) < 24:
            return
        link = struct.unpack_from(f"{order}I", header, 20)[0] & 0xFFFF
        self.context.append((0, offset := 24))
        while len(header := read(16)) == 16:
            (length,) = length_in(header)
            if length > _LARGEST_RECORD or len(data := read(length)) < length:
                break
            yield offset, length + 16, link, data
            offset += length + 16
        self.end = offset

    def _pcapng(self) -> Iterator[Record]:
        links: list[int] = []
        for offset, order, kind, block in self._blocks():
            if kind in (_PACKET, _OLD_PACKET) and len(block) >= 32:
                interface, length = struct.unpack_from(order + ("I8xI" if kind == _PACKET else "H10xI"), block, 8)
                yield offset, len(block), links[interface] if interface < len(links) else NO_LINK, block[28:][:length]
            elif kind == _SIMPLE_PACKET:
                yield offset, len(block), links[0] if links else NO_LINK, block[12:-4]
            elif kind in _OTHER_FRAMES:
                self.irregular = True
                yield offset, len(block), NO_LINK, b""
            elif kind in (_SECTION, _INTERFACE, _SECRETS) and len(block) >= 20:
                self.context.append((offset, len(block)))
                if kind == _SECRETS:
                    self._note_secrets(order, block)
                else:
                    links = [] if kind == _SECTION else [*links, struct.unpack_from(f"{order}H", block, 8)[0]]

    def _blocks(self) -> Iterator[tuple[int, str, int, bytes]]:
        read, order = self._file.read, "<"
        while len(head := read(12)) == 12:
            if head.startswith(_SECTION_MAGIC):
                order = _SECTION_ORDERS.get(head[8:], order)
            kind, size = struct.unpack_from(f"{order}II", head)
            size += -size % 4
            if not 12 <= size <= _LARGEST_RECORD or len(block := head + read(size - 12)) < size:
                return
            yield self.end, order, kind, block
            self.end += size

    def _note_secrets(self, order: str, block: bytes) -> None:
        kind, length = struct.unpack_from(f"{order}II", block, 8)
        if kind == _TLS_SECRETS:
            self.tls_secrets.append(block[16 : 16 + length])
        else:
            self.irregular = True
