"""URL-encoded and multipart forms."""

import re
from collections.abc import Iterator
from email.parser import BytesParser
from typing import Any, NamedTuple, Self
from urllib.parse import unquote_to_bytes

from .field import Content, Decoded, Field, Step, located
from .text import to_text

_PAIRS = re.compile(r"[\w.%\[\]-]+=[^&\s]*+(?:&[\w.%\[\]-]*+(?:=[^&\s]*+)?)*+\s*", re.ASCII)
_BOUNDARY = re.compile(r'boundary="?([^";]+)')
_PADDING = re.compile(r"[^=&]*=+\s*")


def unquote(text: str, content_type: str = "") -> str:
    if "%" not in text:
        return text
    # Forms are in their page's character set, which the request seldom names.
    return to_text(unquote_to_bytes(text), content_type)


def form_pairs(text: str, content_type: str = "") -> list[tuple[str, str]]:
    parts = (pair.replace("+", " ").partition("=") for pair in text.split("&") if pair)
    return [(unquote(name, content_type), unquote(value, content_type)) for name, _, value in parts]


def boundary_of(content_type: str) -> str:
    """A multipart body's boundary; empty if the header names none."""
    named = _BOUNDARY.search(content_type)
    return named[1] if named else ""


def looks_like_form(text: str) -> bool:
    return bool(_PAIRS.fullmatch(text)) and not _PADDING.fullmatch(text)


def pair_fields(kind: str, text: str, content_type: str = "") -> Iterator[Field]:
    return (located(kind, name, value, "url") for name, value in form_pairs(text, content_type))


def as_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Pairs for a reader: a name that repeats gets a list."""
    grouped: dict[str, list[Any]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in grouped.items()}


class Form(Decoded):
    kind = "form"

    @classmethod
    def read(cls, content: Content) -> Self | None:
        if not content.is_text:
            return None
        if content.mime.endswith("urlencoded"):
            return cls(content) if "=" in content.text and not content.text.startswith("<") else None
        return cls(content) if content.mime in ("", "text/plain") and looks_like_form(content.text) else None

    def fields(self) -> Iterator[Field]:
        return pair_fields("form", self.content.text.rstrip("\r\n"), self.content.content_type)

    def shown(self) -> Any:
        return as_mapping(form_pairs(self.content.text.rstrip("\r\n"), self.content.content_type))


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
