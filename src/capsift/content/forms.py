"""URL-encoded and multipart forms."""

import re
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import unquote_to_bytes

from .field import Content, Decoded, Field, located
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
