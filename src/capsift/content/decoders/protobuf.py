"""A body that is one Protocol Buffers message."""

from collections.abc import Iterator
from typing import Self

from capsift.content.decoder_input import Content
from capsift.content.field import Field
from capsift.content.json_content import json_fields
from capsift.content.protobuf_messages import Tree, read_message

from . import Decoder, decoder


@decoder(order=60)
class Protobuf(Decoder):
    kind = "protobuf"

    def __init__(self, content: Content, tree: Tree) -> None:
        super().__init__(content)
        self.tree = tree

    @classmethod
    def read(cls, content: Content) -> Self | None:
        mime = content.mime
        is_labelled = "proto" in mime and "json" not in mime
        is_unlabelled_binary = mime in ("", "application/octet-stream") and not content.is_text
        has_schema = bool(content.message_type)
        if not (is_labelled or is_unlabelled_binary or has_schema):
            return None
        tree = read_message(content.data, content.message_type)
        if not tree:
            return None
        return cls(content, tree)

    def read_fields(self) -> Iterator[Field]:
        return json_fields(self.tree, "protobuf", via="")  # unlike JSON, its strings have no escapes to undo

    def render(self) -> Tree:
        return self.tree
