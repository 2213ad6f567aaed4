"""Tells writes from reads, assets from pages and calls, and successes from failures."""

import re

from capsift.model import Exchange

_READS = ("GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT", "CONNECT", "TRACE", "")
# `image/png` or `text/javascript`, but not a vendor's type with `subscription`, `description` or `transcript` in it.
_ASSET_TYPE = re.compile(r"^(?:image|audio|video|font)/|(?<!tran)script(?!ion)|css|font|wasm")
_ASSET_PATH = re.compile(r"\.(?:m?js|css|map|png|jpe?g|gif|svg|ico|webp|woff2?|ttf)$")


def is_write(exchange: Exchange) -> bool:
    return exchange.method.upper() not in _READS


def has_succeeded(exchange: Exchange) -> bool:
    return exchange.status is not None and 0 < exchange.status < 400


def is_asset(exchange: Exchange) -> bool:
    """Return whether the request fetches a script, a style sheet, a picture or the like."""
    if exchange.method != "GET":
        return False
    return bool(_ASSET_TYPE.search(exchange.response.mime) or _ASSET_PATH.search(exchange.target.path))
