"""What kind of resource an exchange fetched, how much it matters, and which endpoint it belongs to."""

import re
from functools import lru_cache
from typing import Literal

from capsift.model import Exchange, Url
from capsift.redaction.patterns import UUID, is_opaque, reads_as_words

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
_API_PATH = re.compile(r"/(?:api|v\d+|graphql|rpc|rest|oauth2?|auth|token|login)(?:/|$)", re.IGNORECASE)
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_SWITCHING_PROTOCOLS = 101

# What each trait adds to the priority of an API call.
_STRUCTURED_BONUS = 40
_API_PATH_BONUS = 25
_FAILURE_BONUS = 20
_WRITE_BONUS = 15

# Such as `cus_9s6XKzkNRiz8i3`.
_PREFIXED_ID = re.compile(r"[A-Za-z]{1,10}[_-]([A-Za-z0-9]{6,})")
# A number, a UUID, eight or more hex digits, or an email address.
_PLAIN_ID = re.compile(rf"\d+|{UUID.pattern}|(?=.*\d)[0-9a-fA-F]{{8,}}|[^@]+(?:@|%40)[^@]+")
_LONGEST_EXTENSION = 5
_LONGEST_FILE_NAME = 60
_LONGEST_PATH_WITHOUT_SLASH = 40


def classify(exchange: Exchange, url: Url) -> tuple[ResourceClass, int]:
    """Return the exchange's resource class, and its priority from 0 to 120."""
    if exchange.method == "CONNECT":
        return "connect_tunnel", _PRIORITY["connect_tunnel"]
    if url.authority == "control.charles":
        return "control", _PRIORITY["control"]
    by_mime = _class_of_mime(exchange.response.mime)
    kind = by_mime or _class_of_extension(url.path.rpartition(".")[2].lower())
    may_be_api_call = kind in ("api_candidate", "unknown", "document")
    if not may_be_api_call:
        return kind, _PRIORITY[kind]

    is_write = exchange.method not in SAFE_METHODS
    has_api_path = _API_PATH.search(url.path)
    is_websocket = exchange.status == _SWITCHING_PROTOCOLS
    is_api_call = kind == "api_candidate" or is_write or has_api_path or is_websocket
    if not is_api_call:
        return kind, _PRIORITY[kind]

    priority = _PRIORITY["api_candidate"]
    if by_mime == "api_candidate" or "json" in exchange.request.mime or is_websocket:
        priority += _STRUCTURED_BONUS
    if has_api_path:
        priority += _API_PATH_BONUS
    if is_write:
        priority += _WRITE_BONUS
    if (exchange.status or 0) >= 400:
        priority += _FAILURE_BONUS
    return "api_candidate", priority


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


def endpoint_name(method: str, host: str, template: str, operation: str) -> str:
    """Return an endpoint's name, such as `GET shop.test/users/{id}`.

    The operation follows, unless the path ends with it.
    """
    name = f"{method} {host}{template}"
    if template.endswith(operation):  # also true if there is no operation
        return name
    return f"{name} {operation}"


def path_template(path: str) -> str:
    """Return the path with its ids replaced: `/users/42/avatar.png` gives `/users/{id}/avatar.png`."""
    if not path.startswith("/"):  # such as a `data:` URL, whose content follows a comma
        return path.partition(",")[0][:_LONGEST_PATH_WITHOUT_SLASH]
    return "/".join(map(_segment_template, path.split("/")))


@lru_cache(maxsize=4096)
def _segment_template(segment: str) -> str:
    if segment.isdecimal():
        return "{id}"
    segment = segment.partition(";")[0]  # without a parameter such as `;jsessionid=…`
    if _is_id(segment):
        return "{id}"
    stem, dot, extension = segment.rpartition(".")
    has_extension = dot and extension[:1].isalpha() and len(extension) <= _LONGEST_EXTENSION
    if has_extension and _is_id(stem):
        return "{id}." + extension
    return segment


def _is_id(segment: str) -> bool:
    if _PLAIN_ID.fullmatch(segment):
        return True
    prefixed = _PREFIXED_ID.fullmatch(segment)
    if prefixed:
        after_prefix = prefixed[1]
        return after_prefix.isdecimal() or is_opaque(after_prefix)
    if "." in segment and len(segment) <= _LONGEST_FILE_NAME:
        return False  # a file name, whose stem the caller judges by itself
    return is_opaque(segment) and not reads_as_words(segment)
