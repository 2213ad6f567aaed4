"""Reads headers and URLs as a NetLog writes them."""

import re
from typing import Any
from urllib.parse import unquote_to_bytes

from capsift.content.text import to_text
from capsift.formats.read_context import ReadContext
from capsift.formats.tolerant_values import normalized_headers, text
from capsift.model import Message

_STRIPPED_NOTE = "Chrome stripped cookies and credentials from this NetLog, so those headers are missing."
_STRIPPED = re.compile(r"\[\d+ bytes were stripped\]")
# Chrome percent-encodes any text that is not ASCII, and marks it so.
_ESCAPED = "%ESCAPED:\u200b "
_REDACTED_USER = " (credentials redacted)"


def logged_text(value: Any) -> str:
    written = text(value)
    if written.startswith(_ESCAPED):
        return to_text(unquote_to_bytes(written.removeprefix(_ESCAPED)))
    return written


def logged_url(value: Any) -> str:
    """Return the URL as it was requested, which is without its fragment."""
    return logged_text(value).removesuffix(_REDACTED_USER).partition("#")[0]


def header_lines(logged: Any) -> list[str]:
    """Return the `name: value` lines of an event's `headers`. Older releases write one text, or an object."""
    if isinstance(logged, dict):
        return [f"{name}: {logged_text(value)}" for name, value in logged.items()]
    if isinstance(logged, list):
        return [logged_text(line) for line in logged]
    return logged_text(logged).split("\r\n")


def message_of(lines: list[str], context: ReadContext) -> Message:
    """Return a message with these headers, apart from pseudo-headers and those whose value Chrome stripped."""
    headers = []
    for line in lines:
        name, _, value = line.partition(":")  # `:path: /` gets an empty name, so `normalized_headers` drops it
        if _STRIPPED.search(value):
            context.has_stripped_headers = True
            context.note(_STRIPPED_NOTE)
            value = _STRIPPED.sub("", value)  # `NTLM [40 bytes were stripped]` keeps its `NTLM`
            if not value.strip():
                continue
        for part in value.split("\0"):  # for HTTP/2, Chrome joins a repeated header's values with NUL
            headers.append((name, part.strip()))
    message = Message(normalized_headers(headers))
    message.content_type = message.header("content-type")
    return message
