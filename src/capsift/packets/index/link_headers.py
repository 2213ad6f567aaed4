"""Finds the IP header or the ARP message in a frame of one of the common link types."""

from typing import NamedTuple


class _LinkHeader(NamedTuple):
    ether_type_offset: int | None
    """None if the header has no EtherType, and IP always follows."""
    size: int


ETHERNET = 1
COOKED = 113
COOKED_2 = 276
ETHERNET_HEADER_SIZE = 14
LINK_HEADERS = {
    ETHERNET: _LinkHeader(12, ETHERNET_HEADER_SIZE),
    0: _LinkHeader(None, 4),  # BSD loopback
    108: _LinkHeader(None, 4),  # OpenBSD loopback
    101: _LinkHeader(None, 0),  # raw IP
    228: _LinkHeader(None, 0),  # raw IPv4
    229: _LinkHeader(None, 0),  # raw IPv6
    COOKED: _LinkHeader(14, 16),  # Linux cooked capture
    COOKED_2: _LinkHeader(0, 20),  # and its second version
}
LINK_LAYERS = {
    ETHERNET: ("eth", "ethertype"),
    0: ("null",),
    108: ("null",),
    101: ("raw",),
    COOKED: ("sll", "ethertype"),
    COOKED_2: ("sll", "ethertype"),
}
"""What Wireshark's protocol stacks begin with. 228 and 229 are left out, since its versions name them differently."""
IP_TYPES = (b"\x08\x00", b"\x86\xdd")
_ARP_TYPES = (b"\x08\x06",)
_VLAN_TYPES = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")


def find_ip(link_type: int, data: bytes) -> int | None:
    """Return the offset of the IP header. None if there is none, or the link type is not in `LINK_HEADERS`."""
    return _find_payload(link_type, data, IP_TYPES)


def find_arp(link_type: int, data: bytes) -> int | None:
    """Return the offset of the ARP message, or None if there is none.

    Call it only if `find_ip` has found nothing: both accept any frame whose link header has no EtherType.
    """
    return _find_payload(link_type, data, _ARP_TYPES)


def _find_payload(link_type: int, data: bytes, ether_types: tuple[bytes, ...]) -> int | None:
    if link_type not in LINK_HEADERS:
        return None
    type_offset, offset = LINK_HEADERS[link_type]
    if type_offset is None:
        return offset
    ether_type = data[type_offset : type_offset + 2]
    while ether_type in _VLAN_TYPES:
        # A VLAN tag has four bytes, and ends with the next EtherType.
        ether_type = data[offset + 2 : offset + 4]
        offset += 4
    return offset if ether_type in ether_types else None
