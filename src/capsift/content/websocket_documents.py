"""Reads and writes the documents in a WebSocket message.

A *document* is decoded data with JSON's shape, such as the data of one Socket.IO packet. A message of plain text counts
as one document, a string.
"""

from typing import Any

from .decoder_input import Content
from .decoders import decode
from .text import to_bytes


def documents_in(data: bytes) -> list[Any]:
    content = Content(data)
    documents = decode(content).documents()
    if content.is_text and not any(documents):
        return [content.text]
    return list(documents)


def is_plain_text(data: bytes) -> bool:
    """Return whether the message is text with no documents, or only empty ones such as `{}`."""
    content = Content(data)
    return content.is_text and not any(decode(content).documents())


def with_documents(data: bytes, documents: list[Any]) -> bytes:
    """Return the message with other documents. Raises ValueError if its format cannot be written."""
    if is_plain_text(data):
        return to_bytes(documents[0])
    return decode(Content(data)).with_documents(iter(documents))
