"""Bytes that no other decoder understands."""

import re
from collections.abc import Iterator
from typing import Any, Self

from capsift.content.decoders import is_media
from capsift.content.field import Content, Decoded, Field, located

_STRINGS = re.compile(rb"[\x20-\x7e]{4,}")


class Binary(Decoded):
    kind = "binary"

    @classmethod
    def read(cls, content: Content) -> Self:
        return cls(content)

    def fields(self) -> Iterator[Field]:
        if not is_media(self.content):
            for match in _STRINGS.finditer(self.content.data):
                yield located("bytes", match.start(), match[0].decode())

    def shown(self) -> Any:
        import filetype

        return {"binary": filetype.guess_mime(self.content.data) or "unknown format", "bytes": len(self.content.data)}
