"""What a client sent in one go: a request's query and body, or one WebSocket message."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode, is_media
from capsift.content.decoders.compressed import without_compression
from capsift.content.field import DOCUMENT_KINDS, Field
from capsift.content.form_syntax import pair_fields
from capsift.content.json_content import json_fields
from capsift.content.walk import children
from capsift.model import Exchange
from capsift.redaction.lazy_regexes import regex

_READ_METHODS = frozenset({"GET", "HEAD", "OPTIONS", "CONNECT", "TRACE"})
_MAX_DOCUMENT_BYTES = 1 << 18
_MAX_NESTED_DOCUMENT_BYTES = 1 << 12
_MAX_DEPTH = 8
_MAX_LIST_ITEMS = 24
# Formats in which one body may hold several calls.
_BATCH_KINDS = ("socket.io", "socket.io-v2", "signalr", "signalr-msgpack", "sockjs")
_SIGNALR_TERMINATOR = b"\x1e"
# An argument in a GraphQL document whose value is a string.
_GRAPHQL_ARGUMENT = regex(r'\b(\w{1,60}+)\s{0,8}:\s{0,8}"([^"\\]{1,500}+)"')


@dataclass
class Submission:
    """The fields of one request, or of one WebSocket message from the client."""

    exchange: Exchange
    content: Content | None
    """None if only the query counts: the body is missing, is media, is too large for a form, or is split into calls."""
    is_message: bool = False
    """Whether it is a WebSocket message."""
    call: Any = None
    """If the content is a batch of calls, as in Socket.IO and SignalR, the one that this submission is."""

    @property
    def is_write(self) -> bool:
        return self.is_message or self.exchange.method not in _READ_METHODS

    @cached_property
    def query_fields(self) -> list[Field]:
        if self.is_message or self.call is not None:
            return []
        return list(pair_fields("query", self.exchange.target.query))

    @cached_property
    def body_fields(self) -> list[Field]:
        if self.content is None:
            return []
        outer_fields = _outer_fields(self.content) if self.call is None else _fields_of(self.call)
        fields = []
        for field in outer_fields:
            fields += _unpacked(field)
        return fields

    @property
    def fields(self) -> list[Field]:
        return self.query_fields + self.body_fields


def submissions_of(exchange: Exchange) -> Iterator[Submission]:
    """Yield the request, unless it is a read without a query or a body, and then the client's WebSocket messages."""
    yield from _in_request(exchange)
    for message in exchange.messages:
        if message.side == "request":
            yield from _in_message(exchange, message.data)


def _in_request(exchange: Exchange) -> list[Submission]:
    content = _as_user_input(Content.of(exchange.request)) if exchange.request.body.data else None
    if content or "?" in exchange.url or exchange.method not in _READ_METHODS:
        return _each_call(Submission(exchange, content))
    return []


def _in_message(exchange: Exchange, data: bytes) -> list[Submission]:
    content = _as_user_input(Content(data))
    return _each_call(Submission(exchange, content, is_message=True)) if content else []


def _each_call(submission: Submission) -> list[Submission]:
    """Return a submission for each call of a batch, or else the submission itself."""
    content = submission.content
    if content is None or _is_single_document(content.data):
        return [submission]
    decoded = decode(content)
    calls = decoded.documents() if decoded.kind in _BATCH_KINDS else []
    if not calls:
        return [submission]
    submissions = [replace(submission, call=call) for call in calls]
    if submission.is_message:
        return submissions
    # A request's query belongs to none of its calls, so it is a submission of its own.
    return [replace(submission, content=None), *submissions]


def _is_single_document(data: bytes) -> bool:
    """True for a JSON object, XML or a multipart form, which is then known not to be a batch without being decoded."""
    return data.startswith((b"{", b"<", b"--")) and not data.endswith(_SIGNALR_TERMINATOR)


def is_plain_read(exchange: Exchange) -> bool:
    """True for a request such as a GET that has no WebSocket messages."""
    return exchange.method in _READ_METHODS and not exchange.messages


def _as_user_input(content: Content) -> Content | None:
    """Return the content, or None if it cannot be a filled-in form."""
    if not content.data or is_media(content):
        return None
    if len(content.data) > _MAX_DOCUMENT_BYTES and not content.mime.startswith("multipart/"):
        return None
    return content


def _outer_fields(content: Content) -> Iterator[Field]:
    decoded = without_compression(decode(content))
    if decoded.kind in DOCUMENT_KINDS:
        yield from _fields_of(decoded.shown())
        return
    for field in decoded.fields():
        if field.content and field.kind == "record":  # such as the body of a STOMP frame
            yield from _outer_fields(field.content)
        else:
            yield field


def _fields_of(document: Any) -> Iterator[Field]:
    return json_fields(_without_bulk(document, depth=0))


def _without_bulk(value: Any, depth: int) -> Any:
    """Return the JSON value without long lists and deep parts. They are slow to walk, and nobody typed them."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, dict):
        return {key: _without_bulk(item, depth + 1) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    if len(value) > _MAX_LIST_ITEMS:
        return None
    return [_without_bulk(item, depth + 1) for item in value]


def _unpacked(field: Field) -> list[Field]:
    """Return the field, unpacked if its value is small and holds other fields.

    A JSON or XML document is replaced by its fields. A GraphQL query is kept, and followed by its string arguments.
    """
    value = field.value
    if len(value) > _MAX_NESTED_DOCUMENT_BYTES:
        return [field]
    if field.name == "query" and "{" in value:
        arguments = _GRAPHQL_ARGUMENT.findall(value)
        return [field] + [Field(field.steps, name, argument) for name, argument in arguments]
    if value.startswith(("{", "[", "<")):
        return list(children(field)) or [field]
    return [field]
