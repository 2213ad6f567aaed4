"""Finds the HTTP/3 frames in one direction of a QUIC stream, and reads the settings of a control stream."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range

DATA_FRAME = 0
HEADERS_FRAME = 1
_SETTINGS_FRAME = 4
AFTER_STREAM_TYPE = 1
"""Where the content of a unidirectional stream starts. Its first byte gives its type."""

_MAX_TABLE_CAPACITY_SETTING = 1
_LARGEST_TABLE = 1 << 24


class Frame(NamedTuple):
    type: int
    payload: Range
    missing: int
    """How many bytes of the payload were not captured."""


def frames_from(stream: HalfStream, position: int = 0) -> Iterator[Frame]:
    """Yield frames from this position on, until the header of the next one was not captured."""
    # A position counts captured bytes, and an offset counts lost ones too. If the next frame's offset is not the
    # expected one, its start lay in a gap.
    expected_offset = position
    with suppress(IndexError):  # a header is cut off, or the stream has ended
        while stream.offset_of(position) == expected_offset:
            frame_type, length_start = _read_varint(stream, position)
            length, payload_start = _read_varint(stream, length_start)
            end, missing = stream.advance(payload_start, length)
            yield Frame(frame_type, (payload_start, end), missing)
            header_size = payload_start - position
            expected_offset += header_size + length
            position = end


def _read_varint(stream: HalfStream, position: int) -> tuple[int, int]:
    """Return the value and the end of a QUIC variable-length integer. Raises IndexError if it is cut off."""
    size = 1 << (stream.data[position] >> 6)  # the top two bits choose 1, 2, 4 or 8 bytes
    end = position + size
    if end > stream.unbroken_until(position):
        raise IndexError
    value_mask = (1 << (8 * size - 2)) - 1  # all bits but those two
    return int.from_bytes(stream.data[position:end]) & value_mask, end


def opens_with_settings(control: HalfStream | None) -> bool:
    return control is not None and control.starts_with(bytes([_SETTINGS_FRAME]), AFTER_STREAM_TYPE)


def table_capacity(control: HalfStream | None) -> int:
    """Return the QPACK table capacity that a control stream's SETTINGS allow the peer's encoder, or else 0.

    The decoder of the peer's header blocks must be given this capacity.
    """
    if not control:
        return 0
    for setting, value in _settings(control):
        if setting == _MAX_TABLE_CAPACITY_SETTING:
            return min(value, _LARGEST_TABLE)
    return 0


def _settings(control: HalfStream) -> Iterator[tuple[int, int]]:
    """Yield the id and the value of each setting in the frame that opens a control stream, as far as captured."""
    first_frame = next(frames_from(control, AFTER_STREAM_TYPE), None)
    if not first_frame or first_frame.type != _SETTINGS_FRAME:
        return
    setting_start, payload_end = first_frame.payload
    with suppress(IndexError):
        while setting_start < payload_end:
            setting, value_start = _read_varint(control, setting_start)
            value, value_end = _read_varint(control, value_start)
            yield setting, value
            setting_start = value_end
