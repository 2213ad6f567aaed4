"""Replaces secrets by look-alikes of the same length, in place and inside encodings, so that text keeps its form."""

import hashlib
import hmac
import json
import os
import random
import re
import string
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from capsift.codecs.codec import CODECS
from capsift.codecs.encodings.base64 import from_base64, to_base64url
from capsift.codecs.encodings.basic import BASIC
from capsift.codecs.printable import printable
from capsift.codecs.search import unescaped
from capsift.codecs.views import Edit, View, apply_edits
from capsift.content.jwt import Jwt

from .finder import Hit, SecretFinder, blanked

_HEX = re.compile(rb"[0-9a-f-]+|[0-9A-F-]+")
_NUMBER_WITH_EXPONENT = re.compile(rb"-?[0-9]+(?:\.[0-9]+)?[eE][+-]?[0-9]+")
_REPLACEABLE = re.compile(rb"[A-Za-z0-9\x80-\xff]")
_STANDARD_BASE64_SIGN = re.compile(rb"[+/=]")
# Hits are in order, so one that holds another is among the last few.
_RECENT_HITS = 20
_REMEMBERED_PSEUDONYMS = 4096
_SHORTEST_REAL_PASSWORD = 2
_SHORTEST_SIGNATURE = 12
_LONGEST_SHARED_TEXT = 7
"""A JWT's pseudonym has no longer stretch of text in common with it."""


class CannotClean(ValueError):
    """A secret is encoded in a way that cannot be rewritten."""


class _Preimage(NamedTuple):
    secret: bytes
    digest_number: int
    """Which item of `_digests(secret)` was made of it."""


class Pseudonymizer:
    """Equal secrets get equal pseudonyms. The key is random and thrown away, so nothing leads back."""

    def __init__(self, finder: SecretFinder, secrets: Iterable[str]) -> None:
        self._finder = finder
        self._key = os.urandom(32)
        self._secrets = {secret.encode() for secret in secrets}
        self._preimages: dict[bytes, _Preimage] = {}
        for secret in self._secrets:
            for number, digest in enumerate(_digests(secret)):
                self._preimages[digest] = _Preimage(secret, number)
        self._pseudonym = lru_cache(_REMEMBERED_PSEUDONYMS)(self._make_pseudonym)

    def clean(self, data: bytes, *, by_entropy: bool = True) -> bytes:
        """Return the data with a pseudonym for each secret. Raises CannotClean."""
        cleaned = self._replaced(data, _outermost(self._finder.named_hits(data)))
        if by_entropy:
            rest = blanked(data, self._finder.spans(data, by_entropy=False))
            cleaned = self._replaced(cleaned, self._finder.random_hits(rest))
        if self.holds_secret(cleaned):
            raise CannotClean
        return cleaned

    def holds_secret(self, data: bytes) -> bool:
        return any(hit.value.encode() in self._secrets for hit in self._finder.named_hits(data))

    def _replaced(self, data: bytes, hits: Iterable[Hit]) -> bytes:
        edits: list[Edit] = []
        try:
            for hit in hits:
                secret = hit.view.data[hit.start : hit.end]
                edits += hit.view.overwrite(hit.start, self._pseudonym(secret))
        except ValueError:
            raise CannotClean from None
        return apply_edits(data, edits)

    def _make_pseudonym(self, secret: bytes) -> bytes:
        preimage = self._preimages.get(secret)
        if preimage:
            # The digest of a secret becomes the digest of its pseudonym, so that a PKCE pair still matches.
            return _digests(self._pseudonym(preimage.secret))[preimage.digest_number]

        inner_hits = [hit for hit in self._finder.named_hits(secret) if _is_inside(hit)]
        reencoded = self._from_decoded(secret, holds_secrets=bool(inner_hits))
        if reencoded:
            return reencoded

        plain = unescaped(View(secret))[-1]
        scrambled = apply_edits(secret, plain.overwrite(0, self._scrambled(plain.data)))
        jwt = Jwt.parse(secret.decode(errors="replace"))
        if jwt:
            return _as_jwt(jwt, secret, scrambled)
        plain_hits = [hit for hit in inner_hits if not hit.view.recoded]
        return self._replaced(scrambled, _outermost(plain_hits))

    def _from_decoded(self, secret: bytes, holds_secrets: bool) -> bytes | None:
        """For base64 of a document or of a login, return the same with the pseudonyms of the secrets inside."""
        decoded = from_base64(secret)
        if not decoded or not printable(decoded):
            return None
        if decoded.startswith((b"{", b"<")):
            return self._for_document(secret, decoded)
        if holds_secrets and b":" in decoded:
            credentials = self._for_basic_login(decoded)
            if len(credentials) == len(secret):
                return credentials
        return None

    def _for_document(self, encoded: bytes, document: bytes) -> bytes | None:
        if encoded in self._secrets:
            return None  # it is a secret as a whole, not only a wrapper
        cleaned = self.clean(document)
        if cleaned == document:
            return None
        codec = CODECS["base64" if _STANDARD_BASE64_SIGN.search(encoded) else "base64url"]
        return codec.encode(cleaned)[: len(encoded)]

    def _for_basic_login(self, login: bytes) -> bytes:
        user, _, password = login.partition(b":")
        # With an empty or dummy password, it is the user name that is the key.
        is_user_the_key = len(password) < _SHORTEST_REAL_PASSWORD
        user = self._pseudonym(user) if is_user_the_key else self.clean(user)
        if password:
            password = self._pseudonym(password)
        return BASIC.encode(user + b":" + password)

    def _scrambled(self, secret: bytes) -> bytes:
        """Replace every letter and digit by another of its class. Punctuation stays, and with it the escaping."""
        letters_and_digits = b"".join(_REPLACEABLE.findall(secret))
        if not letters_and_digits:
            return b"x" * len(secret)
        generator = random.Random(hmac.digest(self._key, letters_and_digits, "sha256"))
        letters = "abcdef" if _HEX.fullmatch(secret) else string.ascii_lowercase
        is_number = _NUMBER_WITH_EXPONENT.fullmatch(secret)

        def replacement(match: re.Match[bytes]) -> bytes:
            old = match[0]
            if old.isdigit():
                alphabet = "123456789"  # a number must not come to start with 0
            elif is_number:
                return old  # with another letter for its exponent, the JSON around it would not parse
            elif old.isupper():
                alphabet = letters.upper()
            else:
                alphabet = letters
            others = alphabet.encode().replace(old, b"")
            return bytes([generator.choice(others)])

        return _REPLACEABLE.sub(replacement, secret)


def _is_inside(hit: Hit) -> bool:
    """Return whether the hit is encoded in the searched text or a part of it, not simply that text."""
    return hit.view.recoded or hit.end - hit.start < len(hit.view.data)


def _outermost(hits: Iterable[Hit]) -> list[Hit]:
    """Drop each secret within another, which is replaced as part of that one. Two in one run of base64 both stay."""
    kept: list[Hit] = []
    plain_until = 0
    for hit in sorted(hits, key=_outer_first):
        span = hit.view.locate(hit.start, hit.end)
        is_nested = span.end <= plain_until or any(_holds(outer, hit) for outer in kept[-_RECENT_HITS:])
        if is_nested or span.start >= span.end:
            continue
        kept.append(hit)
        if not hit.view.recoded:
            plain_until = span.end
    return kept


def _outer_first(hit: Hit) -> tuple[int, int, bool, int]:
    """Sort by place in the original. Of hits that start together, the wider, the plainer and the longer come first."""
    span = hit.view.locate(hit.start, hit.end)
    length_in_view = hit.end - hit.start
    return span.start, -span.end, hit.view.recoded, -length_in_view


def _holds(outer: Hit, inner: Hit) -> bool:
    return outer.view is inner.view and outer.start <= inner.start and inner.end <= outer.end


def _digests(data: bytes) -> list[bytes]:
    """Return the digests that clients send, as they write them."""
    md5 = hashlib.md5(data, usedforsecurity=False)
    sha1 = hashlib.sha1(data, usedforsecurity=False)
    sha256 = hashlib.sha256(data)
    digests = [md5.hexdigest(), sha1.hexdigest(), sha256.hexdigest(), to_base64url(sha256.digest())]
    return [digest.encode() for digest in digests]


def _as_jwt(jwt: Jwt, secret: bytes, scrambled: bytes) -> bytes:
    """Make the scrambled token a JWT with the same times, so that an expired one shows as expired."""
    times = {name: jwt.claims[name] for name in ("exp", "iat") if isinstance(jwt.claims.get(name), int)}
    header = to_base64url(json.dumps({"_": 1, "alg": "none"}).encode())
    # The filler shifts the base64, until not even the times read as they do in the original.
    for filler in (1, 10, 100):
        claims = to_base64url(json.dumps({"_": filler, **times}).encode())
        start = f"{header}.{claims}.".encode()
        if len(start) + _SHORTEST_SIGNATURE <= len(secret) and not _shares_text(start, secret):
            signature = scrambled[len(start) :].replace(b".", b"x")
            return start + signature
    return scrambled


def _shares_text(new: bytes, secret: bytes) -> bool:
    size = _LONGEST_SHARED_TEXT + 1
    return any(new[start : start + size] in secret for start in range(len(new) - size + 1))
