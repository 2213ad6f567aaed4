"""The steps that send a phone's traffic through the proxy."""

import ipaddress
import socket

import msgspec

from capsift.content.host_names import is_loopback
from capsift.model import Url

from .interface import ProxyStatus

# Each proxy answers this address itself, with its CA certificate.
_CERTIFICATE_URLS = {"mitmproxy": "http://mitm.it/", "charles": "http://ssl.charles/"}
_EVERY_ADDRESS = ("", "0.0.0.0", "::")
_VIRTUAL_INTERFACES = ("docker", "br-", "veth", "virbr", "vmnet", "vbox", "vEthernet", "bridge", "utun", "tun", "wg")
_MAX_OTHER_ADDRESSES = 3


class PhoneSetup(msgspec.Struct):
    steps: list[str]
    certificate_url: str = ""
    """The page to open on the phone. Empty while a phone cannot reach the proxy."""


def phone_setup(status: ProxyStatus) -> PhoneSetup:
    """Return the steps for a proxy that is running."""
    listener = Url.parse(f"http://{status.address}")
    is_charles = status.proxy == "charles"
    if is_loopback(listener.host) and not is_charles:
        return PhoneSetup(
            [
                "It listens on this machine only. For a phone, quit_proxy, run `capsift set-recording true "
                "--proxy-host 0.0.0.0` with CAPSIFT_PROXY_AUTH=USER:PASSWORD, and ask again."
            ]
        )
    hosts = _addresses_for_phone(listener.host)
    if not hosts:
        return PhoneSetup(["This machine has no network address. Join the phone's Wi-Fi, and ask again."])

    server, *others = hosts
    if others:
        server += f" (or {', '.join(others[:_MAX_OTHER_ADDRESSES])})"
    if is_charles:
        admission = "Allow the phone when Charles asks."
    else:
        admission = "Enter the login of --proxy-auth. Android has no field for it: its browser asks, most apps do not."
    certificate_url = _CERTIFICATE_URLS[status.proxy]
    steps = [
        f"On the same Wi-Fi, set that network's proxy to Manual: server {server}, port {listener.port}.",
        admission,
        f"Open {certificate_url} on the phone, and download the certificate.",
        "iOS: install the profile in Settings, then turn it on in General > About > Certificate Trust Settings.",
        "Android: install it in Settings as a CA certificate. An app trusts it only if its security config allows.",
        "Afterwards, turn the proxy off on the phone and remove the certificate.",
    ]
    return PhoneSetup(steps, certificate_url)


def _addresses_for_phone(proxy_host: str) -> list[str]:
    # Only Charles gets here with a loopback host. We reach it there, but it listens on every address.
    if proxy_host in _EVERY_ADDRESS or is_loopback(proxy_host):
        return _own_addresses()
    return [proxy_host]


def _own_addresses() -> list[str]:
    """Return this machine's IPv4 addresses that a phone may reach, those of virtual interfaces last."""
    import psutil

    down = {name for name, state in psutil.net_if_stats().items() if not state.isup}
    entries_by_interface = psutil.net_if_addrs()
    interfaces = [name for name in entries_by_interface if name not in down]
    ipv4 = []
    for name in sorted(interfaces, key=_is_virtual_interface):
        ipv4 += [entry.address for entry in entries_by_interface[name] if entry.family == socket.AF_INET]
    return [address for address in ipv4 if _is_reachable_from_outside(address)]


def _is_virtual_interface(name: str) -> bool:
    return name.startswith(_VIRTUAL_INTERFACES)


def _is_reachable_from_outside(address: str) -> bool:
    parsed = ipaddress.ip_address(address)
    return not parsed.is_loopback and not parsed.is_link_local
