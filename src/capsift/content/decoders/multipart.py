"""Multipart bodies."""

import re
from collections.abc import Iterator
from email.parser import BytesParser
from typing import Any, NamedTuple, Self

from capsift.content.field import Content, Decoded, Field, Step, located
from capsift.content.forms import as_mapping
from capsift.content.text import to_text


class Part(NamedTuple):
    name: str
    filename: str | None
    content: Content


class Multipart(Decoded):
    kind = "multipart"

    def __init__(self, content: Content, parts: list[Part]) -> None:
        super().__init__(content)
        self.parts = parts

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.mime.startswith("multipart/"):
            return None
        head = f"Content-Type: {' '.join(content.content_type.split())}\r\n\r\n".encode()
        try:
            whole = BytesParser().parsebytes(head + content.data)
            leaves = [part for part in whole.walk() if not part.is_multipart()] if whole.is_multipart() else []
        except RecursionError:
            return None
        parts = []
        for number, leaf in enumerate(leaves):
            # The parser keeps a header's bytes above ASCII as surrogates.
            headers = {k.lower(): to_text(v.encode("ascii", "surrogateescape")) for k, v in leaf.raw_items()}
            names = dict(re.findall(r'\b(name|filename)="?([^";]*)', headers.get("content-disposition", "")))
            data = leaf.get_payload(decode=True)
            part = Content(data if isinstance(data, bytes) else b"", headers.get("content-type", ""), content.charset)
            parts.append(Part(names.get("name", str(number)), names.get("filename"), part))
        return cls(content, parts) if parts else None

    def fields(self) -> Iterator[Field]:
        for name, filename, part in self.parts:
            if filename is None and part.is_text and not part.content_type:
                yield located("multipart", name, part.text)
            else:
                yield Field((Step("multipart", name),), name, part.text if part.is_text else "", content=part)

    def shown(self) -> Any:
        return as_mapping([(part.name, _shown_part(part)) for part in self.parts])


def _shown_part(part: Part) -> Any:
    content = part.content
    if part.filename is None and content.is_text:
        return content.text
    described = {"filename": part.filename, "type": content.content_type, "bytes": len(content.data)}
    return {**described, "text": content.text} if content.data and content.is_text else described
