"""Tells whether a body or a WebSocket message has a secret that a search of its bytes on the wire would miss.

Such a secret is compressed, encoded, or *split*: divided among the events or messages of a stream.
"""

from collections import Counter
from typing import NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders.compressed import Compressed, coding_of
from capsift.content.searchable_text import readable_form
from capsift.content.stream_events import event_framing_of
from capsift.framing.bodies import body_of, codings_of
from capsift.framing.half_stream import HalfStream
from capsift.framing.http_transaction import RawMessage
from capsift.model import Side, WebSocketMessage
from capsift.packets.http.websocket_chunks import WebSocketChunk
from capsift.redaction import streamed_secrets
from capsift.redaction.redactor import Redactor
from capsift.settings import MB

_LARGEST_CHECKED = 4 * MB
_LARGEST_STREAMED_ANSWER = 256 * MB
_MAGIC_BYTES = 4
_SNIFFED_BYTES = 1 << 16


def must_hide_websocket_chunk(redactor: Redactor, stream: HalfStream, chunk: WebSocketChunk) -> bool:
    """Return whether the chunk is unreadable, is too large to check, or has a secret that a plain search would miss.

    A secret is missed if its message is compressed, XORed or fragmented on the wire, or if it shows only once the
    message's content is decoded.
    """
    if chunk.messages is None:
        return True
    if sum(len(message.data) for message in chunk.messages) > _LARGEST_CHECKED:
        return True
    start, _ = chunk.ranges[0]
    _, end = chunk.ranges[-1]
    for message in chunk.messages:
        if redactor.spans(message.data):
            is_plain_on_the_wire = stream.data.find(message.data, start, end) >= 0
            if not is_plain_on_the_wire:
                return True
        if _conceals_a_secret(redactor, Content(message.data)):
            return True
    return False


class _ChunkMessage(NamedTuple):
    readable_at: int
    """The frame by which this message and its side's earlier ones had arrived."""
    chunk_number: int
    message: WebSocketMessage


def chunks_with_split_secret(redactor: Redactor, chunks: list[WebSocketChunk]) -> set[int]:
    """Return the indexes of the chunks that have a part of a secret which is divided among messages."""
    in_order = _messages_in_order(chunks)
    socket = streamed_secrets.MaskedSocket([entry.message for entry in in_order], redactor)
    # `changed` is keyed by the positions, in that list, of the messages that had a part of a secret.
    return {in_order[message_number].chunk_number for message_number in socket.changed}


def _messages_in_order(chunks: list[WebSocketChunk]) -> list[_ChunkMessage]:
    """Interleave the two sides' messages by frame. Each side keeps its order, even if its segments were reordered."""
    entries = []
    readable_at: dict[Side, int] = {"request": 0, "response": 0}
    for chunk_number, chunk in enumerate(chunks):
        for message in chunk.messages or []:
            readable_at[message.side] = max(readable_at[message.side], chunk.frame)
            entries.append(_ChunkMessage(readable_at[message.side], chunk_number, message))
    return sorted(entries, key=lambda entry: entry.readable_at)


def must_hide_body(redactor: Redactor, message: RawMessage) -> bool:
    """Return whether the body may hold a secret that a search of its bytes on the wire would miss.

    A body that is too large to check is hidden only if it looks compressed. Any other is hidden if it cannot be
    decompressed in full, or if decompressing or decoding it shows a secret.
    """
    if sum(end - start for start, end in message.content) > _LARGEST_CHECKED:
        return _may_be_compressed(message)

    body = body_of(message, _LARGEST_CHECKED)
    if body.undecodable:
        return True
    was_decompressed = bool(codings_of(message)) and body.data != message.stream.read(message.content)
    if was_decompressed and (not body.complete or redactor.spans(body.data)):
        return True

    content = Content(body.data, message.header("content-type"), grpc_encoding=message.header("grpc-encoding"))
    return _conceals_a_secret(redactor, content)


def _may_be_compressed(message: RawMessage) -> bool:
    """Return whether the headers or the body's first bytes indicate compression."""
    if codings_of(message) or message.header("grpc-encoding") not in ("", "identity"):
        return True
    return bool(coding_of(message.stream.read(message.content, _MAGIC_BYTES)))


def _conceals_a_secret(redactor: Redactor, content: Content) -> bool:
    """Return whether decoding the content shows a secret that its raw bytes do not, or it cannot be unpacked."""
    has_secret_divided_among_events = bool(streamed_secrets.with_secrets_rejoined(content, redactor))
    if has_secret_divided_among_events:
        return True
    compressed = Compressed.read(content)
    if compressed:
        return not compressed.is_whole or bool(redactor.spans(compressed.searchable_text()))
    readable = readable_form(content)
    if not readable:
        return False
    decoded_secrets = _secret_counts(redactor, readable)
    if not decoded_secrets:
        return False
    # Occurrences are counted, since a secret may occur once as plain text and once more in an encoded form.
    concealed_secrets = decoded_secrets - _secret_counts(redactor, content.data)
    return bool(concealed_secrets)


def _secret_counts(redactor: Redactor, data: bytes) -> Counter[str]:
    return Counter(span.value for span in redactor.spans(data, by_entropy=False))


def body_has_split_secret(redactor: Redactor, message: RawMessage) -> bool:
    """Return whether the body is a stream of events that may have a secret in pieces."""
    content_type = message.header("content-type")
    # Reading the whole body is costly, so it must first look like a stream of events, or be compressed.
    opening = message.stream.read(message.content, _SNIFFED_BYTES)
    is_compressed = codings_of(message) or coding_of(opening)
    if not is_compressed and not event_framing_of(Content(opening, content_type)):
        return False
    body = body_of(message, _LARGEST_STREAMED_ANSWER)
    return streamed_secrets.has_split_secret(Content(body.data, content_type), redactor)
