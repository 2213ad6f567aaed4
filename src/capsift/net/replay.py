"""Sends a request again and reads the answer, within bounds."""

import time
from urllib.parse import urljoin

from capsift.content.content_encoding import unpack
from capsift.content.text import to_text
from capsift.errors import LimitExceeded, NetworkError
from capsift.formats.values import http_version
from capsift.model import REDIRECTS, Body, Exchange, Message, Url
from capsift.settings import MB

from .download import MAX_REDIRECTS
from .redirect_cookies import KnownScopes, RedirectCookies
from .sender import Sender, normalized
from .trailers import TrailerReader

MAX_RESPONSE_MB = 32
_MAX_WITH_FRAMING_MB = 2 * MAX_RESPONSE_MB


def replay(request: Exchange, sender: Sender, follow_redirects: bool, cookie_scopes: KnownScopes) -> list[Exchange]:
    """The exchanges that took place: one, and one more for each redirect that was followed."""
    deadline = time.monotonic() + sender.settings.timeout_ms / 1000
    cookies = RedirectCookies(request, cookie_scopes)
    hops = [_answered(request, sender, deadline)]
    while follow_redirects and (following := _redirected(hops[-1], cookies)):
        if len(hops) > MAX_REDIRECTS:
            raise NetworkError(
                f"The server redirects more than {MAX_REDIRECTS} times. Replay without follow_redirects."
            )
        hops.append(_answered(following, sender, deadline))
    return hops


def _answered(exchange: Exchange, sender: Sender, deadline: float) -> Exchange:
    url, request, received = exchange.target, exchange.request, bytearray()
    exchange.started, begun = time.time(), time.monotonic()
    http2 = exchange.http_version in ("HTTP/2", "HTTP/3")
    trailer_reader = TrailerReader(_MAX_WITH_FRAMING_MB)
    with sender.response(
        exchange.method, url, request.headers, request.body.data, http2=http2, trailer_reader=trailer_reader
    ) as response:
        for chunk in sender.chunks(response, url, deadline):
            received += chunk
            if len(received) > MAX_RESPONSE_MB * MB:
                raise LimitExceeded(f"The response went on past {MAX_RESPONSE_MB} MB, and was dropped.")
    exchange.duration_ms = (time.monotonic() - begun) * 1000
    exchange.status, exchange.http_version = response.status_code, http_version(response.http_version)
    exchange.response = answer = Message([(to_text(name), to_text(value)) for name, value in response.headers.raw])
    answer.trailers = trailer_reader.trailers(exchange.http_version)
    answer.content_type = answer.header("content-type")
    answer.body = unpack(bytes(received), answer.header("content-encoding"), MAX_RESPONSE_MB * MB, maybe_decoded=False)
    return exchange


def _redirected(last: Exchange, cookies: RedirectCookies) -> Exchange | None:
    """The request that a redirect asks for, if it stays on the same server."""
    if last.status not in REDIRECTS or not (location := last.response.header("location")):
        return None
    try:
        old, new = last.target, normalized(Url.parse(urljoin(last.url, location)))
    except ValueError:
        return None
    is_upgrade = (old.scheme, old.port, new.scheme, new.port) == ("http", 80, "https", 443)
    if new.host != old.host or ((new.scheme, new.port) != (old.scheme, old.port) and not is_upgrade):
        return None
    keeps_method = last.status in (307, 308) or last.method == "HEAD" or (last.status != 303 and last.method != "POST")
    dropped = ("cookie",) if keeps_method else ("cookie", "content-type", "content-encoding")
    headers = [(name, value) for name, value in last.request.headers if name.lower() not in dropped]
    cookies.receive(last)
    if cookie_header := cookies.header_for(new):
        headers.append(("Cookie", cookie_header))
    request = Message(headers, last.request.body if keeps_method else Body())
    request.content_type = request.header("content-type")
    return Exchange(
        last.method if keeps_method else "GET",
        f"{new.scheme}://{new.address}{new.target}",
        request,
        http_version=last.http_version,
    )
