"""Takes the payloads of plain TCP and UDP packets straight from the file, at a fraction of tshark's cost.

The index already says which connection each packet belongs to and how long its payload is. Only the payload's place in
the frame is worked out here. A connection with any packet whose headers do not bear the index out is left to tshark.
"""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from capsift.packets.index.packet_index import PacketIndex
from capsift.packets.index.records import Records

from .connections import WIRE, Endpoint, Transport
from .segment_writer import ConnectionKey, SegmentWriter

_READ_BUFFER = 1 << 18
_IP_PROTOCOLS = {"tcp": 6, "udp": 17}
_IP_ETHERTYPES = (b"\x08\x00", b"\x86\xdd")
_VLAN_ETHERTYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_VLAN_TAG_SIZE = 4
_IPV4_FRAGMENT_BITS = 0x3FFF
"""The flag "more fragments", and the fragment's offset."""
_IPV6_HEADER_SIZE = 40
_IPV6_OPTION_HEADERS = (0, 43, 60)
"""Hop-by-hop options, routing, and destination options."""
_UDP_HEADER_SIZE = 8
_TCP_DATA_OFFSET = 12

_unpack_ipv4 = struct.Struct("!BxH2xHxB").unpack_from
_unpack_ipv6 = struct.Struct("!4xHB").unpack_from


class _Link(NamedTuple):
    ethertype_at: int | None
    header_size: int


_LINKS = {
    0: _Link(None, 4),  # BSD loopback
    1: _Link(12, 14),  # Ethernet
    101: _Link(None, 0),  # raw IP
    108: _Link(None, 4),  # OpenBSD loopback
    113: _Link(14, 16),  # Linux cooked capture
    228: _Link(None, 0),  # raw IPv4
    229: _Link(None, 0),  # raw IPv6
    276: _Link(0, 20),  # Linux cooked capture, version 2
}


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
    """As much of the payload as was captured, without any padding. None if the packet is not a plain one."""
    if packet.is_tunnelled or link_type not in _LINKS:
        return None
    try:
        ip_start = _ip_start(_LINKS[link_type], frame)
        protocol, start, end = _ip_payload(frame, ip_start)
        if protocol != _IP_PROTOCOLS[packet.transport]:
            return None
        if packet.transport == "udp":
            start += _UDP_HEADER_SIZE
        else:
            start += (frame[start + _TCP_DATA_OFFSET] >> 4) * 4
    except (_NotPlain, struct.error, IndexError):
        return None
    if end is not None and end - start != packet.payload_size:
        return None
    return frame[start : start + packet.payload_size]


class _NotPlain(Exception):
    """The frame holds no whole IP packet directly after its link header."""


def _ip_start(link: _Link, frame: bytes) -> int:
    ethertype_at, start = link
    if ethertype_at is None:
        return start
    ethertype = frame[ethertype_at : ethertype_at + 2]
    while ethertype in _VLAN_ETHERTYPES:
        start += _VLAN_TAG_SIZE
        ethertype = frame[start - 2 : start]
    if ethertype not in _IP_ETHERTYPES:
        raise _NotPlain
    return start


def _ip_payload(frame: bytes, ip_start: int) -> tuple[int, int, int | None]:
    """Its protocol, start and end. The end is None if segmentation offload has left the length at zero."""
    if frame[ip_start] >> 4 == 4:
        version_and_size, length, fragment, protocol = _unpack_ipv4(frame, ip_start)
        if fragment & _IPV4_FRAGMENT_BITS:
            raise _NotPlain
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
