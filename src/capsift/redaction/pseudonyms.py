"""Replaces secrets by look-alikes of the same length, in place and inside encodings, so that text keeps its form."""

import base64
import hashlib
import hmac
import json
import os
import random
import re
import string
from collections.abc import Iterable
from functools import lru_cache

from capsift.codecs.encodings.base64 import from_base64, to_base64url
from capsift.codecs.printable import printable
from capsift.codecs.search import unescaped
from capsift.codecs.views import View
from capsift.content.jwt import Jwt

from .finder import Hit, SecretFinder, blanked

_HEX = re.compile(rb"[0-9a-f-]+|[0-9A-F-]+")
_WITH_EXPONENT = re.compile(rb"-?[0-9]+(?:\.[0-9]+)?[eE][+-]?[0-9]+")
_REPLACEABLE = re.compile(rb"[A-Za-z0-9\x80-\xff]")
# Hits are in order, so one that holds another is among the last few.
_RECENT_HITS = 20


class CannotClean(ValueError):
    pass


class Pseudonymizer:
    """Equal secrets get equal stand-ins. The key is random and thrown away, so nothing leads back."""

    def __init__(self, finder: SecretFinder, secrets: Iterable[str]) -> None:
        self._finder, self._key = finder, os.urandom(32)
        self._secrets = {secret.encode() for secret in secrets}
        # The digest of a secret becomes the digest of its stand-in, so that a PKCE pair still matches.
        self._digests = {
            digest: (secret, kind) for secret in self._secrets for kind, digest in enumerate(_digests(secret))
        }
        self._stand_in = lru_cache(maxsize=4096)(self._make)

    def clean(self, data: bytes, *, by_entropy: bool = True) -> bytes:
        """Raises CannotClean if a secret is spelt in a way that cannot be rewritten."""
        cleaned = self._replaced(data, self._outermost(self._finder.named_hits(data)))
        if by_entropy:
            rest = blanked(data, self._finder.spans(data, by_entropy=False))
            cleaned = self._replaced(cleaned, self._finder.random_hits(rest))
        if self.holds_secret(cleaned):
            raise CannotClean
        return cleaned

    def holds_secret(self, data: bytes) -> bool:
        return any(hit.value.encode() in self._secrets for hit in self._finder.named_hits(data))

    def _outermost(self, hits: Iterable[Hit]) -> list[Hit]:
        """A secret within another is replaced as part of that one. Two within one run of base64 are both kept."""
        kept: list[Hit] = []
        plain_until = 0
        for hit in sorted(hits, key=_outer_first):
            start, end, _ = hit.view.locate(hit.start, hit.end)
            is_nested = end <= plain_until or any(_holds(outer, hit) for outer in kept[-_RECENT_HITS:])
            if not is_nested and start < end:
                kept.append(hit)
                if not hit.view.recoded:
                    plain_until = end
        return kept

    def _replaced(self, data: bytes, hits: Iterable[Hit]) -> bytes:
        result = bytearray(data)
        try:
            for view, start, end, _ in hits:
                for position, new in view.overwrite(start, self._stand_in(view.data[start:end])):
                    result[position : position + len(new)] = new
        except ValueError:
            raise CannotClean from None
        return bytes(result)

    def _make(self, secret: bytes) -> bytes:
        if secret in self._digests:
            original, kind = self._digests[secret]
            return _digests(self._stand_in(original))[kind]
        inner = [
            hit
            for hit in self._finder.named_hits(secret)
            if hit.view.recoded or hit.end - hit.start < len(hit.view.data)
        ]
        inside = printable(from_base64(secret) or b"") or ""
        is_document = inside.startswith(("{", "<"))
        if inner and ":" in inside and not is_document:
            basic = self._basic(inside)
            if len(basic) == len(secret):
                return basic
        if is_document and secret not in self._secrets:
            cleaned = self.clean(inside.encode())
            if cleaned != inside.encode():
                encode = base64.b64encode if re.search(rb"[+/=]", secret) else base64.urlsafe_b64encode
                return encode(cleaned)[: len(secret)]  # only a wrapper, in which a secret keeps its stand-in
        *_, plain = unescaped(View(secret))
        scrambled = bytearray(secret)
        for position, new in plain.overwrite(0, self._scrambled(plain.data)):
            scrambled[position : position + len(new)] = new
        if jwt := Jwt.parse(secret.decode(errors="replace")):
            return _as_jwt(jwt, secret, bytes(scrambled))
        return self._replaced(bytes(scrambled), self._outermost(hit for hit in inner if not hit.view.recoded))

    def _basic(self, login: str) -> bytes:
        user, _, password = login.encode().partition(b":")
        # With an empty or dummy password, it is the user name that is the key.
        user = self._stand_in(user) if len(password) < 2 else self.clean(user)
        return base64.b64encode(user + b":" + (password and self._stand_in(password)))

    def _scrambled(self, secret: bytes) -> bytes:
        """Every letter and digit becomes another of its class. Punctuation stays, and with it the escaping."""
        if not (substance := b"".join(_REPLACEABLE.findall(secret))):
            return b"x" * len(secret)
        chance = random.Random(hmac.digest(self._key, substance, "sha256"))
        letters = 6 if _HEX.fullmatch(secret) else 26
        is_number = _WITH_EXPONENT.fullmatch(secret)

        def other(match: re.Match[bytes]) -> bytes:
            old = match[0]
            if old.isdigit():
                alphabet = string.digits[1:]  # a number must not come to start with 0
            elif is_number:
                return old  # with another letter for its exponent, the JSON around it would not parse
            elif old.isupper():
                alphabet = string.ascii_uppercase[:letters]
            else:
                alphabet = string.ascii_lowercase[:letters]
            return bytes([chance.choice(alphabet.encode().replace(old, b""))])

        return _REPLACEABLE.sub(other, secret)


def _outer_first(hit: Hit) -> tuple[int, int, bool, int]:
    """By place in the original. Of those that start together: the wider, the plainer, then the longer in its view."""
    start, end, _ = hit.view.locate(hit.start, hit.end)
    return start, -end, hit.view.recoded, hit.start - hit.end


def _holds(outer: Hit, inner: Hit) -> bool:
    return outer.view is inner.view and outer.start <= inner.start and inner.end <= outer.end


def _digests(data: bytes) -> list[bytes]:
    hashes = [hashlib.new(name, data, usedforsecurity=False) for name in ("md5", "sha1", "sha256")]
    return [*(hashed.hexdigest().encode() for hashed in hashes), to_base64url(hashes[-1].digest()).encode()]


def _as_jwt(jwt: Jwt, secret: bytes, scrambled: bytes) -> bytes:
    """Still a JWT with the same times, so that an expired one shows as expired."""
    times = {name: value for name in ("exp", "iat") if isinstance(value := jwt.claims.get(name), int)}
    # The filler shifts the base64, until not even the times are spelt as in the original.
    for filler in (1, 10, 100):
        parts = ({"_": 1, "alg": "none"}, {"_": filler, **times})
        start = "".join(to_base64url(json.dumps(part).encode()) + "." for part in parts).encode()
        if len(start) + 12 <= len(secret) and not any(start[at : at + 8] in secret for at in range(len(start) - 7)):
            return start + scrambled[len(start) :].replace(b".", b"x")
    return scrambled
