"""Finds what a digest in a request was made from: another value of the capture, or the request's body."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.content.field import Field
from capsift.content.walk import walk
from capsift.model import SIDES
from capsift.store import lookups
from capsift.store.reader import ExchangeStore

from .search_target import MIN_LENGTH

NEIGHBOURS = 200
"""How many of the nearest exchanges are searched."""

_ALGORITHM_BY_SIZE = {16: "md5", 20: "sha1", 32: "sha256"}
_HEX_IN_ONE_CASE = re.compile(r"(?:[0-9a-f]{2})+|(?:[0-9A-F]{2})+")
_BODY_ALGORITHM_BY_SIZE = {4: "crc32", **_ALGORITHM_BY_SIZE, 64: "sha512"}
# A run of hex or base64, with its padding: `sha-256` and `47DEQpj8=` in `sha-256=47DEQpj8=`.
_DIGEST_IN_HEADER = re.compile(r"[\w+/-]{6,128}(?:={1,2}(?![\w+/:]))?")
_LONGEST_DIGEST = 64  # characters: SHA-256 in hex
_LONGEST_PREIMAGE = 4096


class Preimage(NamedTuple):
    """The field from which a digest was made."""

    field: Field
    algorithm: str
    encoding: str
    """How the digest is written, as a script's `digest` names it: `hex`, `HEX`, or a result of `_base64_variant`."""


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


def body_digest(value: str, body: bytes) -> tuple[str, str] | None:
    """If a header's value holds a digest of the body, return that digest and its recipe, such as `sha256-base64`."""
    for text in _DIGEST_IN_HEADER.findall(value):
        for digest in _readings(text):
            algorithm = _BODY_ALGORITHM_BY_SIZE.get(len(digest.data))
            if algorithm and _digest_of(body, algorithm) == digest.data:
                return text, f"{algorithm}-{digest.encoding}"
    return None


def _digest_of(body: bytes, algorithm: str) -> bytes:
    if algorithm == "crc32":
        return zlib.crc32(body).to_bytes(4, "big")
    return hashlib.new(algorithm, body, usedforsecurity=False).digest()


def _readings(text: str) -> Iterator[_Digest]:
    """Yield the bytes that the text stands for, as hex and as base64."""
    if _HEX_IN_ONE_CASE.fullmatch(text):
        yield _Digest(bytes.fromhex(text), "hex" if text == text.lower() else "HEX")
    data = from_base64(text)
    if data:
        yield _Digest(data, _base64_variant(text))


def _base64_variant(text: str) -> str:
    """Return a name for the text's alphabet and padding.

    If the text fits both alphabets, it counts as standard base64 when it is padded, and as base64url when it is not.
    """
    if text.endswith("="):
        return "base64url_padded" if "-" in text or "_" in text else "base64"
    return "base64_unpadded" if "+" in text or "/" in text else "base64url"


def _parse_digest(value: str) -> _Digest | None:
    """Return the value's bytes, if it is hex or base64 and they have the size of a digest."""
    if len(value) > _LONGEST_DIGEST:
        return None
    for digest in _readings(value):
        if len(digest.data) in _ALGORITHM_BY_SIZE:
            return digest
    return None


def _fields_near(store: ExchangeStore, index: int) -> Iterator[Field]:
    for exchange in store.exchanges(lookups.nearest_calls_and_pages(store, index, NEIGHBOURS)):
        for side in SIDES:
            for node in walk(exchange, side):
                if MIN_LENGTH <= len(node.field.value) <= _LONGEST_PREIMAGE:
                    yield node.field
