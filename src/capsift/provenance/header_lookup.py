"""Looks up the values that a named header or cookie has in a capture, so that they can be traced."""

from collections.abc import Iterable

from capsift.content.field import Field
from capsift.content.walk import children, header_fields
from capsift.sources.source import Source
from capsift.store.reader import ExchangeStore


def header_values(source: Source, name: str, indexes: Iterable[int] | None = None) -> list[str]:
    """Return the distinct values of a header, or of `cookie:NAME`, without wrappers such as `Bearer`.

    Both requests and responses are read.
    """
    header_name, _, cookie_name = name.partition(":")
    header_name = header_name.lower()
    texts = _header_texts(source.store, header_name, indexes)
    fields = header_fields([(header_name, text) for text in texts])
    values = [_unwrapped(field) for field in fields if not cookie_name or field.name == cookie_name]
    return list(dict.fromkeys(values))


def _header_texts(store: ExchangeStore, header_name: str, indexes: Iterable[int] | None) -> list[str]:
    """Return the distinct texts that the header has in requests and responses."""
    texts = []
    for exchange in store.heads(indexes):
        for _, message in exchange.sides():
            texts += message.all_headers(header_name)
    return list(dict.fromkeys(texts))


def _unwrapped(field: Field) -> str:
    for child in children(field):
        if child.kind in ("scheme", "quoted"):
            return child.value
    return field.value
