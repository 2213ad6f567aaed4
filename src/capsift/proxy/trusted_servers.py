"""The user's own HTTPS servers, from which the embedded proxy accepts a self-signed or privately issued certificate.

A server on the internet is never accepted: the addon also checks the address that it has connected to.
"""

import ipaddress
import re

from capsift.content.host_names import is_loopback
from capsift.errors import InvalidParameter, NetworkError
from capsift.model import Url
from capsift.net import address_policy
from capsift.wording import echoed

from .interface import HIGHEST_PORT, OwnServer

# As in `nas.local`, `10.0.0.5:8443` or `[::1]:8443`.
_HOST_AND_PORT = re.compile(r"(?:[a-z0-9_.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?")


def named(text: str) -> OwnServer:
    """Parse an item of `trust_hosts`: a host, a host and port, or an HTTPS URL. Raises InvalidParameter."""
    text = text.strip().lower()
    is_url = text.startswith("https://")
    url = Url.parse(text if is_url else f"https://{text}")
    authority = _HOST_AND_PORT.fullmatch(url.authority)
    is_network = not is_url and "/" in text.rstrip("/")  # such as 10.0.0.0/24
    if not authority or is_network or not 0 < url.port <= HIGHEST_PORT:
        raise InvalidParameter(f"trust_hosts: {echoed(text)} is not a HOST or HOST:PORT. Wildcards are not allowed.")
    if _is_on_the_internet(url):
        raise InvalidParameter(
            f"trust_hosts: {url.host} is on the internet, where certificates are always verified. "
            "To trust its private authority, set --upstream-ca."
        )
    if is_url or authority["port"]:
        return OwnServer(url.host, url.port)
    return OwnServer(url.host, port=None)  # a bare host is trusted on every port


def _is_on_the_internet(url: Url) -> bool:
    addresses = _addresses_of(url)
    return bool(addresses) and all(ipaddress.ip_address(address).is_global for address in addresses)


def of_page(url: Url) -> OwnServer | None:
    """Return the server to trust when a browser is opened on this URL, or None.

    Only an HTTPS server on this machine is trusted unasked, since nobody can intercept a connection to it.
    Raises PermissionDenied for a link-local address, as a replay does.
    """
    host_addresses = _addresses_of(url)
    resolves_to_loopback = bool(host_addresses) and all(map(is_loopback, host_addresses))
    is_on_this_machine = is_loopback(url.host) or resolves_to_loopback
    if url.secure and is_on_this_machine:
        return OwnServer(url.host, url.port, only_on_loopback=True)
    return None


def _addresses_of(url: Url) -> list[str]:
    """Return the host's addresses, or none if its name does not resolve: a rule may still map or mock it."""
    try:
        return address_policy.checked_addresses(url.host, url.port, public_only=False)
    except NetworkError:
        return []
