"""`Content`, the bytes that a decoder is given, and the limits on how far they are unpacked."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from capsift.model import Message, mime_of

from .text import looks_like_text, to_text

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtobufMessage

MAX_NESTING = 8
"""How many layers of fields, encodings or compression are undone."""
MAX_UNPACKED = 64 << 20
"""The most bytes that a decoder unpacks from one body."""

# Real data seldom packs better than this, though a crafted deflate stream can reach about 1,000 to 1.
_MAX_COMPRESSION_RATIO = 200
_BASE_UNPACKING_ALLOWANCE = 1 << 14


@dataclass
class Content:
    """A body, a WebSocket message or a part, with what is known of its type."""

    data: bytes
    content_type: str = ""
    charset: str = ""
    """If set, it overrules the character set of `content_type`."""
    grpc_encoding: str = ""
    message_type: "type[ProtobufMessage] | None" = None
    depth: int = 0
    """How many other contents lie around it."""
    unpacking_share: int | None = None
    """For nested content, its share of the outer content's `max_unpacked`."""

    @classmethod
    def of(cls, message: Message, message_type: "type[ProtobufMessage] | None" = None) -> Self:
        grpc_encoding = ""
        if "grpc" in message.content_type:
            grpc_encoding = message.header("grpc-encoding")
        return cls(message.body.data, message.content_type, message.body.charset, grpc_encoding, message_type)

    @property
    def may_hold_content(self) -> bool:
        """Whether content within this one is still decoded."""
        return self.depth < MAX_NESTING

    @property
    def max_unpacked(self) -> int:
        """The most bytes that may be decompressed from it, in all layers together."""
        if self.unpacking_share is not None:
            return self.unpacking_share
        return min(_BASE_UNPACKING_ALLOWANCE + _MAX_COMPRESSION_RATIO * len(self.data), MAX_UNPACKED)

    def part(self, data: bytes, content_type: str = "") -> "Content":
        """Return content that lies within this one, such as the body of a STOMP frame."""
        share = self.max_unpacked * len(data) // max(len(self.data), 1)  # in proportion to its size
        return Content(data, content_type, depth=self.depth + 1, unpacking_share=share)

    def unpacked(self, data: bytes, content_type: str) -> "Content":
        """Return the content that this one decompresses to."""
        share = self.max_unpacked - len(data)
        return Content(
            data,
            content_type,
            grpc_encoding=self.grpc_encoding,
            message_type=self.message_type,
            depth=self.depth + 1,
            unpacking_share=share,
        )

    @property
    def mime(self) -> str:
        return mime_of(self.content_type)

    @property
    def is_text(self) -> bool:
        return looks_like_text(self.data, self.content_type)

    @cached_property
    def text(self) -> str:
        if self.charset:
            return to_text(self.data, f"text/plain; charset={self.charset}")
        return to_text(self.data, self.content_type)
