"""Looks up where the bulk reader found the TCP or UDP payloads of frames."""

from typing import NamedTuple

import numpy as np

from capsift.packets.index.packet_index import PacketIndex

from .frames import Mask, Numbers


class PayloadPlaces(NamedTuple):
    """Each array has one item for each frame."""

    is_known: Mask
    """Whether the bulk reader found a TCP or UDP header."""
    file: Numbers
    """The file's position in the capture."""
    position: Numbers
    captured: Numbers
    """How many bytes of the payload were captured."""


def payload_places(index: PacketIndex, frames: Numbers) -> PayloadPlaces:
    files = index.summary.files
    frames_before = np.array([file.frames_before for file in files])
    file_of_frame = np.searchsorted(frames_before, frames) - 1
    positions = np.zeros_like(frames)
    captured = np.zeros_like(frames)
    for number in np.unique(file_of_frame).tolist():
        is_in_file = file_of_frame == number
        items = frames[is_in_file] - frames_before[number] - 1
        layout = index.layout(files[number])
        positions[is_in_file] = np.memmap(layout.array_file("payload_positions"), np.uint64, "r")[items]
        captured[is_in_file] = np.memmap(layout.array_file("payload_sizes"), np.uint32, "r")[items]
    return PayloadPlaces(positions > 0, file_of_frame, positions, captured)
