"""Bodies and WebSocket messages as replies show them."""

from typing import TYPE_CHECKING, Any

from capsift.content import jsonpath
from capsift.content.decoders import as_text, decode
from capsift.content.field import Content
from capsift.content.walk import body_field
from capsift.errors import InvalidParameter
from capsift.formats import proto
from capsift.model import Exchange, Message, Side
from capsift.redaction.collector import secret_fields
from capsift.redaction.data import redact_data
from capsift.redaction.marks import Document, Record, non_empty
from capsift.sources.source import Source

from .context import ReplyContext
from .envelope import to_json
from .text import text_window

if TYPE_CHECKING:
    from google.protobuf.message import Message as ProtobufMessage


class ProtoChoice:
    """The message types that a call's `proto_*` arguments, or the capture's schema, select."""

    def __init__(self, call: ReplyContext, capture: Source, file: str, type_name: str, root: str) -> None:
        self._schema = proto.load(call.settings, file, root) if file else capture.schema
        self._type_name, self._was_asked = type_name, bool(file or type_name)
        if type_name and not self._schema:
            raise InvalidParameter("proto_type needs proto_file, the .proto file that defines it.")

    def type_for(self, exchange: Exchange, side: Side, content: Content) -> "type[ProtobufMessage] | None":
        is_protobuf = not content.is_text or any(word in content.mime for word in ("proto", "grpc"))
        if not self._schema or not is_protobuf or "json" in content.mime:
            return None
        by_service = self._schema.for_call(exchange.target.path, side)
        if by_service and not self._type_name:
            return by_service
        return self._schema.named(self._type_name) if self._was_asked else None


def content_view(call: ReplyContext, content: Content, room: int, offset: int = 0, json_path: str = "") -> Record:
    """Parsed, under `content`, where it fits; otherwise a window of its text, with `next_offset`."""
    decoded = decode(content)
    if content.message_type:
        # Only now do its fields have names to be judged by.
        call.redactor.know(field.value for field in secret_fields([body_field(content)], "response", call.settings))
    elif decoded.kind in ("grpc", "protobuf") and "json" not in content.mime:
        call.note("Protobuf fields show as numbers. For their names, give open_capture a proto_file.")
    shown: Any = decoded.shown()
    if json_path:
        if isinstance(shown, str):
            return Record({"kind": decoded.kind, "note": "json_path does not apply: the body is not structured"})
        shown = jsonpath.select(shown, json_path)
    text = as_text(shown)
    if not isinstance(shown, str) and not offset and len(text) <= room:
        safe = redact_data(Document(shown), call.redactor)
        if len(to_json(safe)) <= room * 1.25:
            return Record({"kind": decoded.kind, "content": safe})
    return Record({"kind": decoded.kind, **text_window(text, offset, room, call.redactor)})


def body_view(
    call: ReplyContext, message: Message, content: Content, room: int, offset: int = 0, json_path: str = ""
) -> Record:
    body = message.body
    facts = non_empty(state=body.state.value, bytes=len(body.data) or None, note=body.note)
    return Record({**facts, **content_view(call, content, room, offset, json_path)}) if body.data else facts
