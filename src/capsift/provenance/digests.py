"""From a digest in a request back to the value that was hashed."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.field import Field
from capsift.content.walk import walk
from capsift.model import SIDES
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

from .target import MIN_LENGTH

NEIGHBOURS = 200
_BY_SIZE = {16: "md5", 20: "sha1", 32: "sha256"}


class Preimage(NamedTuple):
    field: Field
    algorithm: str
    encoding: str
    """`hex`, `HEX`, `base64` or `base64url`."""


def _as_digest(value: str) -> tuple[bytes, str] | None:
    if len(value) in (32, 40, 64) and re.fullmatch(r"[0-9a-f]+|[0-9A-F]+", value):
        return bytes.fromhex(value), "hex" if value == value.lower() else "HEX"
    if 22 <= len(value) <= 44 and len(digest := from_base64(value) or b"") in _BY_SIZE:
        return digest, "base64" if value.endswith("=") else "base64url"
    return None


def preimage(store: ExchangeStore, value: str, near: int) -> Preimage | None:
    """Later requests count too: a PKCE verifier is sent after its challenge."""
    if not (parsed := _as_digest(value)):
        return None
    digest, encoding = parsed
    algorithm = _BY_SIZE[len(digest)]
    for field in _fields_near(store, near):
        if hashlib.new(algorithm, field.value.encode(), usedforsecurity=False).digest() == digest:
            return Preimage(field, algorithm, encoding)
    return None


def _fields_near(store: ExchangeStore, index: int) -> Iterator[Field]:
    for exchange in store.exchanges(lookups.nearest_calls_and_pages(store, index, NEIGHBOURS)):
        for side in SIDES:
            yield from (node.field for node in walk(exchange, side) if MIN_LENGTH <= len(node.field.value) <= 4096)
