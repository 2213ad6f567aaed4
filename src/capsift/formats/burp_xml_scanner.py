"""Splits Burp's XML export into items, and each item into its fields.

An XML parser cannot do this. Without base64, Burp writes each message's bytes as they are, null bytes included, and a
parser would also turn their CRLF into LF. No entity is ever expanded here but those that stand for one character.
"""

import codecs
import html
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BufferedReader
from typing import NamedTuple

from .read_context import ReadContext

_FIELDS = "time url host port protocol method request status responselength response comment".split()
_CHUNK = 1 << 18
_LONGEST_MARK = 1024
"""The most bytes that a piece of markup which is searched for, such as a tag, can have."""
_MAX_REREAD_BODIES = 4
"""Damage makes the scanner read bytes twice. It stops once those bytes exceed this multiple of the body limit."""
_CDATA_START = b"<![CDATA["
_CDATA_END = b"]]>"
# A start tag, an end tag or a self-closing one: `<request base64="true">`, `</request>` or `<comment/>`.
_TAG = re.compile(rb"<(?P<slash>/?)(?P<name>[A-Za-z]\w{0,30})(?P<attributes>(?:\s[^<>]{0,900})?/?)>")
_ATTRIBUTE = re.compile(rb"""(\w+)\s*=\s*["']([^"']*)""")
_CDATA_AHEAD = re.compile(rb"\s{0,200}<!\[CDATA\[")
_NEXT_MARKUP = re.compile(rb"(?=<)")
# Signs that a search for an end tag has run on into the next item, or into a request or a response.
_NEXT_ITEM = re.compile(rb"</item>\s*<item>\s*<time>")
_MESSAGE_TAG = re.compile(rb"<(?:request|response) base64=")
# Such as `&amp;` or `&#39;`.
_REFERENCE = re.compile(rb"&#?\w{1,8};")


@dataclass
class Item:
    fields: dict[str, bytes] = field(default_factory=dict)
    attributes: dict[str, dict[bytes, bytes]] = field(default_factory=dict)
    """The XML attributes of each field's element."""
    is_damaged: bool = False

    def text(self, name: str) -> str:
        return self.fields.get(name, b"").decode(errors="replace").strip()

    def attribute(self, field_name: str, name: bytes) -> str:
        return self.attributes.get(field_name, {}).get(name, b"").decode(errors="replace")


class _Mark(NamedTuple):
    """A match of a pattern, and the bytes that were passed to reach it."""

    preceding: bytes
    match: re.Match[bytes]


class ItemScanner:
    def __init__(self, stream: BufferedReader, context: ReadContext) -> None:
        self._chunks = _chunks(stream)
        self._context = context
        self._buffer = bytearray()
        self._reread_bytes = 0
        """How many bytes were searched for the end of an element that has none."""
        self._is_root_closed = False
        self.version = ""
        """Burp's version, once the root element has been read."""

    def items(self) -> Iterator[Item]:
        """Yield each item. One whose start or end is lost has `is_damaged`, and the fields that could be read."""
        item: Item | None = None
        for name, tag in self._tags_within_root():
            is_start_tag = not tag["slash"]
            if item and _ends_item(item, name, is_start_tag):
                item.is_damaged |= is_start_tag  # its own end tag was lost
                yield item
                item = None
            if not is_start_tag:
                continue
            if name == "item":
                item = Item()
            else:
                item = self._read_field(item, name, tag)
        if item:
            item.is_damaged = True
            yield item
        if not self._is_root_closed:
            self._context.note("The XML breaks off. Whatever followed is missing.")

    def _tags_within_root(self) -> Iterator[tuple[str, re.Match[bytes]]]:
        """Yield each tag with its name. The tags of the root element, `items`, are only recorded."""
        while True:
            mark = self._read_until(_TAG)
            if not mark:
                return
            tag = mark.match
            name = tag["name"].decode()
            if name == "items":
                self._is_root_closed = bool(tag["slash"]) or _is_self_closing(tag)
                self.version = self.version or _attributes(tag).get(b"burpVersion", b"").decode(errors="replace")
            else:
                yield name, tag

    def _read_field(self, item: Item | None, name: str, tag: re.Match[bytes]) -> Item | None:
        """Read the element that this tag opens into the item, and return the item.

        A field outside any item starts a damaged one. An element that is no known field is skipped.
        """
        content = b""
        is_whole = True
        if not _is_self_closing(tag):
            content, is_whole = self._read_content(name)
        if name not in _FIELDS:
            return item
        item = item or Item(is_damaged=True)
        item.fields[name] = content
        item.attributes[name] = _attributes(tag)
        item.is_damaged |= not is_whole
        return item

    def _read_content(self, name: str) -> tuple[bytes, bool]:
        """Return an element's content, and whether its end was found where it should be."""
        if len(self._buffer) < _LONGEST_MARK:
            self._fill()  # so that the start of a CDATA section is not cut in two
        cdata = _CDATA_AHEAD.match(self._buffer)
        if not cdata:
            next_markup = self._read_until(_NEXT_MARKUP)
            if not next_markup:
                return b"", False
            return _REFERENCE.sub(_referenced_character, next_markup.preceding), True
        del self._buffer[: cdata.end()]
        return self._read_cdata(name)

    def _read_cdata(self, name: str) -> tuple[bytes, bool]:
        """Read from just inside a CDATA section to the element's end tag. Return the content, and whether it is whole.

        If that end tag is lost, the search runs on too far:

        - into the next item: the content is given up, and that item is put back to be read;
        - only into this item's request or response, or to the end of the file: the content is kept but is not whole.
        """
        end = self._read_until(re.compile(rb"\]\]>\s{0,200}</%b>" % name.encode()))
        searched = end.preceding if end else self._take_all()
        sections = searched.split(_CDATA_END + _CDATA_START)
        # Burp splits a message's own `]]>` between two sections. So a `]]>` within a section ends some element.
        may_have_run_past_end = any(_CDATA_END in section for section in sections)
        next_item = _NEXT_ITEM.search(searched) if may_have_run_past_end else None
        if next_item:
            end_tag = end.match[0] if end else b""
            self._put_back(searched[next_item.start() :] + end_tag, bytes_searched=len(searched))
            return b"", False
        ran_into_message = may_have_run_past_end and _MESSAGE_TAG.search(searched)
        is_whole = end is not None and not ran_into_message
        return b"".join(sections), is_whole

    def _put_back(self, data: bytes, bytes_searched: int) -> None:
        """Have the data read again, unless damage has caused too much rereading already."""
        self._reread_bytes += bytes_searched
        if self._reread_bytes > self._context.settings.max_body_bytes * _MAX_REREAD_BODIES:
            self._stop("The XML is damaged in too many places; the rest of the file could not be read.")
        else:
            self._buffer[:0] = data

    def _read_until(self, pattern: re.Pattern[bytes]) -> _Mark | None:
        """Move past the next match, and return it with the bytes before it. None at the end of the file."""
        match = pattern.search(self._buffer)
        while not match:
            search_from = max(len(self._buffer) - _LONGEST_MARK, 0)  # a match may span two chunks
            if not self._fill():
                return None
            match = pattern.search(self._buffer, search_from)
        start, end = match.span()
        # A match reads from its buffer, which is about to change, so it is made again on a copy.
        copy = bytes(self._buffer[: end + 1])  # the extra byte is for a lookahead
        del self._buffer[:end]
        copied_match = pattern.match(copy, start)
        assert copied_match
        return _Mark(copy[:start], copied_match)

    def _stop(self, note: str) -> None:
        self._context.note(note)
        self._chunks = iter(())
        self._buffer.clear()

    def _take_all(self) -> bytes:
        rest = bytes(self._buffer)
        self._buffer.clear()
        return rest

    def _fill(self) -> bool:
        """Add a chunk to the buffer. Returns False at the end of the file, or if one element is too large to hold."""
        if len(self._buffer) > self._context.settings.max_body_bytes * 3 // 2:  # base64 adds a third
            self._stop("Reading stopped at an item that is far past the body limit (max_body_mb).")
        chunk = next(self._chunks, b"")
        self._buffer += chunk
        return bool(chunk)


def _ends_item(item: Item, tag_name: str, is_start_tag: bool) -> bool:
    """Return whether a tag ends the open item: `</item>`, the next `<item>`, or one of its fields coming again."""
    return tag_name == "item" or (is_start_tag and tag_name in item.fields)


def _chunks(stream: BufferedReader) -> Iterator[bytes]:
    """Yield the file's bytes. One that an editor saved as UTF-16 is turned into UTF-8."""
    encoding = json.detect_encoding(stream.peek(4)[:4])
    chunks = iter(lambda: stream.read(_CHUNK), b"")
    if encoding.startswith("utf-8"):
        return chunks
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))


def _is_self_closing(tag: re.Match[bytes]) -> bool:
    return tag["attributes"].endswith(b"/")


def _attributes(tag: re.Match[bytes]) -> dict[bytes, bytes]:
    return dict(_ATTRIBUTE.findall(tag["attributes"]))


def _referenced_character(reference: re.Match[bytes]) -> bytes:
    return html.unescape(reference[0].decode()).encode()
