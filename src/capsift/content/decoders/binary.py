"""Bytes that no other decoder understands."""

import re
from collections.abc import Iterator
from typing import Any, Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field, located

from . import Decoder, decoder, is_media

# Four or more printable characters, as the `strings` program finds them.
_ASCII_STRING = re.compile(rb"[\x20-\x7e]{4,}")


@decoder(order=2000)
class Binary(Decoder):
    kind = "binary"
    is_literal = True

    @classmethod
    def read(cls, content: Content) -> Self:
        return cls(content)

    def read_fields(self) -> Iterator[Field]:
        if is_media(self.content):
            return
        for match in _ASCII_STRING.finditer(self.content.data):
            yield located("bytes", match.start(), match[0].decode())

    def render(self) -> dict[str, Any]:
        import filetype

        data = self.content.data
        return {"binary": filetype.guess_mime(data) or "unknown format", "bytes": len(data)}
