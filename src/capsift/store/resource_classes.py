"""What kind of resource an exchange fetched, and how much it matters."""

import re
from functools import lru_cache
from typing import Literal

from capsift.model import Exchange, Url

ResourceClass = Literal[
    "api_candidate", "document", "script", "static_asset", "font", "media", "connect_tunnel", "control", "unknown"
]

# Lists show the highest priority first. An API call gets the bonuses below on top.
_PRIORITY: dict[ResourceClass, int] = {
    "control": 0,
    "connect_tunnel": 0,
    "static_asset": 5,
    "font": 5,
    "media": 5,
    "unknown": 20,
    "api_candidate": 20,
    "script": 35,
    "document": 40,
}
# Regexes for a part of a media type. The first that matches decides.
_BY_MIME: tuple[tuple[str, ResourceClass], ...] = (
    ("image/|text/css", "static_asset"),
    ("font", "font"),
    ("audio/|video/|mpegurl|dash\\+xml", "media"),
    ("(?:java|ecma)script|wasm", "script"),
    ("html", "document"),
    ("json|proto|grpc|graphql|event-stream|msgpack|cbor|soap|/xml", "api_candidate"),
)
_EXTENSIONS: dict[ResourceClass, set[str]] = {
    "static_asset": {"css", "png", "jpg", "jpeg", "gif", "webp", "avif", "svg", "ico", "bmp", "map"},
    "font": {"woff", "woff2", "ttf", "otf", "eot"},
    "media": {"mp3", "mp4", "m4a", "m4s", "webm", "ogg", "wav", "mov", "m3u8"},
    "script": {"js", "mjs", "wasm"},
    "document": {"html", "htm"},
}
# A whole segment of a path, as in `/api/cart`, `/v2/users` or `/login`.
_API_PATH = re.compile(r"/(?:api|v\d+|graphql|rpc|rest|oauth2?|auth|token|login)(?:/|$)", re.IGNORECASE)
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_SWITCHING_PROTOCOLS = 101

# What each trait adds to the priority of an API call.
_STRUCTURED_BONUS = 40
_API_PATH_BONUS = 25
_FAILURE_BONUS = 20
_WRITE_BONUS = 15


def classify(exchange: Exchange, url: Url) -> tuple[ResourceClass, int]:
    """Return the exchange's resource class, and its priority from 0 to 120.

    The class comes from the response's MIME type, or else the path's extension. A document or an unknown resource
    counts as an API call if it is a write, a WebSocket or on an API's path.
    """
    if exchange.method == "CONNECT":
        return "connect_tunnel", _PRIORITY["connect_tunnel"]
    if url.authority == "control.charles":
        return "control", _PRIORITY["control"]
    kind = _class_of_mime(exchange.response.mime) or _class_of_extension(url.path.rpartition(".")[2].lower())
    if kind in ("document", "unknown") and _acts_as_api_call(exchange, url):
        kind = "api_candidate"
    if kind == "api_candidate":
        return kind, _priority_of_api_call(exchange, url)
    return kind, _PRIORITY[kind]


def _acts_as_api_call(exchange: Exchange, url: Url) -> bool:
    is_write = exchange.method not in SAFE_METHODS
    is_websocket = exchange.status == _SWITCHING_PROTOCOLS
    return is_write or is_websocket or bool(_API_PATH.search(url.path))


def _priority_of_api_call(exchange: Exchange, url: Url) -> int:
    priority = _PRIORITY["api_candidate"]
    has_structured_response = _class_of_mime(exchange.response.mime) == "api_candidate"
    if has_structured_response or "json" in exchange.request.mime or exchange.status == _SWITCHING_PROTOCOLS:
        priority += _STRUCTURED_BONUS
    if _API_PATH.search(url.path):
        priority += _API_PATH_BONUS
    if exchange.method not in SAFE_METHODS:
        priority += _WRITE_BONUS
    if (exchange.status or 0) >= 400:
        priority += _FAILURE_BONUS
    return priority


@lru_cache(maxsize=1024)
def _class_of_mime(mime: str) -> ResourceClass | None:
    for pattern, kind in _BY_MIME:
        if re.search(pattern, mime):
            return kind
    return None


def _class_of_extension(extension: str) -> ResourceClass:
    for kind, extensions in _EXTENSIONS.items():
        if extension in extensions:
            return kind
    return "unknown"
