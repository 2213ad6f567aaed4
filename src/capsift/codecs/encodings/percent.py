"""Percent-encoding, as in URLs and forms."""

import re
from urllib.parse import quote, unquote_to_bytes

from capsift.codecs.codec import EscapeCodec, Expressions, codec


@codec(order=10)
class Percent(EscapeCodec):
    name = "url"
    pattern = re.compile(rb"%[0-9A-Fa-f]{2}")

    def decode(self, encoded: bytes) -> bytes:
        return unquote_to_bytes(encoded)

    def encode(self, data: bytes) -> bytes:
        return quote(data, safe="").encode()

    def unescape(self, escape: bytes) -> bytes:
        return bytes([int(escape[1:], 16)])

    def escape_byte(self, byte: int) -> bytes:
        return b"%%%02X" % byte

    def anchors(self, text: str) -> list[bytes]:
        escaped = b"".join(map(self.escape_byte, text.encode()))
        return [escaped, escaped.lower()]

    def scripts(self) -> dict[str, Expressions]:
        return {
            "python": Expressions(encode="escaped({})", decode="unquote({})"),
            "javascript": Expressions(encode="escaped({})", decode="unquote({})"),
        }


PERCENT = Percent()
