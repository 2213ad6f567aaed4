"""The character references of HTML and XML, such as `&amp;` and `&#x2F;`."""

import html
import html.entities
import re

from capsift.codecs.codec import EscapeCodec, Expressions, codec


@codec(order=20)
class HtmlEntities(EscapeCodec):
    name = "html-entity"
    short_name = "html"
    pattern = re.compile(rb"&#[0-9]{1,7};|&#[xX][0-9A-Fa-f]{1,6};|&[A-Za-z][A-Za-z0-9]{1,7};")

    def decode(self, encoded: bytes) -> bytes:
        return html.unescape(encoded.decode(errors="replace")).encode()

    def encode(self, data: bytes) -> bytes:
        return html.escape(data.decode()).encode()

    def unescape(self, escape: bytes) -> bytes:
        return self.decode(escape)

    def anchors(self, text: str) -> list[bytes]:
        """Return the text in decimal and in hex references, and its first character's named reference, if any."""
        codes = [ord(character) for character in text]
        anchors = [
            b"".join(b"&#%d;" % code for code in codes),
            b"".join(b"&#x%x;" % code for code in codes),
            b"".join(b"&#x%X;" % code for code in codes),
        ]
        if codes and codes[0] in html.entities.codepoint2name:
            anchors.append(f"&{html.entities.codepoint2name[codes[0]]};".encode())
        return anchors

    def scripts(self) -> dict[str, Expressions]:
        return {
            "python": Expressions(encode="html.escape({})", decode="unescape_html({})", imports=("html",)),
            "javascript": Expressions(encode="escapeHtml({})", decode="unescapeHtml({})"),
        }
