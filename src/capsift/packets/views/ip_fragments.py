"""Reassembles IP fragments, as far as the capture has them. A *run* is fragments with none missing between them."""

from collections.abc import Iterable, Iterator

from .ip_packets import IpPacket


def split_into_datagrams(fragments: Iterable[tuple[int, IpPacket]]) -> Iterator[dict[int, IpPacket]]:
    """Divide fragments that share an identification among their datagrams. Yield each datagram's fragments by frame.

    Identifications are reused. Other bytes at an offset that is already filled begin another datagram.
    """
    datagram: dict[int, IpPacket] = {}
    for frame, packet in fragments:
        if any(other.offset == packet.offset and other != packet for other in datagram.values()):
            yield datagram
            datagram = {}
        datagram[frame] = packet
    yield datagram


def unbroken_runs(fragments: dict[int, IpPacket]) -> list[dict[int, IpPacket]]:
    """Return the fragments in order of offset, split into runs wherever one is missing."""
    runs: list[dict[int, IpPacket]] = []
    end = 0
    for frame, packet in sorted(fragments.items(), key=lambda item: item[1].offset):
        if not runs or packet.offset > end:
            runs.append({})
        runs[-1][frame] = packet
        end = max(end, packet.offset + len(packet.payload))
    return runs


def joined_payload(run: list[IpPacket]) -> bytes:
    """Return the bytes of a run that is in order of offset. Where fragments overlap, the earlier one's bytes count."""
    data = b""
    for packet in run:
        start = packet.offset - run[0].offset
        overlap = len(data) - start
        data += packet.payload[overlap:]
    return data
