"""Finds the protobuf message type that names the fields of a body or a WebSocket message."""

import os
from typing import TYPE_CHECKING

from capsift.content.decoder_input import Content
from capsift.content.walk import body_field
from capsift.errors import InvalidParameter
from capsift.formats import proto_schema
from capsift.model import Exchange, Side
from capsift.redaction.secret import Secret
from capsift.redaction.secret_fields import secret_fields
from capsift.sources.source import Source

from .capture_base import StrPath
from .workspace import Workspace

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtobufMessage


class ProtobufTypes:
    """Chooses a body's protobuf message type, from the `proto_*` arguments or else the capture's own .proto file."""

    def __init__(self, source: Source, workspace: Workspace, file: StrPath, type_name: str, root: StrPath) -> None:
        if file:
            self._schema: proto_schema.Schema | None = proto_schema.load(
                workspace.settings, os.fspath(file), os.fspath(root)
            )
        else:
            self._schema = source.schema
        if type_name and not self._schema:
            raise InvalidParameter("proto_type needs proto_file, the .proto file that defines it.")
        self._workspace = workspace
        self._type_name = type_name
        self._has_callers_file = bool(file)

    def assign_to(self, content: Content, exchange: Exchange, side: Side) -> Content:
        """Set the content's message type, if one applies, and return it."""
        content.message_type = self._type_for(content, exchange, side)
        if content.message_type:
            # The type gives the fields names, which may show that some are secrets.
            fields = secret_fields([body_field(content)], side, self._workspace.settings)
            self._workspace.redactor.add_secrets(Secret(field.value, field.name) for field in fields)
        return content

    def _type_for(self, content: Content, exchange: Exchange, side: Side) -> "type[ProtobufMessage] | None":
        if not self._schema or not _may_be_protobuf(content):
            return None
        if self._type_name:
            return self._schema.named(self._type_name)
        type_of_rpc_method = self._schema.for_call(exchange.target.path, side)
        if type_of_rpc_method:
            return type_of_rpc_method
        if self._has_callers_file:
            return self._schema.named("")  # an empty name gives the file's only message
        return None


def _may_be_protobuf(content: Content) -> bool:
    if not content.data or "json" in content.mime:
        return False
    return "proto" in content.mime or "grpc" in content.mime or not content.is_text
