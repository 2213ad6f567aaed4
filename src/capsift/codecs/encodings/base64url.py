"""Base64 in the URL-safe alphabet, with or without padding."""

import base64

from capsift.codecs.codec import Expressions, codec

from .base64 import Base64


@codec(order=60)
class Base64Url(Base64):
    name = "base64url"
    is_searched = False  # the views of `Base64` read both alphabets at once

    def __init__(self, padded: bool = False) -> None:
        super().__init__(padded)

    def variants(self) -> list[Base64]:
        return [Base64Url(padded=False), Base64Url(padded=True)]

    def encode(self, data: bytes) -> bytes:
        encoded = base64.urlsafe_b64encode(data)
        return encoded if self.padded else encoded.rstrip(b"=")

    def scripts(self) -> dict[str, Expressions]:
        encode = "base64.urlsafe_b64encode({}.encode()).decode()"
        in_javascript = "toBase64Url({})"
        if not self.padded:
            encode += ".rstrip('=')"
            in_javascript = f"unpadded({in_javascript})"
        return {
            "python": Expressions(encode, decode="from_base64({}).decode()", imports=("base64",)),
            "javascript": Expressions(in_javascript, decode="asText(fromBase64({}))"),
        }
