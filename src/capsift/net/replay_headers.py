"""Makes a captured request's headers fit to be sent on a new connection."""

import re

from capsift.errors import InvalidParameter
from capsift.model import Headers, Message, Url

# These headers describe the captured connection or the captured bytes, not the request.
_NOT_REPLAYED = re.compile(
    r"content-length|transfer-encoding|connection|keep-alive|upgrade|expect|http2-settings|proxy-.*"
)
_DECODABLE_CODINGS = ("gzip", "deflate", "br", "zstd", "identity")
_LINE_BREAK_OR_NUL = re.compile(r"[\r\n\0]")


def adapted_headers(captured: Message, url: Url, is_compressed: bool) -> Headers:
    """Return the captured headers, adapted to any HTTP version and to the body as it will be sent."""
    left_out = {"host", "cookie"}  # each is added below, as one header
    if not is_compressed:
        left_out.add("content-encoding")

    headers = [("Host", captured.header("host") or url.address)]
    for name, value in captured.headers:
        if name.lower() in left_out:
            continue
        if name.lower() == "accept-encoding":
            value = _decodable_codings(value)
        headers.append((name, value))

    cookies = "; ".join(captured.all_headers("cookie"))  # HTTP/2 may split this header, and HTTP/1.1 may not
    if cookies:
        headers.append(("Cookie", cookies))
    if captured.body.data and captured.content_type and not captured.header("content-type"):
        headers.append(("Content-Type", captured.content_type))
    return headers


def _decodable_codings(accept_encoding: str) -> str:
    """Return the Accept-Encoding value without the codings that capsift could not decode in the response."""
    codings = [coding.strip() for coding in accept_encoding.split(",")]
    decodable = [coding for coding in codings if coding.startswith(_DECODABLE_CODINGS)]
    return ", ".join(decodable) or "identity"


def sendable_headers(headers: Headers) -> Headers:
    """Return the headers without the `_NOT_REPLAYED` ones. Raises InvalidParameter if any holds a line break."""
    if any(_LINE_BREAK_OR_NUL.search(name + value) for name, value in headers):
        raise InvalidParameter("A header holds a line break. Remove it, or override that header.")
    return [(name, value.strip()) for name, value in headers if not _NOT_REPLAYED.fullmatch(name.lower())]
