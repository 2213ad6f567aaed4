"""Reads the IP packet between two known hosts out of a frame, whatever link layers and tunnels lie before it."""

import struct
from ipaddress import ip_address
from typing import NamedTuple

ICMP = 1
TCP = 6
UDP = 17
ICMPV6 = 58

_IPV4_ADDRESSES_AT = 12
_IPV6_ADDRESSES_AT = 8
_IPV6_HEADER_SIZE = 40
_IPV6_OPTION_HEADERS = (0, 43, 60)  # hop-by-hop options, routing, destination options
_IPV6_FRAGMENT_HEADER = 44
_IPV6_FRAGMENT_HEADER_SIZE = 8
_IPV6_MORE_FRAGMENTS = 0x0001
_IPV6_FLAG_BITS = 3
_IPV4_MORE_FRAGMENTS = 0x2000
_IPV4_OFFSET_BITS = 0x1FFF


class Hosts(NamedTuple):
    source: str
    destination: str


class IpPacket(NamedTuple):
    protocol: int
    identification: int
    offset: int
    """The payload's offset within its datagram."""
    has_more_fragments: bool
    payload: bytes
    """As much of the payload as the frame holds."""
    size: int
    """The payload's full size, according to the header."""

    @property
    def is_fragment(self) -> bool:
        return self.has_more_fragments or self.offset > 0

    @property
    def ends_its_datagram(self) -> bool:
        return not self.has_more_fragments and len(self.payload) == self.size


def packets_between(hosts: Hosts, frame: bytes) -> list[IpPacket]:
    """Return the frame's IP packets between the hosts, outermost first. Headers are found by the pair of addresses."""
    source = ip_address(hosts.source)
    addresses = source.packed + ip_address(hosts.destination).packed
    if source.version == 4:
        addresses_at, read = _IPV4_ADDRESSES_AT, _read_ipv4
    else:
        addresses_at, read = _IPV6_ADDRESSES_AT, _read_ipv6
    packets = []
    position = frame.find(addresses, addresses_at)
    while position >= 0:
        start = position - addresses_at
        version = frame[start] >> 4
        if version == source.version:
            try:
                packets.append(read(frame[start:]))
            except struct.error:  # it is cut within its headers
                break
        position = frame.find(addresses, position + len(addresses))
    return packets


def _read_ipv4(data: bytes) -> IpPacket:
    version_and_size, length, identification, flags_and_offset, protocol = struct.unpack_from("!BxHHHxB", data)
    header_words = version_and_size & 0x0F
    start = header_words * 4
    end = length or len(data)  # segmentation offload leaves the length at zero
    offset = (flags_and_offset & _IPV4_OFFSET_BITS) * 8  # it is given in units of eight bytes
    has_more = bool(flags_and_offset & _IPV4_MORE_FRAGMENTS)
    return IpPacket(protocol, identification, offset, has_more, data[start:end], end - start)


def _read_ipv6(data: bytes) -> IpPacket:
    length, protocol = struct.unpack_from("!4xHB", data)
    end = _IPV6_HEADER_SIZE + length if length else len(data)
    headers_end = _IPV6_HEADER_SIZE
    while protocol in _IPV6_OPTION_HEADERS:
        # An option header names what follows it, and gives its own size in units of eight bytes beyond the first.
        protocol, further_units = struct.unpack_from("!BB", data, headers_end)
        headers_end += (1 + further_units) * 8
    flags_and_offset = 0
    identification = 0
    if protocol == _IPV6_FRAGMENT_HEADER:
        protocol, flags_and_offset, identification = struct.unpack_from("!BxHI", data, headers_end)
        headers_end += _IPV6_FRAGMENT_HEADER_SIZE
    offset = (flags_and_offset >> _IPV6_FLAG_BITS) * 8  # it is given in units of eight bytes
    has_more = bool(flags_and_offset & _IPV6_MORE_FRAGMENTS)
    return IpPacket(protocol, identification, offset, has_more, data[headers_end:end], end - headers_end)
