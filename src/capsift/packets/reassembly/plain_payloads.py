"""Takes the payloads of plain TCP and UDP packets straight from the file, at a fraction of tshark's cost.

The index already says which connection each packet belongs to and how long its payload is. Only the payload's place in
the frame is worked out here. A connection with any packet whose headers disagree with the index is left to tshark.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from capsift.packets.index.link_headers import find_ip
from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.records import Records

from .connections import WIRE, Endpoint, Transport
from .segment_writer import ConnectionKey, SegmentWriter

_READ_BUFFER = 1 << 18
_IP_PROTOCOLS = {"tcp": 6, "udp": 17}
_IPV4_FRAGMENT_BITS = 0x3FFF
"""The flag "more fragments", and the fragment's offset."""
_IPV6_HEADER_SIZE = 40
_IPV6_OPTION_HEADERS = (0, 43, 60)
"""Hop-by-hop options, routing, and destination options."""
_FRAGMENT = 44
"""The protocol number of IPv6's fragment header. Here it stands for a fragment of IPv4 too."""
_UDP_HEADER_SIZE = 8
_TCP_DATA_OFFSET = 12

# Version and header length, total length, flags and fragment offset, protocol.
_unpack_ipv4 = struct.Struct("!BxH2xHxB").unpack_from
# Payload length, next header.
_unpack_ipv6 = struct.Struct("!4xHB").unpack_from


class IndexedPacket(NamedTuple):
    """What the index says of a packet."""

    frame: int
    transport: Transport
    stream: int
    time: float
    sender: int
    sequence: int
    ack: int
    flags: int
    payload_size: int
    is_tunnelled: bool


INDEXED_COLUMNS = """
frame, transport, stream, time, if(from_client, 0, 1), seq, coalesce(ack, 0), coalesce(tcp_flags, 0),
coalesce(payload_bytes, 0), outer_src IS NOT NULL
"""
"""The fields of `IndexedPacket`, in SQL."""


class PlainReader:
    """Records a batch of connections."""

    def __init__(self, writer: SegmentWriter, ends: Mapping[ConnectionKey, tuple[Endpoint, Endpoint]]) -> None:
        self._writer = writer
        self._ends = ends
        self.left_to_tshark: set[ConnectionKey] = set()

    def record(self, index: PacketIndex, packets: Sequence[IndexedPacket]) -> None:
        """Record the batch's next packets, which come in the order of their frames."""
        frames = [packet.frame for packet in packets]
        with index.excerpt(frames) as excerpt, excerpt.file.open("rb", buffering=_READ_BUFFER) as file:
            for packet, (_, _, link_type, frame) in zip(packets, Records(file), strict=True):
                key = (packet.transport, packet.stream)
                if key in self.left_to_tshark:
                    continue
                payload = _payload(packet, link_type, frame)
                if payload is None:
                    self.left_to_tshark.add(key)
                    self._writer.open.pop(key, None)
                else:
                    self._add(key, packet, payload)

    def _add(self, key: ConnectionKey, packet: IndexedPacket, payload: bytes) -> None:
        frame, transport, _, time, sender, sequence, ack, flags, size, _ = packet
        if transport == "udp" and not payload:
            return
        connection = self._writer.open.get(key) or self._writer.open_connection(key, frame, self._ends[key])
        if transport == "udp":
            connection.append(WIRE, sender, frame, time, payload)
        else:
            connection.add_tcp(sender, frame, time, sequence, ack, flags, size, payload)


def _payload(packet: IndexedPacket, link_type: int, frame: bytes) -> bytes | None:
    """Return as much of the payload as was captured, without padding. Returns None if the packet is not a plain one."""
    ip_start = find_ip(link_type, frame)
    if ip_start is None or packet.is_tunnelled:
        return None
    try:
        protocol, start, end = _ip_payload(frame, ip_start)
        if protocol != _IP_PROTOCOLS[packet.transport]:
            return None
        if packet.transport == "udp":
            start += _UDP_HEADER_SIZE
        else:
            start += (frame[start + _TCP_DATA_OFFSET] >> 4) * 4
    except (struct.error, IndexError):  # the snapshot length cut the headers
        return None
    if end is not None and end - start != packet.payload_size:
        return None
    return frame[start : start + packet.payload_size]


def _ip_payload(frame: bytes, ip_start: int) -> tuple[int, int, int | None]:
    """Return the protocol, start and end of the IP payload.

    The end is None if segmentation offload has left the length at zero.
    """
    if frame[ip_start] >> 4 == 4:
        version_and_size, length, fragment, protocol = _unpack_ipv4(frame, ip_start)
        if fragment & _IPV4_FRAGMENT_BITS:
            protocol = _FRAGMENT
        start = ip_start + (version_and_size & 0x0F) * 4
        end = ip_start + length
    else:
        length, protocol = _unpack_ipv6(frame, ip_start)
        start = ip_start + _IPV6_HEADER_SIZE
        end = start + length
        while protocol in _IPV6_OPTION_HEADERS:
            protocol = frame[start]
            start += (frame[start + 1] + 1) * 8
    if length == 0:
        return protocol, start, None
    return protocol, start, end
