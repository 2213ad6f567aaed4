"""Parses a TCP segment or UDP datagram that may be cut short, and locates its payload in its connection's bytes."""

import struct
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream
from capsift.packets.reassembly.connections import Endpoint, Transport
from capsift.packets.wrapping_counters import TCP_SEQUENCE_SPACE

from .ip_packets import TCP, UDP, Hosts

_MIN_HEADER_SIZE = 8
"""The size of a UDP header, and of the part of a TCP header that every ICMP error quotes."""
_MIN_TCP_HEADER_SIZE = 20
_TCP_DATA_OFFSET = 12
_SNMP_PORTS = frozenset({161, 162})


class TransportSegment(NamedTuple):
    transport: Transport
    source: Endpoint
    destination: Endpoint
    sequence: int
    header_size: int
    payload: bytes

    @classmethod
    def parse(cls, hosts: Hosts, protocol: int, data: bytes) -> "TransportSegment | None":
        if protocol not in (TCP, UDP) or len(data) < _MIN_HEADER_SIZE:
            return None
        source_port, destination_port, sequence = struct.unpack_from("!HHI", data)
        source = Endpoint(hosts.source, source_port)
        destination = Endpoint(hosts.destination, destination_port)
        if protocol == UDP:
            return cls("udp", source, destination, 0, _MIN_HEADER_SIZE, data[_MIN_HEADER_SIZE:])
        header_size = _MIN_TCP_HEADER_SIZE
        if len(data) > _TCP_DATA_OFFSET:
            header_words = data[_TCP_DATA_OFFSET] >> 4
            header_size = header_words * 4
        return cls("tcp", source, destination, sequence, header_size, data[header_size:])

    @property
    def may_hold_login(self) -> bool:
        is_snmp = self.source.port in _SNMP_PORTS or self.destination.port in _SNMP_PORTS
        return self.transport == "tcp" or is_snmp

    def places_in(self, stream: HalfStream) -> list[int]:
        """Return the positions in the stream at which the payload may start.

        For TCP the sequence number decides. For UDP it is the start of every datagram that begins with the payload.
        """
        if self.transport == "udp":
            return [piece.start for piece in stream.pieces if stream.starts_with(self.payload, piece.start)]
        # A TCP stream's offsets are sequence numbers. This is that of the first byte sent, even if it was lost.
        first_sequence = stream.offset_of(0) - stream.lost_at(0)
        distance = (self.sequence - first_sequence) % TCP_SEQUENCE_SPACE
        position, _ = stream.advance(0, distance)
        return [position] if position < len(stream) else []
