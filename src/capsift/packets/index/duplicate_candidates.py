"""Finds the frames that hold the same IP or ARP packet as a recent one. `duplicates` decides which are copies."""

from typing import BinaryIO

from .link_headers import ETHERNET, ETHERNET_HEADER_SIZE, IP_TYPES, find_arp, find_ip

REPEAT_COLUMNS = "{frame: 'BIGINT', earlier: 'BIGINT', seen_elsewhere: 'BOOLEAN'}"
"""The columns that `RepeatFinder` writes. `seen_elsewhere` says that the link header or the TTL differs."""

_COMPARED_BYTES = 200  # a difference in later bytes shows in the TCP or UDP checksum
_REMEMBERED_PACKETS = 4096  # more would not fit the processor's cache, and take nearly twice the time
_IPV6_HEADER_SIZE = 40
_ARP_SIZE = 28
_FEWEST_BYTES = 28  # an IPv4 header and a UDP header

_Sighting = tuple[int, bytes, int]
"""The frame, the link header and the TTL with which a packet was seen."""


class RepeatFinder:
    """Writes a line of CSV for each frame that repeats an earlier one."""

    def __init__(self, output: BinaryIO) -> None:
        self._output = output
        # The keys are the packets' contents. When `_recent` is full it replaces `_older`, which bounds the memory.
        self._recent: dict[bytes, _Sighting] = {}
        self._older: dict[bytes, _Sighting] = {}

    def add(self, frame: int, link_type: int, data: bytes) -> None:
        """Look at one frame. Frames must come in order."""
        packet = _packet_in(link_type, data)
        if packet is None:
            return
        link_header, content, ttl = packet
        earlier = self._recent.get(content) or self._older.get(content)
        if earlier:
            earlier_frame, earlier_link_header, earlier_ttl = earlier
            seen_elsewhere = earlier_link_header != link_header or earlier_ttl != ttl
            self._output.write(b"%d,%d,%d\n" % (frame, earlier_frame, seen_elsewhere))
            if seen_elsewhere:
                # Keep the earlier sighting. Otherwise a real retransmission, which has that sighting's link header and
                # TTL, would be compared with this frame and count as seen elsewhere.
                return
        self._recent[content] = (frame, link_header, ttl)
        if len(self._recent) == _REMEMBERED_PACKETS:
            self._older = self._recent
            self._recent = {}


def _packet_in(link_type: int, data: bytes) -> tuple[bytes, bytes, int] | None:
    """Return a frame's link header, and the content and TTL of its IP or ARP packet. None if it has no such packet.

    The content leaves out what a router changes (TTL, header checksum, traffic class), and the link's padding.
    """
    is_ip_over_ethernet = link_type == ETHERNET and data[12:14] in IP_TYPES  # as nearly all are: it saves the search
    start = ETHERNET_HEADER_SIZE if is_ip_over_ethernet else find_ip(link_type, data)
    if start is None:
        return _arp_packet_in(link_type, data)
    if len(data) < start + _FEWEST_BYTES:
        return None

    if data[start] >> 4 == 4:  # the first four bits are the IP version
        # An IPv4 header has the length, id and fragment fields at 2 to 7, the TTL at 8, and the addresses from 12.
        stated_size = data[start + 2] << 8 | data[start + 3]  # segmentation offload may leave it 0
        compared_size = stated_size if 0 < stated_size < _COMPARED_BYTES else _COMPARED_BYTES
        content = data[start + 2 : start + 8] + data[start + 12 : start + compared_size]
        ttl = data[start + 8]
    else:
        # An IPv6 header has the payload's length and the next header at 4 to 6, the TTL at 7, and the addresses from 8.
        payload_size = data[start + 4] << 8 | data[start + 5]  # it too may be left 0
        stated_size = _IPV6_HEADER_SIZE + payload_size
        compared_size = stated_size if payload_size > 0 and stated_size < _COMPARED_BYTES else _COMPARED_BYTES
        content = data[start + 4 : start + 7] + data[start + 8 : start + compared_size]
        ttl = data[start + 7]
    return data[:start], content, ttl


def _arp_packet_in(link_type: int, data: bytes) -> tuple[bytes, bytes, int] | None:
    start = find_arp(link_type, data)
    if start is None:
        return None
    return data[:start], data[start : start + _ARP_SIZE], 0  # ARP has no TTL
