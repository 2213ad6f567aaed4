"""Reads the pcapng blocks that describe interfaces or hold secrets, and adds a block of secrets to a file.

An `order` is a byte order as `struct` writes it: `<` or `>`.
"""

import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# The types of the blocks that any excerpt of a file needs.
SECTION = 0x0A0D0D0A
INTERFACE = 1
SECRETS = 10

SECTION_MAGIC = bytes.fromhex("0a0d0d0a")
SECTION_ORDERS = {bytes.fromhex("1a2b3c4d"): ">", bytes.fromhex("4d3c2b1a"): "<"}
BLOCK_TRAILER_SIZE = 4

_INTERFACE_OPTIONS_START = 16
_OPTION_HEADER_SIZE = 4  # its code and the length of its value
# The options of an interface that say how to read its times.
_TIME_RESOLUTION = 9
_TIME_OFFSET = 14

_SECRETS_DATA_START = 16
_TLS_SECRETS = 0x544C534B


class Interface(NamedTuple):
    link_type: int
    ticks_per_second: int = 10**6
    time_offset_s: int = 0


def interface_in(block: bytes, order: str) -> Interface:
    """Read an interface description block: its link type, and the options that say how to read times."""
    (link_type,) = struct.unpack_from(f"{order}8xH", block)
    interface = Interface(link_type)
    for code, value in _interface_options(block, order):
        if code == _TIME_RESOLUTION and len(value) == 1:
            interface = interface._replace(ticks_per_second=_ticks_per_second(value[0]))
        elif code == _TIME_OFFSET and len(value) == 8:
            interface = interface._replace(time_offset_s=struct.unpack(f"{order}q", value)[0])
    return interface


def _interface_options(block: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """Yield the code and the value of each option in an interface description block."""
    position = _INTERFACE_OPTIONS_START
    while position + _OPTION_HEADER_SIZE <= len(block) - BLOCK_TRAILER_SIZE:
        code, length = struct.unpack_from(f"{order}HH", block, position)
        value_start = position + _OPTION_HEADER_SIZE
        yield code, block[value_start : value_start + length]
        padding = -length % 4
        position = value_start + length + padding


def _ticks_per_second(resolution: int) -> int:
    """Decode a time resolution. Its top bit chooses the base, and the rest is the exponent: 0x06 is 10**6."""
    base = 2 if resolution & 0x80 else 10
    ticks: int = base ** (resolution & 0x7F)
    return ticks


def tls_secrets_in(block: bytes, order: str) -> bytes | None:
    """Return the key lines in a secrets block, or None if its secrets are not those of TLS."""
    secrets_type, length = struct.unpack_from(f"{order}8xII", block)
    if secrets_type != _TLS_SECRETS:
        return None
    return block[_SECRETS_DATA_START : _SECRETS_DATA_START + length]


def copy_with_tls_secrets(pcapng: Path, keys: bytes, target: Path) -> None:
    """Copy the file, adding a secrets block with these key lines after its first section header."""
    with pcapng.open("rb") as source, target.open("wb") as copy:
        head = source.read(12)  # the section header's type, size and byte-order mark
        order = SECTION_ORDERS[head[8:]]
        (header_size,) = struct.unpack_from(f"{order}4xI", head)
        header_size += -header_size % 4  # blocks are padded to a multiple of four bytes
        copy.write(head + source.read(header_size - len(head)))
        copy.write(_tls_secrets_block(keys, order))
        shutil.copyfileobj(source, copy)


def _tls_secrets_block(keys: bytes, order: str) -> bytes:
    padded_keys = keys + bytes(-len(keys) % 4)
    size = _SECRETS_DATA_START + len(padded_keys) + BLOCK_TRAILER_SIZE
    header = struct.pack(f"{order}4I", SECRETS, size, _TLS_SECRETS, len(keys))
    trailer = struct.pack(f"{order}I", size)
    return header + padded_keys + trailer
