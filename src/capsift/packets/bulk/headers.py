"""Decodes the link, IP and transport headers of a batch of frames.

Every field is read for every frame, whatever it holds. The masks, such as `has_ip`, say where a field means something.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsift.packets.index.link_headers import COOKED, COOKED_2, ETHERNET, LINK_HEADERS, LINK_LAYERS

from .frames import Frames, Mask, Numbers

TCP = 6
UDP = 17
NO_MAC = -1
NO_VLAN = -1

_IPV4 = 0x0800
_IPV6 = 0x86DD
_VLAN = 0x8100
_VLAN_TYPES = (_VLAN, 0x88A8, 0x9100)
_MAX_VLAN_TAGS = 2
_VLAN_TAG_SIZE = 4
_IPV4_SIZE = 20
_IPV6_SIZE = 40
_TCP_SIZE = 20
_UDP_SIZE = 8
_FRAGMENT_BITS = 0x3FFF  # "more fragments" and the fragment offset
_DONT_FRAGMENT = 0x4000
_VLAN_ID_BITS = 0x0FFF
_TCP_FLAG_BITS = 0x0FFF
_MAC_SIZE = 6
_FEWEST_FIRST_BYTES = 6  # a TLS record's header and its handshake type
_ETHERNET_HARDWARE = (1, 772)  # Linux's numbers for Ethernet and for loopback

_BYTE = np.dtype("u1")
_SHORT = np.dtype(">u2")
_LONG = np.dtype(">u8")
# fmt: off
_IPV4_HEADER = np.dtype([
    ("version_and_size", "u1"), ("service", "u1"), ("length", ">u2"), ("id", ">u2"), ("fragment", ">u2"),
    ("ttl", "u1"), ("protocol", "u1"), ("checksum", ">u2"), ("source", ">u4"), ("destination", ">u4"),
])
_IPV6_HEADER = np.dtype([
    ("label", ">u4"), ("length", ">u2"), ("protocol", "u1"), ("ttl", "u1"),
    ("source", ">u8", 2), ("destination", ">u8", 2),
])
_TCP_HEADER = np.dtype([
    ("source_port", ">u2"), ("destination_port", ">u2"), ("seq", ">u4"), ("ack", ">u4"),
    ("size_and_flags", ">u2"), ("window", ">u2"),
])
# fmt: on


class _CookedOffsets(NamedTuple):
    """Where one of Linux's cooked headers describes the sender. It has no address of the receiver."""

    hardware_type: int
    address_length: int
    address: int


_COOKED_OFFSETS = {
    COOKED: _CookedOffsets(hardware_type=2, address_length=5, address=6),
    COOKED_2: _CookedOffsets(hardware_type=8, address_length=11, address=12),
}


@dataclass(frozen=True)
class LinkLayer:
    source: Numbers
    destination: Numbers
    vlan: Numbers
    ip_version: Numbers
    """4, 6, or 0 if the frame does not announce IP."""
    end: Numbers
    """Where this layer's header ends in the frames' `memory`. The other layers have the same field."""
    is_plain: Mask
    """It is of a common type, and has at most one VLAN tag."""


@dataclass(frozen=True)
class IpLayer:
    has_ip: Mask
    version: Numbers
    source: NDArray[np.uint64]
    """Two columns: the upper and the lower half of the address. An IPv4 address is in the lower half."""
    destination: NDArray[np.uint64]
    ttl: Numbers
    id: Numbers
    dont_fragment: Mask
    protocol: Numbers
    """0 for a fragment."""
    end: Numbers
    payload_size: Numbers
    is_plain: Mask
    """It has no options, and its length agrees with the frame's."""


@dataclass(frozen=True)
class TransportLayer:
    is_tcp: Mask
    is_udp: Mask
    source_port: Numbers
    destination_port: Numbers
    seq: Numbers
    ack: Numbers
    flags: Numbers
    window: Numbers
    end: Numbers
    payload_size: Numbers
    first_bytes: NDArray[np.uint64]
    """The payload's first eight bytes as a big-endian number, or 0 if fewer than six were captured."""

    def payload_number(self, offset: int, size: int = 1) -> Numbers:
        """Return the big-endian number of `size` bytes at this offset of each payload, within its `first_bytes`."""
        bits_after = 8 * (self.first_bytes.itemsize - offset - size)
        all_ones = (1 << 8 * size) - 1
        return (self.first_bytes >> np.uint64(bits_after)).astype(np.int64) & all_ones

    def has_port(self, ports: Iterable[int]) -> Mask:
        wanted = list(ports)
        return np.isin(self.source_port, wanted) | np.isin(self.destination_port, wanted)


@dataclass(frozen=True)
class Headers:
    frames: Frames
    link: LinkLayer
    ip: IpLayer
    transport: TransportLayer

    @property
    def is_plain(self) -> Mask:
        """Whether the frame is TCP or UDP, with headers that are wholly understood here."""
        return self.link.is_plain & self.ip.is_plain & (self.transport.is_tcp | self.transport.is_udp)


def decode(frames: Frames) -> Headers:
    link = _link_layer(frames)
    ip = _ip_layer(frames, link)
    return Headers(frames, link, ip, _transport_layer(frames, ip))


def _link_layer(frames: Frames) -> LinkLayer:
    source, destination = _link_addresses(frames)
    first_type, tags_start = _ether_type_and_header_end(frames)
    ether_type, tags_end = _skip_vlan_tags(frames, first_type, tags_start)

    starts_with_tag = first_type == _VLAN
    first_vlan = frames.memory.read(_SHORT, tags_start).astype(np.int64) & _VLAN_ID_BITS
    tag_count = (tags_end - tags_start) // _VLAN_TAG_SIZE
    has_plain_tags = (tag_count == 0) | (starts_with_tag & (tag_count == 1))
    return LinkLayer(
        source=source,
        destination=destination,
        vlan=np.where(starts_with_tag, first_vlan, NO_VLAN),
        ip_version=np.select([ether_type == _IPV4, ether_type == _IPV6], [4, 6]),
        end=tags_end,
        is_plain=has_plain_tags & np.isin(frames.link_type, list(LINK_LAYERS)),
    )


def _skip_vlan_tags(frames: Frames, first_type: Numbers, tags_start: Numbers) -> tuple[Numbers, Numbers]:
    """Return the EtherType that follows each frame's VLAN tags, and where the tags end."""
    ether_type = first_type.copy()
    end = tags_start.copy()
    for _ in range(_MAX_VLAN_TAGS):
        is_tagged = np.isin(ether_type, _VLAN_TYPES)
        ether_type[is_tagged] = frames.memory.read(_SHORT, end[is_tagged] + 2)  # a tag ends with the next EtherType
        end += _VLAN_TAG_SIZE * is_tagged
    return ether_type, end


def _ether_type_and_header_end(frames: Frames) -> tuple[Numbers, Numbers]:
    """Return each frame's first EtherType, or 0, and where its link header ends before any VLAN tag."""
    read = frames.memory.read
    ether_type = np.zeros_like(frames.start)
    end = frames.start.copy()
    for link_type in np.unique(frames.link_type).tolist():
        if link_type not in LINK_HEADERS:
            continue
        has_link_type = frames.link_type == link_type
        type_offset, header_size = LINK_HEADERS[link_type]
        end[has_link_type] += header_size
        if type_offset is None:  # raw IP or loopback, where the IP header's version stands in for an EtherType
            version = read(_BYTE, end[has_link_type]) >> 4
            ether_type[has_link_type] = np.select([version == 4, version == 6], [_IPV4, _IPV6])
        else:
            ether_type[has_link_type] = read(_SHORT, frames.start[has_link_type] + type_offset)
    return ether_type, end


def _link_addresses(frames: Frames) -> tuple[Numbers, Numbers]:
    """Return each frame's source and destination MAC address as numbers, or `NO_MAC`."""

    def number_at(offset: int, layout: np.dtype[np.generic]) -> Numbers:
        return frames.memory.read(layout, frames.start + offset).astype(np.int64)

    def mac_at(offset: int) -> Numbers:
        return (number_at(offset, _LONG) >> 16) & (2**48 - 1)  # the first six of eight bytes

    is_ethernet = frames.link_type == ETHERNET
    destination = np.where(is_ethernet, mac_at(0), NO_MAC)
    source = np.where(is_ethernet, mac_at(_MAC_SIZE), NO_MAC)
    for link_type, offsets in _COOKED_OFFSETS.items():
        is_cooked = frames.link_type == link_type
        if is_cooked.any():
            is_mac = np.isin(number_at(offsets.hardware_type, _SHORT), _ETHERNET_HARDWARE)
            is_mac &= number_at(offsets.address_length, _BYTE) == _MAC_SIZE
            source = np.where(is_cooked & is_mac, mac_at(offsets.address), source)
    return source, destination


class _IpHeaders:
    """Reads each frame's IP header as both versions, and gives each field from the version that the link announces."""

    def __init__(self, frames: Frames, link: LinkLayer) -> None:
        self._v4 = v4 = frames.memory.read(_IPV4_HEADER, link.end)
        self._v6 = v6 = frames.memory.read(_IPV6_HEADER, link.end)
        self._is_v4 = link.ip_version == 4
        # The first byte has the version in its high half and, for IPv4, the size in 32-bit words in its low half.
        self.version = v4["version_and_size"] >> 4
        self.size = self._either((v4["version_and_size"] & 0x0F) * 4, _IPV6_SIZE)
        self.has_options = self._is_v4 & (self.size != _IPV4_SIZE)
        self.payload_size = self._either(v4["length"] - self.size, v6["length"])
        self.ttl = self._either(v4["ttl"], v6["ttl"])
        self.id = self._either(v4["id"], 0)
        self.protocol = self._either(v4["protocol"], v6["protocol"])
        self.is_fragment = self._is_v4 & (v4["fragment"] & _FRAGMENT_BITS != 0)
        self.dont_fragment = v4["fragment"] & _DONT_FRAGMENT != 0

    def address(self, name: str) -> NDArray[np.uint64]:
        """Return the `source` or the `destination`, in the form that `IpLayer` has."""
        halves: NDArray[np.uint64] = self._v6[name].astype(np.uint64)
        halves[self._is_v4, 0] = 0
        halves[self._is_v4, 1] = self._v4[name][self._is_v4]
        return halves

    def _either(self, of_v4: NDArray[np.generic] | int, of_v6: NDArray[np.generic] | int) -> Numbers:
        return np.where(self._is_v4, of_v4, of_v6).astype(np.int64)


def _ip_layer(frames: Frames, link: LinkLayer) -> IpLayer:
    stated = _IpHeaders(frames, link)
    end = link.end + stated.size
    has_ip = (link.ip_version != 0) & (stated.version == link.ip_version) & (stated.size >= _IPV4_SIZE)
    has_ip &= end <= frames.start + frames.captured_length

    payload_on_wire = frames.start + frames.length - end
    # Segmentation offload may leave the stated length at 0.
    is_consistent = (stated.payload_size > 0) & (stated.payload_size <= payload_on_wire)
    return IpLayer(
        has_ip=has_ip,
        version=link.ip_version,
        source=stated.address("source"),
        destination=stated.address("destination"),
        ttl=stated.ttl,
        id=stated.id,
        dont_fragment=stated.dont_fragment,
        protocol=np.where(stated.is_fragment, 0, stated.protocol),
        end=end,
        payload_size=np.where(is_consistent, stated.payload_size, payload_on_wire),
        is_plain=has_ip & is_consistent & ~stated.has_options,
    )


def _transport_layer(frames: Frames, ip: IpLayer) -> TransportLayer:
    header = frames.memory.read(_TCP_HEADER, ip.end)  # UDP has its ports in the same place
    udp_length = header["seq"] >> 16  # UDP has its length where TCP's sequence number starts
    size_and_flags = header["size_and_flags"].astype(np.int64)
    tcp_size = (size_and_flags >> 12) * 4  # the top four bits count 32-bit words

    header_size = np.where(ip.protocol == TCP, tcp_size, _UDP_SIZE)
    header_end = ip.end + header_size
    payload_size = ip.payload_size - header_size
    captured_after_header = frames.start + frames.captured_length - header_end
    has_whole_header = ip.has_ip & (captured_after_header >= 0) & (payload_size >= 0)
    has_first_bytes = np.minimum(payload_size, captured_after_header) >= _FEWEST_FIRST_BYTES
    return TransportLayer(
        is_tcp=has_whole_header & (ip.protocol == TCP) & (header_size >= _TCP_SIZE),
        is_udp=has_whole_header & (ip.protocol == UDP) & (udp_length == ip.payload_size),
        source_port=header["source_port"].astype(np.int64),
        destination_port=header["destination_port"].astype(np.int64),
        seq=header["seq"].astype(np.int64),
        ack=header["ack"].astype(np.int64),
        flags=size_and_flags & _TCP_FLAG_BITS,
        window=header["window"].astype(np.int64),
        end=header_end,
        payload_size=payload_size,
        first_bytes=np.where(has_first_bytes, frames.memory.read(_LONG, header_end), 0).astype(np.uint64),
    )
