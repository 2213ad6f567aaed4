"""Base32, in either case, with or without padding."""

import base64

from capsift.codecs.codec import Codec, codec

_GROUP_LETTERS = 8
_SHORTEST = 4


@codec(order=80)
class Base32(Codec):
    name = "base32"

    def decode(self, encoded: bytes) -> bytes:
        padding = b"=" * (-len(encoded) % _GROUP_LETTERS)
        return base64.b32decode(encoded + padding, casefold=True)

    def encode(self, data: bytes) -> bytes:
        return base64.b32encode(data)

    def may_be(self, encoded: bytes) -> bool:
        return len(encoded) >= _SHORTEST and b" " not in encoded
