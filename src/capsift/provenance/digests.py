"""Finds the value that a digest in a request was made from."""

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
"""How many of the nearest exchanges are searched."""

_ALGORITHM_BY_SIZE = {16: "md5", 20: "sha1", 32: "sha256"}
_HEX_IN_ONE_CASE = re.compile(r"(?:[0-9a-f]{2})+|(?:[0-9A-F]{2})+")
_BASE64_LENGTHS = range(22, 45)
_LONGEST_PREIMAGE = 4096


class Preimage(NamedTuple):
    field: Field
    algorithm: str
    encoding: str
    """How the digest is written, as a script's `digest` names it: `hex`, `HEX`, `base64` or `base64url`."""


class _Digest(NamedTuple):
    data: bytes
    encoding: str


def preimage(store: ExchangeStore, value: str, near: int) -> Preimage | None:
    """Return the field that hashes to the value, if the value is a digest and an exchange near that index has one.

    Later requests count too: a PKCE verifier is sent after its challenge.
    """
    digest = _parse_digest(value)
    if digest is None:
        return None
    algorithm = _ALGORITHM_BY_SIZE[len(digest.data)]
    for field in _fields_near(store, near):
        if hashlib.new(algorithm, field.value.encode(), usedforsecurity=False).digest() == digest.data:
            return Preimage(field, algorithm, digest.encoding)
    return None


def _parse_digest(value: str) -> _Digest | None:
    if len(value) // 2 in _ALGORITHM_BY_SIZE and _HEX_IN_ONE_CASE.fullmatch(value):
        encoding = "hex" if value == value.lower() else "HEX"
        return _Digest(bytes.fromhex(value), encoding)
    if len(value) in _BASE64_LENGTHS:
        data = from_base64(value)
        if data and len(data) in _ALGORITHM_BY_SIZE:
            encoding = "base64" if value.endswith("=") else "base64url"
            return _Digest(data, encoding)
    return None


def _fields_near(store: ExchangeStore, index: int) -> Iterator[Field]:
    for exchange in store.exchanges(lookups.nearest_calls_and_pages(store, index, NEIGHBOURS)):
        for side in SIDES:
            for node in walk(exchange, side):
                if MIN_LENGTH <= len(node.field.value) <= _LONGEST_PREIMAGE:
                    yield node.field
