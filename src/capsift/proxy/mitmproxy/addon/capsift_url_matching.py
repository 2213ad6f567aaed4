"""Matches a request against a rule's location: a pattern for URLs, as `capsift.proxy.rules.Location` describes it."""

import string
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote

Json = dict[str, Any]

_HTTP_SCHEMES = {"ws": "http", "wss": "https"}


def matches(location: Json, request: Any, case_sensitive: bool = True) -> bool:
    """Return whether the request matches the location. `case_sensitive` applies to the path."""
    # A location has its characters outside ASCII escaped, but a client such as curl may send them as they are.
    path, _, query = quote(request.data.path, safe=string.punctuation).partition("?")
    path_pattern = location["path"]
    if not case_sensitive:
        path = path.lower()
        path_pattern = path_pattern.lower()
    return (
        _matches_part(request.scheme, scheme_of(location))
        and matches_server(location, request.pretty_host, request.port)
        and _matches_part(path, path_pattern)
        and _matches_part(query, location["query"])
    )


def matches_server(location: Json, host: str, port: int) -> bool:
    return _matches_part(ascii_host(host), ascii_host(location["host"])) and _matches_part(str(port), location["port"])


def ascii_host(host: str) -> str:
    """Return the host in lower case and Punycode, as captures have it. mitmproxy decodes Punycode, but not always."""
    try:
        return host.lower().encode("idna").decode()
    except UnicodeError:
        return host.lower()


def _matches_part(value: str, pattern: str) -> bool:
    # Brackets are literal, as in `filter[state]=*`. Unescaped, fnmatch would take them for a set of characters.
    return not pattern or fnmatchcase(value, pattern.replace("[", "[[]"))


def scheme_of(location: Json) -> str:
    """Return the location's scheme, with `ws` and `wss` as `http` and `https`, which is how mitmproxy sees them."""
    protocol: str = location["protocol"]
    return _HTTP_SCHEMES.get(protocol, protocol)
