"""Prepares content for the search for secrets."""

from capsift.content.decoder_input import Content
from capsift.content.decoders import read_if_not_literal
from capsift.content.text import to_bytes
from capsift.model import Message


def searchable_content(message: Message) -> Content:
    """Return the message's content in the form that is searched for secrets: any text is converted to UTF-8."""
    content = Content.of(message)
    if not content.data or not content.is_text or content.mime.startswith(("multipart/", "application/grpc")):
        return content
    converted = to_bytes(content.text)
    was_utf8_already = converted == content.data
    if was_utf8_already:
        return Content(content.data, content.content_type, "utf-8")  # not the copy, so a large body is held once
    if read_if_not_literal(content):
        return content  # it is a binary format that only looks like text
    return Content(converted, content.content_type, "utf-8")
