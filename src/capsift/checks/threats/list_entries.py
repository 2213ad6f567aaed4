"""Parses one entry of a threat list (a URL, host, address, network or TLS fingerprint) into a canonical form."""

import ipaddress
import re
from contextlib import suppress
from typing import Literal, NamedTuple

from capsift.model import Url

EntryType = Literal["url", "host", "address", "network", "fingerprint"]

# Two labels or more, of which the last is not a number.
_HOST = re.compile(r"(?:[\w-]{1,63}\.)+(?!\d+$)[\w-]{2,63}")
# Decoration to strip from a host: a leading `||` (Adblock), `*.` or `.`, and a trailing `^` (Adblock), dot or port.
_AROUND_HOST = re.compile(r"^(?:\|\||\*?\.)|(?:\^|\.|:\d+)$")
# JA3's MD5, a certificate's SHA-256, or JA4.
_FINGERPRINT = re.compile(r"[0-9a-f]{32}|[0-9a-f]{64}|[tqd]\w{9}_[0-9a-f]{12}_[0-9a-f]{12}")
# An address or a network, as in `192.0.2.1`, `192.0.2.0/24`, `192.0.2.1:443` or `[2001:db8::1]:443`.
_ADDRESS = re.compile(
    r"""
    \[?
    (?P<address>
        \d+\.\d+\.\d+\.\d+ (?= $ | [:/] )  # IPv4
        | [0-9a-f]* : [0-9a-f:.]+          # IPv6
    )
    (?:
        (?P<prefix> /\d+ )  # a prefix length
        | \]? (?: :\d+ )?   # or an optional closing bracket and port
    )
    """,
    re.VERBOSE,
)
# An IPv4 or IPv6 address alone, as a URL's host.
_BARE_ADDRESS = re.compile(r"\d+(?:\.\d+){3}|[0-9a-f]*:[0-9a-f:]+")
_DEFANGED_DOT = re.compile(r"\[\.\]|\(\.\)|\[dot\]")
_DEFANGED_SCHEME = re.compile(r"(?i)^hxxp")


class ListEntry(NamedTuple):
    type: EntryType
    value: str
    label: str
    """What the list says about it, such as a malware's name."""


def parse_entry(text: str, label: str = "") -> ListEntry | None:
    """Parse the text as an entry. Returns None if it is not a URL, host, address, network or fingerprint."""
    text = _refang(text.strip())
    lowered = text.lower()
    address = _parse_address(lowered, label)
    if address:
        return address
    digest = lowered.replace(":", "")  # a certificate's is often written as `ab:cd:…`
    if _FINGERPRINT.fullmatch(digest):
        return ListEntry("fingerprint", digest, label)
    host = _AROUND_HOST.sub("", lowered)
    if _HOST.fullmatch(host):
        return ListEntry("host", canonical_host(host), label)
    return _parse_url(text, label)


def _refang(text: str) -> str:
    """Undo what reports do to keep a link from being clicked, as in `hxxp://bad[.]example`."""
    text = _DEFANGED_DOT.sub(".", text)
    text = text.replace("[:]", ":").replace("[://]", "://")
    return _DEFANGED_SCHEME.sub("http", text)


def _parse_address(lowered: str, label: str) -> ListEntry | None:
    match = _ADDRESS.fullmatch(lowered)
    if not match:
        return None
    try:
        if match["prefix"]:
            network = ipaddress.ip_network(match["address"] + match["prefix"], strict=False)
            return ListEntry("network", str(network), label)
        return ListEntry("address", str(ipaddress.ip_address(match["address"])), label)
    except ValueError:
        return None


def _parse_url(text: str, label: str) -> ListEntry | None:
    if "/" not in text:
        return None
    url = text if "://" in text else f"http://{text}"
    host = Url.parse(url).host
    if _HOST.fullmatch(host) or _BARE_ADDRESS.fullmatch(host):
        return ListEntry("url", url_key(url), label)
    return None


def url_key(url: str) -> str:
    """Return the URL in the form used for comparing. The scheme is dropped, since lists often write http for https."""
    parsed = Url.parse(url)
    authority = canonical_host(parsed.host)
    if ":" in authority:
        authority = f"[{authority}]"
    if parsed.port not in (80, 443):
        authority += f":{parsed.port}"
    return authority + parsed.target


def host_in(key: str) -> str:
    """Return the host of a URL that `url_key` has normalised, and so has no scheme."""
    return Url.parse(f"http://{key}").host


def canonical_host(host: str) -> str:
    """Normalise a name to lower-case Punycode without a final dot, or an IPv6 address to its shortest form."""
    host = host.lower().rstrip(".")
    with suppress(ValueError):
        if ":" in host:
            return str(ipaddress.ip_address(host))
        if not host.isascii():
            return host.encode("idna").decode()
    return host
