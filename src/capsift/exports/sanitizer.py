"""Makes a capture fit to share: secrets and personal data are replaced by stand-ins that can still be traced."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from http import HTTPMethod
from typing import NamedTuple

from capsift.content.decoders import Decoder, concealed_text, decode, is_media, read_if_not_literal, readable_form
from capsift.content.field import MAX_NESTING, Content
from capsift.content.form_syntax import boundary_of
from capsift.content.text import to_bytes
from capsift.content.websocket_streamed_text import socket_streams
from capsift.model import Body, BodyState, Change, Exchange, Headers, Message, WebSocketMessage
from capsift.redaction.finder import SecretFinder
from capsift.redaction.pseudonyms import CannotClean, Pseudonymizer
from capsift.redaction.rejoined_secrets import rejoined_body, rejoined_messages

from .searchable_content import is_understood
from .websocket_text_sanitizer import cleaned_pieces

_REMOVED = "removed"
"""Takes the place of a text that could not be cleaned."""
_REMEMBERED_TEXTS = 4096
_MAX_REMEMBERED_BYTES = 64 << 20
_STANDARD_METHODS = frozenset(HTTPMethod)
_TRANSFER_ENCODING = re.compile(rb"content-transfer-encoding", re.IGNORECASE)
_TEXT_FIELDS = ("reason", "http_version", "error", "parse_error", "comment", "client_address", "server_address")
# With the rest of a body in view, its digest would confirm a guess of the password that was in it.
_BODY_DIGEST_HEADERS = frozenset(
    "content-md5 digest content-digest repr-digest x-amz-content-sha256 x-content-sha256 x-goog-hash".split()
)


@dataclass(frozen=True)
class DroppedPart:
    """A part of the request with this index that was left out, since it could not be cleaned."""

    index: int
    part: str
    """Such as `response body`, `URL` or `WebSocket message 3`."""


class _Rewriter(NamedTuple):
    """What a decoder needs to write its format anew. Both functions raise CannotClean."""

    clean_value: Callable[[str, str], str]
    clean_part: Callable[[Content, str, int], bytes]
    depth: int

    def text(self, value: str, name: str) -> str:
        return self.clean_value(value, name)

    def content(self, content: Content, name: str) -> bytes:
        if self.depth >= MAX_NESTING:
            raise CannotClean
        return self.clean_part(content, name, self.depth + 1)


class Sanitizer:
    """Cleans exchanges, with the same stand-in for a value throughout. What cannot be cleaned is dropped."""

    def __init__(self, finder: SecretFinder, *, keep_personal: bool = False) -> None:
        self._finder = finder
        self._pseudonymizer = Pseudonymizer(finder, keep_personal=keep_personal)
        # Headers and bodies repeat a great deal. Bodies are remembered by their fingerprints.
        self._clean_text = lru_cache(_REMEMBERED_TEXTS)(self._clean_text_uncached)
        self._clean_value = lru_cache(_REMEMBERED_TEXTS)(self._clean_value_uncached)
        self.secrets_in_text = lru_cache(_REMEMBERED_TEXTS)(self._secrets_in_text_uncached)
        self._unchanged_bodies: set[bytes] = set()
        self._cleaned_bodies: dict[bytes, bytes] = {}
        self._remembered_bytes = 0
        self._free_of_secrets: set[bytes] = set()
        self._dropped: dict[DroppedPart, None] = {}  # a set that keeps its order

    @property
    def dropped(self) -> list[DroppedPart]:
        """The parts that were left out."""
        return sorted(self._dropped, key=lambda dropped: dropped.index)

    def drop(self, index: int, part: str) -> None:
        """List this part as dropped. A body or a message is left out whenever its exchange is cleaned again."""
        self._dropped[DroppedPart(index, part)] = None

    def replaced(self) -> dict[str, int]:
        """Return how many distinct values of each kind got a stand-in."""
        return {kind.value: len(values) for kind, values in self._pseudonymizer.replaced.items() if values}

    def finds_secret(self, exchange: Exchange) -> bool:
        """Return whether this exchange, or one that was cleaned before it, has anything to replace.

        If it holds no known secret, it is cleaned in place, which also finds those that only their format reveals.
        """
        if any(self.parts_with_secrets(exchange)):
            return True
        self.clean(exchange)
        return bool(self.replaced())

    def clean(self, exchange: Exchange) -> Exchange:
        """Replace the exchange's secrets and personal data in place, and return it."""
        exchange.url = self._clean_url(exchange)
        if exchange.method not in _STANDARD_METHODS:
            exchange.method = self._clean_text(exchange.method)
        for name in _TEXT_FIELDS:
            setattr(exchange, name, self._clean_text(getattr(exchange, name)))
        exchange.changed_by = tuple(map(self._clean_change, exchange.changed_by))
        for side, message in exchange.sides():
            self._clean_http_message(message, exchange.index, side)
        self._clean_websocket(exchange)
        return exchange

    def _clean_websocket(self, exchange: Exchange) -> None:
        self._rejoin_divided_secrets(exchange)
        already_cleaned = self._clean_streamed_texts(exchange.messages)
        for number, websocket_message in enumerate(exchange.messages):
            part = f"WebSocket message {number}"
            if self._is_dropped(exchange.index, part):
                data = None
            elif number in already_cleaned:
                data = already_cleaned[number]
            else:
                data = self._clean_message_data_or_none(websocket_message.data)
            if data is None:
                self.drop(exchange.index, part)
            websocket_message.data = data or b""

    def _rejoin_divided_secrets(self, exchange: Exchange) -> None:
        """Put each secret that is divided among WebSocket messages into one of them, where a search can find it."""
        for number, rejoined in rejoined_messages(exchange.messages, self._finder).items():
            exchange.messages[number].data = rejoined or b""
            if rejoined is None:
                self.drop(exchange.index, f"WebSocket message {number}")

    def _clean_streamed_texts(self, messages: list[WebSocketMessage]) -> dict[int, bytes | None]:
        """Clean each text that is streamed in pieces as a whole.

        Returns the new data of each message that changes, by its number, or None for one that must be dropped.
        """
        new_data: dict[int, bytes | None] = {}
        for stream in socket_streams(messages):
            new_data |= cleaned_pieces(stream, self._finder, self._clean_value, self._clean_message_data)
        return new_data

    def _clean_message_data_or_none(self, data: bytes) -> bytes | None:
        try:
            return self._clean_message_data(data)
        except CannotClean:
            return None

    def _clean_message_data(self, data: bytes) -> bytes:
        return self._clean_content(Content(data))

    def parts_with_secrets(self, exchange: Exchange) -> Iterator[str]:
        """Yield the name of each part that holds a known secret."""
        if self.secrets_in_text(exchange.url):
            yield "URL"
        details = [getattr(exchange, name) for name in _TEXT_FIELDS]
        details += map(str, exchange.changed_by)
        if exchange.method not in _STANDARD_METHODS:
            details.append(exchange.method)
        if any(map(self.secrets_in_text, details)):
            yield "method, status or comment"
        for side, message in exchange.sides():
            headers = message.headers + message.trailers
            if any(self.secrets_in_text(name) or self.secrets_in_text(value, name) for name, value in headers):
                yield f"{side} headers"
            if self._holds_secret(_searchable(message)):
                yield f"{side} body"
        for number in self._messages_with_secrets(exchange.messages):
            yield f"WebSocket message {number}"

    def _messages_with_secrets(self, messages: list[WebSocketMessage]) -> Iterator[int]:
        """Yield the number of each message that holds a known secret, or a piece of one."""
        for number, message in enumerate(messages):
            if self._holds_secret(Content(message.data)):
                yield number
        yield from rejoined_messages(messages, self._finder)
        for stream in socket_streams(messages):
            for _, run in stream.runs:
                if self._pseudonymizer.known_secrets_in(to_bytes(run.text)):
                    yield from (stream.editor.message_of(piece.event_number) for piece in run.pieces)

    def _is_dropped(self, index: int, part: str) -> bool:
        return DroppedPart(index, part) in self._dropped

    def _secrets_in_text_uncached(self, text: str, name: str = "") -> list[str]:
        if text == _REMOVED:
            return []
        return self._pseudonymizer.known_secrets_in(to_bytes(text), name)

    def _clean_text_uncached(self, text: str, name: str = "") -> str:
        """Return the text with stand-ins, or `_REMOVED` if it cannot be cleaned. `name` is its header's name."""
        try:
            cleaned = self._pseudonymizer.clean(to_bytes(text), name).decode(errors="replace")
        except CannotClean:
            return _REMOVED
        still_holds_secret = cleaned != text and self.secrets_in_text(cleaned, name)
        return _REMOVED if still_holds_secret else cleaned

    def _clean_value_uncached(self, value: str, name: str) -> str:
        """Return a value of a decoded body with stand-ins. Raises CannotClean."""
        data = to_bytes(value)
        cleaned = self._pseudonymizer.clean(data, name)
        return value if cleaned == data else cleaned.decode(errors="replace")

    def _clean_change(self, change: Change) -> Change:
        """Clean the record of the proxy rule that changed an exchange. The rule's name may be a URL with a secret."""
        return Change(self._clean_text(change.tool), self._clean_text(change.name), change.sets_outcome)

    def _clean_url(self, exchange: Exchange) -> str:
        """Return the cleaned URL. If it cannot be cleaned, only its scheme and host are kept."""
        cleaned = self._clean_text(exchange.url)
        if cleaned != _REMOVED:
            return cleaned
        self.drop(exchange.index, "URL")
        url = exchange.target
        return f"{url.scheme}://{self._clean_text(url.address)}/{_REMOVED}"

    def _clean_http_message(self, message: Message, index: int, side: str) -> None:
        searchable = _searchable(message)
        message.body = self._clean_or_drop_body(message.body, searchable, index, f"{side} body")
        message.body.note = self._clean_text(message.body.note)
        message.content_type = self._clean_text(message.content_type)

        headers = self._clean_headers(message.headers, index, f"{side} header")
        if message.body.data != searchable.data:
            headers = headers_for_new_body(headers, message.body, len(searchable.data))
        message.headers = headers
        message.trailers = self._clean_headers(message.trailers, index, f"{side} trailer")

    def _clean_headers(self, headers: Headers, index: int, label: str) -> Headers:
        cleaned = []
        for number, (name, value) in enumerate(headers):
            new_value = self._clean_text(value, name)
            if new_value == _REMOVED and value != _REMOVED:
                self.drop(index, f"{label} {number}")
            cleaned.append((self._clean_text(name), new_value))
        return cleaned

    def _clean_or_drop_body(self, body: Body, searchable: Content, index: int, part: str) -> Body:
        """Return the cleaned body, or an empty one if it was dropped before or cannot be cleaned."""
        if not self._is_dropped(index, part):
            try:
                return self._clean_body(body, searchable)
            except CannotClean:
                self.drop(index, part)
        return Body(state=BodyState.NOT_CAPTURED, note="removed, since it could not be cleaned")

    def _clean_body(self, body: Body, searchable: Content) -> Body:
        """Return the cleaned body. `searchable` is its content with text converted to UTF-8. Raises CannotClean."""
        if body.undecodable:
            raise CannotClean
        if not body.data:
            return body
        # A cut may fall within a secret, or between it and the label that would tell of it.
        if body.state is BodyState.CUT and not is_media(searchable):
            raise CannotClean
        # Converting to UTF-8 can make binary data look like text, so the original bytes are judged too.
        was_converted = searchable.data != body.data
        if was_converted:
            unconverted = Content(body.data, searchable.content_type)
            if not is_understood(decode(unconverted)):
                raise CannotClean
        return Body(self._clean_content(searchable), body.state, searchable.charset, body.note)

    def _clean_content(self, content: Content) -> bytes:
        """Return a body's or a message's cleaned bytes. Raises CannotClean, also if a secret is still found in them."""
        fingerprint = _fingerprint(content)
        if fingerprint in self._unchanged_bodies:
            return content.data
        if fingerprint in self._cleaned_bodies:
            return self._cleaned_bodies[fingerprint]

        cleaned = self._clean_part(content, "", depth=0)
        cleaned_content = replace(content, data=cleaned, content_type=self._clean_text(content.content_type))
        if self._holds_secret(cleaned_content):
            raise CannotClean
        if cleaned == content.data:
            self._unchanged_bodies.add(fingerprint)
        elif self._remembered_bytes + len(cleaned) <= _MAX_REMEMBERED_BYTES:
            self._cleaned_bodies[fingerprint] = cleaned
            self._remembered_bytes += len(cleaned)
        return cleaned

    def _holds_secret(self, content: Content) -> bool:
        if not content.data:
            return False
        fingerprint = _fingerprint(content)
        if fingerprint in self._free_of_secrets:
            return False
        # The bytes are searched before they are decoded, so that a large body's text is not held meanwhile.
        if self._pseudonymizer.known_secrets_in(content.data):
            return True
        if self._pseudonymizer.known_secrets_in(concealed_text(content)):
            return True
        # If a multipart body's framing is damaged, the rewriter may take a part in base64 for plain text and miss its
        # secrets. The walk's parser may still decode that part.
        for name, data in _transfer_decoded_parts(content):
            if self._pseudonymizer.known_secrets_in(data, name):
                return True
        if rejoined_body(content, self._finder):
            return True
        self._free_of_secrets.add(fingerprint)
        return False

    def _clean_part(self, content: Content, name: str, depth: int) -> bytes:
        """Clean a whole body or, if `depth` is above 0, the part of one with this name. Raises CannotClean."""
        if not content.data:
            return b""
        content = rejoined_body(content, self._finder) or content
        decoded = decode(content)
        if decoded.kind == "multipart":
            return self._clean_multipart(content, depth)
        if not is_understood(decoded):
            raise CannotClean
        if not decoded.is_literal:
            return self._clean_binary_format(decoded, depth)
        # A part in UTF-16 cannot be rewritten as UTF-8, since its headers name its character set.
        if depth > 0 and self._is_utf16_that_needs_cleaning(content, name):
            raise CannotClean
        return self._clean_literal(decoded, name)

    def _is_utf16_that_needs_cleaning(self, content: Content, name: str) -> bool:
        if not content.is_text or b"\0" not in content.data:
            return False
        as_utf8 = to_bytes(content.text)
        return as_utf8 != content.data and self._pseudonymizer.clean(as_utf8, name) != as_utf8

    def _clean_binary_format(self, decoded: Decoder, depth: int) -> bytes:
        """Have the decoder write its format anew with stand-ins. If it cannot write, replace its strings in place."""
        rewritten = decoded.rewritten(_Rewriter(self._clean_value, self._clean_part, depth))
        if rewritten is None:
            return self._clean_by_field(decoded)
        return rewritten

    def _clean_multipart(self, content: Content, depth: int) -> bytes:
        from .multipart_rewriter import rewrite_parts

        if depth >= MAX_NESTING:
            raise CannotClean
        new_boundary = boundary_of(self._clean_text(content.content_type)).encode()
        return rewrite_parts(content, new_boundary, lambda part, name: self._clean_part(part, name, depth + 1))

    def _clean_literal(self, decoded: Decoder, name: str) -> bytes:
        """Clean content whose bytes hold its values directly, such as JSON, a form or text."""
        content = decoded.content
        try:
            return self._pseudonymizer.clean(content.data, name, is_media=is_media(content))
        except CannotClean:
            if decoded.kind != "json":
                raise
        # A pseudonym may not fit into JSON's escapes, so the same document is tried without them.
        unescaped = readable_form(content)
        if not unescaped:
            raise CannotClean
        return self._pseudonymizer.clean(unescaped, name)

    def _clean_by_field(self, decoded: Decoder) -> bytes:
        """Clean each string of a binary format by itself, and keep its length.

        In a search of the raw bytes, a random-looking run could include the tags and lengths around a string.
        """
        original = decoded.content.data
        data = original
        for field in decoded.fields():
            value = field.value.encode()
            cleaned = self._pseudonymizer.clean(value, field.name, is_resizable=False)
            if cleaned == value:
                continue
            if value not in original:  # it is compressed, in base64, or a number
                raise CannotClean
            data = data.replace(value, cleaned)
        return data


def _searchable(message: Message) -> Content:
    """Return the message's content, with text converted to UTF-8, in which secrets are searched for."""
    content = Content.of(message)
    if not content.data or not content.is_text or content.mime.startswith(("multipart/", "application/grpc")):
        return content
    converted = to_bytes(content.text)
    if converted == content.data:
        converted = content.data  # so that a large body is not held twice
    elif read_if_not_literal(content):
        return content  # it is a binary format that only looks like text
    return Content(converted, content.content_type, "utf-8")


def _transfer_decoded_parts(content: Content) -> list[tuple[str, bytes]]:
    """Return the name and decoded bytes of each part of a multipart body, or none if it has no transfer encoding."""
    if not content.mime.startswith("multipart/") or not _TRANSFER_ENCODING.search(content.data):
        return []
    from capsift.content.decoders.multipart import Multipart

    decoded = decode(content)
    if not isinstance(decoded, Multipart):
        return []
    return [(part.name, part.content.data) for part in decoded.parts]


def _fingerprint(content: Content) -> bytes:
    description = to_bytes(f"{content.content_type}\n{content.charset}\n{content.grpc_encoding}")
    return hashlib.sha256(content.data).digest() + description


def headers_for_new_body(headers: Headers, body: Body, old_length: int | None) -> Headers:
    """Return the headers without any digest of the old body, and with the new body's length.

    Content-Length stays as it was sent if the body still has `old_length` bytes. With None, it is always set.
    """
    kept = []
    for name, value in headers:
        if name.lower() in _BODY_DIGEST_HEADERS:
            continue
        if name.lower() == "content-length" and len(body.data) != old_length:
            value = str(len(body.data))
        kept.append((name, value))
    return kept
