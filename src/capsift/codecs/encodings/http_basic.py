"""The credentials of HTTP Basic authentication: `user:password` in base64."""

import base64

from capsift.codecs.codec import Codec, Expressions, codec

from .base64 import from_base64


@codec(order=70)
class Basic(Codec):
    """This codec is never tried on a guess.

    `content.walk` applies it to the text after the scheme `Basic`, and a search finds the credentials as plain base64.
    """

    name = "basic"

    def decode(self, encoded: bytes) -> bytes:
        credentials = from_base64(encoded)
        if credentials is None or b":" not in credentials:
            raise ValueError("it is not a user name, a colon and a password in base64")
        return credentials

    def encode(self, data: bytes) -> bytes:
        return base64.b64encode(data)

    def scripts(self) -> dict[str, Expressions]:
        return {
            "python": Expressions(encode="to_base64({})", decode="from_base64({}).decode()"),
            "javascript": Expressions(encode="toBase64({})", decode="asText(fromBase64({}))"),
        }


BASIC = Basic()
