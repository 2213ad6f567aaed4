"""Tells the requests that a user waits for from those that go on in the background, whose failure nobody notices."""

import re

from capsift.model import BROWSERS_OWN_REQUEST, Exchange, Url
from capsift.provenance.request_kinds import is_asset
from capsift.redaction.evidence.login_words import words_in

from .requesting_page import is_third_party

_DECORATIONS = ("image", "font", "style", "audio", "video", "track", "manifest", "report")
_DECORATION_TYPES = ("image/", "text/css", "font/", "audio/", "video/")
_DECORATION_PATH = re.compile(r"(?i)\.(?:css|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|ttf|webmanifest)$")
# What browsers and systems ask of any server, or to see whether they are online.
_BROWSERS_OWN_PATH = re.compile(
    r"/\.well-known/(?:appspecific/|traffic-advice)|/(?:gen(?:erate)?_204|hotspot-detect\.html|connecttest\.txt)$"
)
_REPORT_TYPES = ("text/ping", "application/csp-report", "application/reports+json")
_TRACKING_WORDS = {"analytics", "beacon", "collect", "collector", "metrics", "pixel", "rum", "telemetry", "track"}


def is_background(exchange: Exchange) -> bool:
    """Return whether it is an icon or the like, a tracker, or a call that the browser makes for itself."""
    return _is_decoration(exchange) or _is_browsers_own(exchange) or _is_tracker(exchange)


def _is_decoration(exchange: Exchange) -> bool:
    """Return whether it asks for an image, font, style or the like. The response is ignored: it may be a 404 page."""
    request = exchange.request
    destination = request.header("sec-fetch-dest")
    if destination in _DECORATIONS or request.header("accept").startswith(_DECORATION_TYPES):
        return True
    if exchange.method != "GET" or destination == "document":
        return False
    return bool(_DECORATION_PATH.search(exchange.target.path))


def _is_browsers_own(exchange: Exchange) -> bool:
    if exchange.comment == BROWSERS_OWN_REQUEST:
        return True
    request = exchange.request
    is_from_no_page = request.header("sec-fetch-site") == "none" and request.header("sec-fetch-dest") == "empty"
    is_prefetch = "prefetch" in request.header("sec-purpose")
    return is_from_no_page or is_prefetch or bool(_BROWSERS_OWN_PATH.search(exchange.target.path))


def _is_tracker(exchange: Exchange) -> bool:
    """Return whether it is a beacon, another site's embedded resource, or a call whose URL speaks of tracking."""
    request = exchange.request
    # A page cannot read the answer to a beacon, so nothing can depend on it.
    is_beacon = request.header("sec-fetch-mode") == "no-cors" and request.header("sec-fetch-dest") == "empty"
    if is_beacon or request.mime in _REPORT_TYPES:
        return True
    # The signs below are weaker, and do not count for a page or an authenticated call.
    if request.header("authorization") or request.header("sec-fetch-dest") == "document":
        return False
    if is_third_party(exchange):
        return _is_embedded(exchange) or _has_tracking_word(exchange.target)
    # A site's own analytics use `navigator.sendBeacon`, which sends a string as text/plain.
    return request.mime == "text/plain" and _has_tracking_word(exchange.target)


def _has_tracking_word(url: Url) -> bool:
    subdomain = url.host.partition(".")[0]
    return not _TRACKING_WORDS.isdisjoint(words_in(subdomain) + words_in(url.path))


def _is_embedded(exchange: Exchange) -> bool:
    """Return whether an HTML tag, such as <script> or <img>, made the request."""
    request = exchange.request
    if request.header("sec-fetch-dest") == "script" or is_asset(exchange):
        return True
    # Otherwise the headers decide: a tag sends a bare GET, unlike `fetch`, XMLHttpRequest or a visit to a page.
    is_fetch_call = bool(request.header("origin"))
    is_page_visit = bool(request.header("upgrade-insecure-requests"))
    if is_fetch_call or is_page_visit:
        return False
    return exchange.method == "GET" and request.header("accept") in ("", "*/*")
