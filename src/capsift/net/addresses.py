"""Which addresses a request of ours may go to."""

import ipaddress
import socket

from capsift.errors import NetworkError, PermissionDenied

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Cloud metadata services that are not in the link-local range.
_METADATA = frozenset(map(ipaddress.ip_address, ("fd00:ec2::254", "100.100.100.200")))


def refusal(address: str, *, public_only: bool) -> str:
    """Why the address is refused, or an empty string. Link-local ones always are."""
    for meant in _meanings(ipaddress.ip_address(address.partition("%")[0])):
        if meant.is_link_local or meant in _METADATA:
            return "link-local"
        kinds = {
            "loopback": meant.is_loopback,
            "multicast": meant.is_multicast,
            "private or reserved": not meant.is_global or meant.is_reserved or getattr(meant, "is_site_local", False),
        }
        if public_only and (kind := next((kind for kind, holds in kinds.items() if holds), "")):
            return kind
    return ""


def _meanings(address: Address) -> list[Address]:
    """An IPv6 address may be a way to write an IPv4 one."""
    if isinstance(address, ipaddress.IPv4Address):
        return [address]
    if address.ipv4_mapped or address in _NAT64:
        return [ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)]
    return [address, *filter(None, (address.sixtofour, *(address.teredo or ())))]


def checked_addresses(host: str, port: int, *, public_only: bool, by_proxy: bool = False) -> list[str]:
    """The host's addresses, without link-local ones. Connect to these: a second look-up may answer otherwise.

    Raises PermissionDenied if none is left, or if one is refused for another reason. A proxy chooses the address
    itself, so with `by_proxy` a link-local one cannot be skipped and refuses the host too.
    """
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError, OverflowError):
        raise NetworkError(f"The name {host} does not resolve. Check the network, or the VPN that it needs.") from None
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    allowed = []
    for address in addresses:
        kind = refusal(address, public_only=public_only)
        if not kind:
            allowed.append(address)
        elif kind != "link-local":
            raise PermissionDenied(
                f"{host} is at a {kind} address, which capsift will not contact here. "
                "Save the capture to a file and open that."
            )
    if not allowed:
        raise PermissionDenied(f"{host} is at a link-local address, which capsift will not contact here.")
    if by_proxy and allowed != addresses:
        raise PermissionDenied(f"{host} has a link-local address, which the proxy might use. Replay without use_proxy.")
    return allowed
