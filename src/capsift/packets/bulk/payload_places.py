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
    """The file's number in the capture's set of files, from 0."""
    position: Numbers
    """The payload's byte offset in that file."""
    captured: Numbers
    """How many bytes of the payload were captured."""


def payload_places(index: PacketIndex, frames: Numbers) -> PayloadPlaces:
    """Return where the payload of each of these frames lies. Frames are numbered across all the capture's files."""
    files = index.summary.files
    frames_before = np.array([file.frames_before for file in files])
    # A frame is in the last file that has fewer frames before it than the frame's number.
    file_of_frame = np.searchsorted(frames_before, frames) - 1
    positions = np.zeros_like(frames)
    captured = np.zeros_like(frames)
    for number in np.unique(file_of_frame).tolist():
        is_in_file = file_of_frame == number
        items = frames[is_in_file] - frames_before[number] - 1  # frames count from 1, and array items from 0
        layout = index.layout(files[number])
        positions[is_in_file] = np.memmap(layout.array_file("payload_positions"), np.uint64, "r")[items]
        captured[is_in_file] = np.memmap(layout.array_file("payload_sizes"), np.uint32, "r")[items]
    # The bulk reader stores the position 0 for a frame in which it found no TCP or UDP header.
    return PayloadPlaces(is_known=positions > 0, file=file_of_frame, position=positions, captured=captured)
