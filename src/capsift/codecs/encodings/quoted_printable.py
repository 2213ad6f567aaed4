"""Quoted-printable, as in e-mail."""

import quopri

from capsift.codecs.codec import Codec, codec


@codec(order=100)
class QuotedPrintable(Codec):
    name = "quopri"

    def decode(self, encoded: bytes) -> bytes:
        return quopri.decodestring(encoded)

    def encode(self, data: bytes) -> bytes:
        return quopri.encodestring(data)
