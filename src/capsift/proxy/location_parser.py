"""Parses the location of a rule, which a caller gives as a URL or as an object of parts."""

import re
import string
from typing import Any, NamedTuple
from urllib.parse import quote

from msgspec.structs import replace

from .input_validation import invalid, non_null_fields, to_struct
from .interface import HIGHEST_PORT
from .rules import Location

# A URL of which any part may be missing, such as `*.example.com`, `/api/*` or `https://[::1]:8443/a?b=1`.
_PARTIAL_URL = re.compile(
    r"""
    (?: (?P<protocol> [^:/?]* ) :// )?
    (?: \[ (?P<ipv6> [^\]]* : [^\]]* ) \]  |  (?P<host> [^:/?]* ) )
    (?: : (?P<port> [^/?]* ) )?
    (?P<path> /[^?]* )?
    (?: \? (?P<query> .* ) )?
    """,
    re.DOTALL | re.VERBOSE,
)


class _PartSyntax(NamedTuple):
    pattern: str
    description: str


# Every part may be empty or hold wildcards.
_SYNTAX_OF_PART = {
    # A known protocol, or letters with a wildcard among them, such as `http*`.
    "protocol": _PartSyntax(r"(?:https?|wss?|[a-z]*[*?][a-z*?]*)?", "http or https"),
    # A host has no colon, unless it is an IPv6 address, which has at least two.
    "host": _PartSyntax(
        r"(?:[^\s/@:]*|[0-9a-f.]*:[0-9a-f.]*:[0-9a-f:.]*)", "a host name alone, without scheme, port or path"
    ),
    "port": _PartSyntax(r"[0-9*?]{0,5}", "a port number"),
    "path": _PartSyntax(r"(?:[/*]\S*)?", "a path that starts with /, with spaces as %20"),
    "query": _PartSyntax(r"\S*", "a query string, with spaces as %20"),
}


def parse_location(item: Any, where: str) -> Location:
    """Parse a location from a URL or an object.

    Any part may be missing, but not all. Raises InvalidParameter if it is malformed.
    """
    parts = _split_url(item) if isinstance(item, str) else item
    if not isinstance(parts, dict):
        raise invalid(where, "is needed: a URL, or an object of protocol, host, port, path and query")
    given = to_struct(non_null_fields(parts, where), Location, where)
    location = replace(given, protocol=given.protocol.lower(), host=given.host.lower())
    _check_parts(location, where)  # before the escaping, which would hide white space
    return replace(location, path=_as_sent(location.path), query=_as_sent(location.query))


def _check_parts(location: Location, where: str) -> None:
    for part, syntax in _SYNTAX_OF_PART.items():
        if not re.fullmatch(syntax.pattern, getattr(location, part)):
            raise invalid(f"{where}.{part}", f"must be {syntax.description}")
    if location.port.isdecimal() and not 1 <= int(location.port) <= HIGHEST_PORT:
        raise invalid(f"{where}.port", f"must be from 1 to {HIGHEST_PORT}")
    if location == Location():
        raise invalid(where, "is empty. Give a host or a path; the host * matches everything")


def _as_sent(text: str) -> str:
    """Escape the characters outside ASCII, as a client does: `/café` travels as `/caf%C3%A9`."""
    return quote(text, safe=string.punctuation)


def has_wildcard(text: str) -> bool:
    return "*" in text or "?" in text


def names_a_host(location: Location) -> bool:
    """Return whether the location is limited to one host, or to one domain as `*.example.com` is."""
    host = location.host.removeprefix("*.")
    return bool(host) and not has_wildcard(host)


def _split_url(url: str) -> dict[str, Any] | None:
    """Return the URL's parts under the field names of `Location`, or None if the text is not a URL."""
    match = _PARTIAL_URL.fullmatch(url.strip())
    if not match:
        return None
    parts = match.groupdict()
    ipv6_address = parts.pop("ipv6")
    if ipv6_address:
        parts["host"] = ipv6_address
    return parts
