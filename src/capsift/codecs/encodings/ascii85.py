"""Ascii85, with or without Adobe's `<~` and `~>` around it."""

import base64

from capsift.codecs.codec import Codec, codec


@codec(order=90)
class Ascii85(Codec):
    name = "ascii85"

    def decode(self, encoded: bytes) -> bytes:
        encoded = encoded.strip()
        return base64.a85decode(encoded, adobe=encoded.endswith(b"~>"))

    def encode(self, data: bytes) -> bytes:
        return base64.a85encode(data)
