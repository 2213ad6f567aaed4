"""Knows the digests of a capture's secrets, such as the MD5 of a password or the PKCE challenge of a verifier."""

import base64
import hashlib
from collections.abc import Callable
from typing import NamedTuple

from capsift.codecs.encodings.base64 import to_base64url

from .stand_ins import is_machine_made

_DIGEST_ALGORITHMS = ("md5", "sha1", "sha256", "sha512")


class _Preimage(NamedTuple):
    """The secret that a digest was made of."""

    secret: bytes
    digest_number: int
    """Which item of `_digests(secret)` was made of it."""


class SecretDigests:
    """The digests of some secrets. `digest in digests` tells whether a value is one of them."""

    def __init__(self, names_of_secret: dict[str, set[str]]) -> None:
        """`names_of_secret` has each secret, with the names of the fields that carried it."""
        self._preimages: dict[bytes, _Preimage] = {}
        self.of_guessable: set[str] = set()
        """The digests of the secrets that a person chose. Each could confirm a guess, so it is a secret too."""
        for secret, names in names_of_secret.items():
            if secret:
                self._add(secret.encode(), is_guessable=not is_machine_made(secret, names))

    def _add(self, secret: bytes, is_guessable: bool) -> None:
        for number, digest in enumerate(_digests(secret, in_every_spelling=is_guessable)):
            self._preimages[digest] = _Preimage(secret, number)
            if is_guessable:
                self.of_guessable.add(digest.decode())

    def __contains__(self, value: bytes) -> bool:
        return value in self._preimages

    def remade(self, digest: bytes, stand_in_of: Callable[[bytes], bytes]) -> bytes:
        """Given a secret's digest, return that of the secret's stand-in, in the same algorithm and spelling."""
        preimage = self._preimages[digest]
        return _digests(stand_in_of(preimage.secret))[preimage.digest_number]


def _digests(data: bytes, *, in_every_spelling: bool = True) -> list[bytes]:
    """Return the digests that clients send, as they write them.

    The usual spellings come first, so a `digest_number` means the same with and without `in_every_spelling`.
    """
    digests = [hashlib.new(name, data, usedforsecurity=False).digest() for name in _DIGEST_ALGORITHMS]
    pkce_challenge = to_base64url(hashlib.sha256(data).digest())
    spellings = [pkce_challenge, *(digest.hex() for digest in digests)]
    if in_every_spelling:
        for digest in digests:
            spellings += [digest.hex().upper(), base64.b64encode(digest).decode(), to_base64url(digest)]
    return [spelling.encode() for spelling in spellings]
