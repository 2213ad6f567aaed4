"""Finds the frames that match a search."""

from collections.abc import Iterator

from capsift import progress
from capsift.framing.half_stream import HalfStream
from capsift.packets.capture import PacketCapture
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.pcap_records import Records

from .search_pattern import Pattern

_READ_BUFFER = 1 << 18
_FRAMES_PER_REPORT = 16_384


def matching_frames(packets: PacketCapture, pattern: Pattern) -> set[int]:
    """Return the frames in which a match begins: in their raw bytes, or in a reassembled or decrypted stream."""
    frames = set(_matches_in_frames(packets.index, pattern))
    for connection in packets.payloads:
        for layer in connection.layers:
            for stream in connection.half_streams(layer):
                frames.update(_matches_in_stream(stream, pattern))
    return frames


def _matches_in_frames(index: PacketIndex, pattern: Pattern) -> Iterator[int]:
    with index.as_records().open("rb", buffering=_READ_BUFFER) as file:
        for frame, (_, _, _, data) in enumerate(Records(file), 1):
            if pattern.search(data):
                yield frame
            if frame % _FRAMES_PER_REPORT == 0:
                progress.report("searching", frame / index.summary.packets)


def _matches_in_stream(stream: HalfStream, pattern: Pattern) -> Iterator[int]:
    position = 0
    while position < len(stream):
        match = pattern.search(stream.data, position)
        if not match or match.start() >= len(stream):  # an empty match at the very end is in no frame
            return
        piece = stream.piece_at(match.start())
        yield piece.frame
        position = piece.end  # one match in a frame is enough
