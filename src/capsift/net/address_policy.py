"""Decides which IP addresses capsift may send a request to."""

import ipaddress
import socket

from capsift.errors import NetworkError, PermissionDenied

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_LINK_LOCAL = "link-local"
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Cloud metadata services that are not in the link-local range.
_METADATA = {ipaddress.ip_address("fd00:ec2::254"), ipaddress.ip_address("100.100.100.200")}


def refusal(address: str, *, public_only: bool) -> str:
    """Return why the address is refused, such as "loopback", or an empty string. Link-local is always refused."""
    without_zone = address.partition("%")[0]
    for destination in _destinations(ipaddress.ip_address(without_zone)):
        kind = _non_public_kind(destination)
        if kind == _LINK_LOCAL:
            return kind
        if kind and public_only:
            return kind
    return ""


def _non_public_kind(address: Address) -> str:
    """Return the kind of address, such as "loopback", or an empty string for a public one."""
    if address.is_link_local or address in _METADATA:
        return _LINK_LOCAL
    if address.is_loopback:
        return "loopback"
    if address.is_multicast:
        return "multicast"
    is_site_local = isinstance(address, ipaddress.IPv6Address) and address.is_site_local
    if not address.is_global or address.is_reserved or is_site_local:
        return "private or reserved"
    return ""


def _destinations(address: Address) -> list[Address]:
    """Return the addresses that a packet may reach. An IPv6 address may stand for, or tunnel to, IPv4 addresses."""
    if isinstance(address, ipaddress.IPv4Address):
        return [address]
    if address.ipv4_mapped or address in _NAT64:
        embedded_ipv4 = address.packed[-4:]
        return [ipaddress.IPv4Address(embedded_ipv4)]
    destinations: list[Address] = [address]
    if address.sixtofour:
        destinations.append(address.sixtofour)
    if address.teredo:
        destinations.extend(address.teredo)
    return destinations


def checked_addresses(host: str, port: int, *, public_only: bool, by_proxy: bool = False) -> list[str]:
    """Return the host's addresses, without link-local ones. Connect to these, as a new look-up may differ.

    Raises PermissionDenied in three cases:
    - All of them are link-local.
    - With `public_only`: one is loopback, private, reserved or multicast.
    - With `by_proxy`: one is link-local, since the proxy chooses the address itself.
    """
    addresses = _resolve(host, port)
    allowed = []
    for address in addresses:
        kind = refusal(address, public_only=public_only)
        if not kind:
            allowed.append(address)
        elif kind != _LINK_LOCAL:
            raise PermissionDenied(
                f"{host} is at a {kind} address, which capsift will not contact here. "
                "Save the capture to a file and open that."
            )
    if not allowed:
        raise PermissionDenied(f"{host} is at a link-local address, which capsift will not contact here.")
    if by_proxy and allowed != addresses:
        raise PermissionDenied(f"{host} has a link-local address, which the proxy might use. Replay without use_proxy.")
    return allowed


def _resolve(host: str, port: int) -> list[str]:
    """Return the host's distinct addresses, in the system's order of preference. Raises NetworkError."""
    try:
        answers = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError, OverflowError):
        raise NetworkError(f"The name {host} does not resolve. Check the network, or the VPN that it needs.") from None
    addresses = []
    for _family, _type, _protocol, _name, socket_address in answers:
        address = str(socket_address[0])
        if address not in addresses:
            addresses.append(address)
    return addresses
