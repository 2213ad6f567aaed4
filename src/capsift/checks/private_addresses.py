"""Tells the addresses of a private network from those of the internet."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

# Python's `is_private` would also take in the documentation ranges, which stand for public hosts in examples and labs.
_PRIVATE_NETWORKS = [
    ip_network("10.0.0.0/8"),
    ip_network("172.16.0.0/12"),
    ip_network("192.168.0.0/16"),
    ip_network("100.64.0.0/10"),  # carrier-grade NAT
    ip_network("169.254.0.0/16"),  # link-local
    ip_network("127.0.0.0/8"),
    ip_network("fc00::/7"),  # unique local
    ip_network("fe80::/10"),  # link-local
    ip_network("::1/128"),
]
_RESERVED_NETWORKS = [ip_network("0.0.0.0/8"), ip_network("240.0.0.0/4"), ip_network("::/128")]
# The hosts of one IPv6 network share a /64 prefix, even if their addresses are public.
_IPV6_PREFIX_BYTES = 8


def is_internal(address: Address) -> bool:
    """Return whether the address is private, multicast or reserved, and so names no host on the internet."""
    return _is_private_or_multicast(address) or any(address in network for network in _RESERVED_NETWORKS)


def is_outside(server: str, client: str) -> bool:
    """Return whether the server is beyond the client's own network. False if either is not an IP address."""
    try:
        server_address = ip_address(server)
        client_address = ip_address(client)
    except ValueError:
        return False
    if _is_private_or_multicast(server_address):
        return False
    return not _share_ipv6_prefix(server_address, client_address)


def _is_private_or_multicast(address: Address) -> bool:
    return address.is_multicast or any(address in network for network in _PRIVATE_NETWORKS)


def _share_ipv6_prefix(one: Address, other: Address) -> bool:
    if one.version != 6 or other.version != 6:
        return False
    return one.packed[:_IPV6_PREFIX_BYTES] == other.packed[:_IPV6_PREFIX_BYTES]
