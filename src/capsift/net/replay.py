"""Sends a request, reads its response within limits of time and size, and follows redirects on the same server."""

import time
from http import HTTPStatus
from urllib.parse import urljoin

from capsift.content.content_encoding import unpack
from capsift.content.text import to_text
from capsift.errors import LimitExceeded, NetworkError
from capsift.formats.tolerant_values import http_version
from capsift.model import REDIRECTS, Body, Exchange, Message, Url
from capsift.settings import MB

from .redirect_cookies import KnownScopes, RedirectCookies
from .replay_overrides import unsent_exchange
from .response_trailers import TrailerReader
from .sender import MAX_REDIRECTS, Sender, normalized

MAX_RESPONSE_MB = 32
_MAX_WITH_FRAMING_MB = 2 * MAX_RESPONSE_MB
"""The limit on all bytes received, which include headers and chunk or frame headers."""


def replay(request: Exchange, sender: Sender, follow_redirects: bool, cookie_scopes: KnownScopes) -> list[Exchange]:
    """Return the exchanges that took place: the request, and one more for each redirect that was followed.

    The first exchange is `request` itself, with its response filled in. Raises NetworkError if all the exchanges
    together take longer than the setting `timeout_ms`.
    """
    deadline = time.monotonic() + sender.settings.timeout_ms / 1000
    cookies = RedirectCookies(request, cookie_scopes)
    _send(request, sender, deadline)
    hops = [request]
    while follow_redirects:
        last = hops[-1]
        destination = _redirect_destination(last)
        if destination is None:
            break
        if len(hops) > MAX_REDIRECTS:
            raise NetworkError(
                f"The server redirects more than {MAX_REDIRECTS} times. Replay without follow_redirects."
            )
        cookies.receive(last)
        next_request = _redirected_request(last, destination, cookies.header_for(destination))
        _send(next_request, sender, deadline)
        hops.append(next_request)
    return hops


def _send(exchange: Exchange, sender: Sender, deadline: float) -> None:
    """Send the exchange's request, and fill in its response and times."""
    url = exchange.target
    request = exchange.request
    http2 = exchange.http_version in ("HTTP/2", "HTTP/3")
    trailer_reader = TrailerReader(_MAX_WITH_FRAMING_MB)
    received = bytearray()

    exchange.started = time.time()
    began = time.monotonic()
    with sender.response(
        exchange.method, url, request.headers, request.body.data, http2=http2, trailer_reader=trailer_reader
    ) as response:
        for chunk in sender.chunks(response, url, deadline):
            received += chunk
            if len(received) > MAX_RESPONSE_MB * MB:
                raise LimitExceeded(f"The response went on past {MAX_RESPONSE_MB} MB, and was dropped.")
    exchange.duration_ms = (time.monotonic() - began) * 1000

    exchange.status = response.status_code
    exchange.http_version = http_version(response.http_version)
    exchange.response = _response_message(response.headers.raw, bytes(received))
    exchange.response.trailers = trailer_reader.trailers(exchange.http_version)


def _response_message(raw_headers: list[tuple[bytes, bytes]], raw_body: bytes) -> Message:
    message = Message([(to_text(name), to_text(value)) for name, value in raw_headers])
    message.content_type = message.header("content-type")
    message.body = unpack(raw_body, message.header("content-encoding"), MAX_RESPONSE_MB * MB, maybe_decoded=False)
    return message


def _redirect_destination(exchange: Exchange) -> Url | None:
    """Return where the response redirects to. None if it does not redirect, or does so to another server."""
    location = exchange.response.header("location")
    if exchange.status not in REDIRECTS or not location:
        return None
    try:
        destination = normalized(Url.parse(urljoin(exchange.url, location)))
    except ValueError:
        return None
    if not _is_same_server(exchange.target, destination):
        return None
    return destination


def _is_same_server(old: Url, new: Url) -> bool:
    """Return whether the scheme, host and port are equal, or differ only by an upgrade from HTTP to HTTPS."""
    if new.host != old.host:
        return False
    if new.scheme == old.scheme and new.port == old.port:
        return True
    return old.scheme == "http" and old.port == 80 and new.scheme == "https" and new.port == 443


def _redirected_request(redirect: Exchange, destination: Url, cookie_header: str) -> Exchange:
    method = redirect.method
    body = redirect.request.body
    dropped = {"cookie"}
    if _turns_into_get(redirect):
        method = "GET"
        body = Body()
        dropped |= {"content-type", "content-encoding"}

    headers = [(name, value) for name, value in redirect.request.headers if name.lower() not in dropped]
    if cookie_header:
        headers.append(("Cookie", cookie_header))
    return unsent_exchange(method, destination, Message(headers, body), redirect.http_version)


def _turns_into_get(redirect: Exchange) -> bool:
    """Return whether a browser follows this redirect with a GET that has no body."""
    if redirect.status in (HTTPStatus.TEMPORARY_REDIRECT, HTTPStatus.PERMANENT_REDIRECT):
        return False
    if redirect.status == HTTPStatus.SEE_OTHER:
        return redirect.method != "HEAD"
    return redirect.method == "POST"
