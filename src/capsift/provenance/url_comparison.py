"""Resolves links, and compares URLs by what they ask for."""

from contextlib import suppress
from urllib.parse import unquote, urljoin

from capsift.model import Url

RequestedUrl = tuple[str, str, int, str]
"""A URL's scheme, host and port, and its path and query with the percent-escapes decoded."""


def resolved(base_url: str, reference: str) -> str:
    """Return the absolute URL that a link or a Location header stands for, without its fragment."""
    with suppress(ValueError):
        reference = urljoin(base_url, reference.strip())
    return reference.partition("#")[0]


def is_same_url(one: str, other: str) -> bool:
    """Return whether two absolute URLs ask for the same, as `https://A.test:443?` and `https://a.test/#top` do."""
    return as_requested(one) == as_requested(other)


def as_requested(text: str) -> RequestedUrl:
    url = Url.parse(text)
    return url.scheme, url.host, url.port, unquote(url.target)
