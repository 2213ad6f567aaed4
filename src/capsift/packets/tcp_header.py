"""Reads the options and the payload of a TCP segment from a frame's bytes."""

import struct
from typing import NamedTuple

FIXED_HEADER_SIZE = 20
_DATA_OFFSET_AT = 12
"""The byte whose high four bits are the header's length, in words of four bytes."""
_END = 0
_PADDING = 1
_KIND_AND_SIZE = 2
"""The bytes of an option that come before its value."""


class TcpContent(NamedTuple):
    options: dict[int, bytes]
    """The value of each option by its kind."""
    payload: bytes
    """The rest of the frame, which may end in the link layer's padding."""


def tcp_content(frame: bytes, src_port: int, dst_port: int, seq: int) -> TcpContent:
    """Return what follows the fixed header of the frame's TCP segment. It is empty if the header is not found.

    The header is found by searching for its ports and sequence number, which works on any link layer.
    """
    header_at = frame.find(struct.pack("!HHI", src_port, dst_port, seq))
    if header_at < 0 or header_at + _DATA_OFFSET_AT >= len(frame):
        return TcpContent({}, b"")
    header_words = frame[header_at + _DATA_OFFSET_AT] >> 4
    payload_at = header_at + 4 * header_words
    return TcpContent(parse_options(frame[header_at + FIXED_HEADER_SIZE : payload_at]), frame[payload_at:])


def parse_options(data: bytes) -> dict[int, bytes]:
    """Return the value of each option by its kind, up to the end marker or the first impossible size.

    An option is its kind, its size including these two bytes, and its value. Padding is a single byte.
    A value that runs past the end of `data` is cut short.
    """
    options = {}
    option_start = 0
    while option_start + _KIND_AND_SIZE <= len(data):
        value_start = option_start + _KIND_AND_SIZE
        kind, size = data[option_start:value_start]
        if kind == _PADDING:
            option_start += 1
            continue
        if kind == _END or size < _KIND_AND_SIZE:
            break
        option_end = option_start + size
        options[kind] = data[value_start:option_end]
        option_start = option_end
    return options
