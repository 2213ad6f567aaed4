"""Tells which site a host belongs to and whether it is this machine, and separates it from its port."""

import ipaddress
from functools import cache, lru_cache
from typing import Any


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()


@lru_cache(maxsize=65536)
def site_of(host: str) -> str:
    """Return the registrable domain, by the public suffix list: `example.co.uk` for `www.example.co.uk`.

    An IP address is its own site, and so is a name that has no registrable domain, such as `localhost`.
    """
    try:
        return str(ipaddress.ip_address(host))
    except ValueError:
        return str(_suffixes().privatesuffix(host) or host.lower())


def has_public_suffix(host: str) -> bool:
    """Return whether the name ends in a top-level domain that exists."""
    return _suffixes().publicsuffix(host, accept_unknown=False) is not None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def without_port(host: str) -> str:
    """Return the name or address in `host:port` or `[IPv6]:port`. Other text is returned as it is."""
    if host.startswith("["):
        return host[1:].partition("]")[0]
    if host.count(":") == 1:
        return host.partition(":")[0]
    return host
