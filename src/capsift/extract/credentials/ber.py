"""Reads ASN.1 in its basic encoding (BER), as LDAP, SNMP and Kerberos use it, and keeps every position."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.framing.half_stream import HalfStream, Range

INTEGER = 0x02
OCTET_STRING = 0x04
SEQUENCE = 0x30
MALFORMED = (IndexError, ValueError, KeyError)
"""What reading raises where the bytes are not the structure that the caller expects."""

_CONTEXT_TAG = 0xA0
# With this bit set, the other bits of a length say how many bytes hold the real length.
_LONG_FORM = 0x80
_MAX_CHILDREN = 16


class Element(NamedTuple):
    stream: HalfStream
    tag: int
    start: int
    content_start: int
    end: int

    @classmethod
    def at(cls, stream: HalfStream, start: int) -> "Element":
        """Read the element that starts here. It is cut where the stream ends."""
        tag = stream.data[start]
        length = stream.data[start + 1]
        content_start = start + 2
        if length & _LONG_FORM:
            length_size = length - _LONG_FORM
            length = int.from_bytes(stream.data[content_start : content_start + length_size])
            content_start += length_size
        end = content_start + length
        return cls(stream, tag, start, min(content_start, len(stream)), min(end, len(stream)))

    @property
    def extent(self) -> Range:
        return self.start, self.end

    @property
    def content_range(self) -> Range:
        return self.content_start, self.end

    @property
    def content(self) -> bytes:
        return self.stream.data[self.content_start : self.end]

    def children(self) -> list["Element"]:
        children: list[Element] = []
        position = self.content_start
        while position < self.end and len(children) < _MAX_CHILDREN:
            child = Element.at(self.stream, position)
            children.append(child)
            position = child.end
        return children

    def field(self, number: int) -> "Element":
        """Return the value of a field in a sequence whose fields are explicitly numbered, as those of Kerberos are."""
        by_tag = {child.tag: child for child in self.children()}
        wrapper = by_tag[_CONTEXT_TAG + number]
        return wrapper.children()[0]


def messages(stream: HalfStream, tag: int, prefix_size: int = 0) -> Iterator[Element]:
    """Yield the messages with this tag, each of which comes after `prefix_size` bytes of framing.

    Messages are read back to back. After bytes that are not such a message, reading resumes at the next packet.
    """
    position = 0
    for packet in stream.pieces:
        position = max(position, packet.start)  # the last message may have reached into this packet
        try:
            while position < packet.end and stream.data[position + prefix_size] == tag:
                message = Element.at(stream, position + prefix_size)
                yield message
                position = message.end
        except IndexError:  # the stream ends inside a header
            continue
