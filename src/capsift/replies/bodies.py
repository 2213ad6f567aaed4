"""Bodies and WebSocket messages as replies show them."""

from typing import Any

from capsift.content import jsonpath
from capsift.content.decoder_input import Content
from capsift.content.decoders import as_text, decode
from capsift.content.decoders.binary import Binary
from capsift.content.decoders.compressed import Compressed, without_compression
from capsift.content.decoders.streamed_answer import StreamedAnswer
from capsift.library.request_results import NumberedMessage
from capsift.model import Message
from capsift.redaction.reply_types import Document, OwnText, Record, non_empty
from capsift.redaction.streamed_secrets import MaskedSocket, masked_events, with_secrets_rejoined
from capsift.redaction.structured_data import redact_data

from .envelope import to_json
from .reply_context import ReplyContext
from .streamed_answers import answer_view
from .text_formatting import text_window

# Placeholders may make parsed content this much larger than its room before it is shown as text instead.
_MASKING_ALLOWANCE = 1.25


def body_view(
    context: ReplyContext, message: Message, content: Content, room: int, offset: int = 0, json_path: str = ""
) -> Record:
    """Return the state and size of the message's body, with the `content_view` of it if it has any bytes."""
    body = message.body
    view = non_empty(state=OwnText(body.state.value), bytes=body.size or None, note=body.note)
    if body.file:  # only its start is loaded, which is enough to tell its format
        description = Binary(content).render() | {"bytes": body.size}
        view.update(kind=OwnText(Binary.kind), content=redact_data(Document(description), context.redactor))
    elif body.data:
        view.update(content_view(context, content, room, offset, json_path))
    return view


def masked_content(message: NumberedMessage, socket: MaskedSocket) -> Content:
    """Return a WebSocket message's content. Any part of a secret that is split across messages is taken out."""
    if message.number in socket.changed:
        return Content(socket.changed[message.number])
    return message.content


def content_view(context: ReplyContext, content: Content, room: int, offset: int = 0, json_path: str = "") -> Record:
    """Return the parsed content under `content` if it fits, or else a window of its text with `next_offset`."""
    as_sent = decode(content)  # a `Compressed` if the body is packed, whatever it holds
    # Masking would miss a secret that a stream divides among its events. Such a stream is shown from a copy, already
    # unpacked, that has each secret in one event.
    rejoined = with_secrets_rejoined(content, context.redactor)
    unpacked = decode(rejoined) if rejoined else without_compression(as_sent)
    view = Record(kind=OwnText(unpacked.kind))
    if isinstance(as_sent, Compressed):
        view.update(non_empty(compression=OwnText(as_sent.coding_name), problem=OwnText(as_sent.problem)))
    has_field_names = content.message_type or "json" in content.mime  # gRPC may carry JSON in place of protobuf
    if unpacked.kind in ("grpc", "protobuf") and not has_field_names:
        context.note("Protobuf fields show as numbers. For their names, give open_capture a proto_file.")
    if isinstance(unpacked, StreamedAnswer):
        view["kind"] = OwnText(unpacked.framing)
        view.update(_stream_view(context, unpacked, room, offset, json_path))
    else:
        view.update(_selected_view(context, unpacked.shown(), room, offset, json_path))
    return view


def _stream_view(context: ReplyContext, stream: StreamedAnswer, room: int, offset: int, json_path: str) -> Record:
    """Return a language model's assembled answer. For another stream, or with a `json_path`, return the events."""
    if stream.answer.api and not json_path:
        return answer_view(stream, context.redactor, room, offset)
    return _selected_view(context, masked_events(stream, context.redactor), room, offset, json_path)


def _selected_view(context: ReplyContext, shown: Any, room: int, offset: int, json_path: str) -> Record:
    """Return the part of the decoded content that `json_path` selects, or all of it without a path."""
    if json_path:
        if isinstance(shown, str):
            return Record(note=OwnText("json_path does not apply: the body is not structured"))
        shown = jsonpath.select(shown, json_path)
    return _data_or_text(context, shown, room, offset)


def _data_or_text(context: ReplyContext, shown: Any, room: int, offset: int) -> Record:
    """Return structured data as `content` if all of it fits the room, and otherwise a window of its text."""
    text = as_text(shown)
    is_structured = not isinstance(shown, str)
    if is_structured and not offset and len(text) <= room:
        masked = redact_data(Document(shown), context.redactor)
        if len(to_json(masked)) <= room * _MASKING_ALLOWANCE:
            return Record(content=masked)
    return text_window(text, offset, room, context.redactor)
