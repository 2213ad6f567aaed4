"""ROT13, which is its own inverse."""

import codecs

from capsift.codecs.codec import Codec, codec


@codec(order=110)
class Rot13(Codec):
    name = "rot13"

    def decode(self, encoded: bytes) -> bytes:
        return codecs.encode(encoded.decode(errors="replace"), "rot13").encode()

    def encode(self, data: bytes) -> bytes:
        return self.decode(data)
