"""What kind of resource an exchange fetched, how much it matters, and which endpoint it belongs to."""

import re
from functools import lru_cache
from typing import Literal

from capsift.model import Exchange, Url
from capsift.redaction.patterns import UUID, is_opaque, reads_as_words

ResourceClass = Literal[
    "api_candidate", "document", "script", "static_asset", "font", "media", "connect_tunnel", "control", "unknown"
]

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
_EXTENSIONS: dict[ResourceClass, str] = {
    "static_asset": "css png jpg jpeg gif webp avif svg ico bmp map",
    "font": "woff woff2 ttf otf eot",
    "media": "mp3 mp4 m4a m4s webm ogg wav mov m3u8",
    "script": "js mjs wasm",
    "document": "html htm",
}
_BY_EXTENSION = {extension: kind for kind, extensions in _EXTENSIONS.items() for extension in extensions.split()}
_API_PATH = re.compile(r"/(?:api|v\d+|graphql|rpc|rest|oauth2?|auth|token|login)(?:/|$)", re.IGNORECASE)
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_PREFIXED_ID = re.compile(r"[A-Za-z]{1,10}[_-]([A-Za-z0-9]{6,})")
_PLAIN_ID = re.compile(rf"\d+|{UUID.pattern}|(?=.*\d)[0-9a-fA-F]{{8,}}|[^@]+(?:@|%40)[^@]+")


def classify(exchange: Exchange, url: Url) -> tuple[ResourceClass, int]:
    """The class and the priority, from 0 to 120."""
    if exchange.method == "CONNECT" or url.authority == "control.charles":
        return "connect_tunnel" if exchange.method == "CONNECT" else "control", 0
    mime = exchange.response.mime
    kind = _class_of_mime(mime) or _BY_EXTENSION.get(url.path.rpartition(".")[2].lower(), "unknown")
    if kind not in ("api_candidate", "unknown", "document"):
        return kind, _PRIORITY[kind]
    mutates, api_path = exchange.method not in SAFE_METHODS, bool(_API_PATH.search(url.path))
    if kind != "api_candidate" and not (mutates or api_path or exchange.status == 101):
        return kind, _PRIORITY[kind]
    structured = _class_of_mime(mime) == "api_candidate" or "json" in exchange.request.mime or exchange.status == 101
    failed = (exchange.status or 0) >= 400
    return "api_candidate", _PRIORITY["api_candidate"] + 40 * structured + 25 * api_path + 15 * mutates + 20 * failed


@lru_cache(maxsize=1024)
def _class_of_mime(mime: str) -> ResourceClass | None:
    return next((kind for pattern, kind in _BY_MIME if re.search(pattern, mime)), None)


def path_template(path: str) -> str:
    """`/users/{id}/avatar.png` for `/users/42/avatar.png`."""
    return "/".join(map(_segment_template, path.split("/"))) if path.startswith("/") else path.partition(",")[0][:40]


@lru_cache(maxsize=4096)
def _segment_template(segment: str) -> str:
    if segment.isdecimal():
        return "{id}"
    segment = segment.partition(";")[0]
    if _is_id(segment):
        return "{id}"
    stem, dot, extension = segment.rpartition(".")
    return (
        f"{{id}}.{extension}" if dot and extension[:1].isalpha() and len(extension) <= 5 and _is_id(stem) else segment
    )


def _is_id(segment: str) -> bool:
    if _PLAIN_ID.fullmatch(segment):
        return True
    if prefixed := _PREFIXED_ID.fullmatch(segment):
        return prefixed[1].isdecimal() or is_opaque(prefixed[1])
    return ("." not in segment or len(segment) > 60) and is_opaque(segment) and not reads_as_words(segment)
