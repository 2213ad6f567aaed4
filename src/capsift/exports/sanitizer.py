"""Makes a capture fit to share: secrets and personal data are replaced by stand-ins that can still be traced."""

from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPMethod

from capsift.content.decoder_input import Content
from capsift.content.text import to_bytes
from capsift.content.websocket_streamed_text import socket_streams
from capsift.model import Body, BodyState, Change, Exchange, Headers, Message, WebSocketMessage
from capsift.redaction.finder import SecretFinder
from capsift.redaction.pseudonyms import CannotClean, Pseudonymizer
from capsift.redaction.rejoined_secrets import rejoined_messages

from .content_cleaner import REMOVED, ContentCleaner
from .searchable_content import searchable_content
from .websocket_streamed_text_sanitizer import cleaned_pieces

_STANDARD_METHODS = frozenset(HTTPMethod)
_TEXT_FIELDS = ("reason", "http_version", "error", "parse_error", "comment", "client_address", "server_address")
# With the rest of a body in view, its digest would confirm a guess of the password that was in it.
_BODY_DIGEST_HEADERS = frozenset(
    "content-md5 digest content-digest repr-digest x-amz-content-sha256 x-content-sha256 x-goog-hash "
    "x-amz-checksum-crc32 x-amz-checksum-crc32c x-amz-checksum-crc64nvme x-amz-checksum-sha1 x-amz-checksum-sha256 "
    "x-ms-content-sha256".split()
)


@dataclass(frozen=True)
class DroppedPart:
    """A part of the request with this index that was left out, since it could not be cleaned."""

    index: int
    part: str
    """Such as `response body`, `URL` or `WebSocket message 3`."""


class Sanitizer:
    """Cleans exchanges, with the same stand-in for a value throughout. What cannot be cleaned is dropped."""

    def __init__(self, finder: SecretFinder, *, keep_personal: bool = False) -> None:
        self._finder = finder
        self._pseudonymizer = Pseudonymizer(finder, keep_personal=keep_personal)
        self._cleaner = ContentCleaner(finder, self._pseudonymizer)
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

        An exchange without a known secret is changed: it is cleaned in place, since cleaning also finds the secrets
        that only their format reveals.
        """
        if any(self.parts_with_secrets(exchange)):
            return True
        self.clean(exchange)
        return bool(self.replaced())

    def clean(self, exchange: Exchange) -> Exchange:
        """Replace the exchange's secrets and personal data in place, and return it."""
        exchange.url = self._clean_url(exchange)
        if exchange.method not in _STANDARD_METHODS:
            exchange.method = self._cleaner.clean_text(exchange.method)
        for name in _TEXT_FIELDS:
            setattr(exchange, name, self._cleaner.clean_text(getattr(exchange, name)))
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
                websocket_message.data = b""
                continue
            if number in already_cleaned:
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
        """Join each text that is streamed in pieces over several messages, and clean it as a whole.

        Returns the new data of each message that changes, by its number, or None for one that must be dropped.
        """
        new_data: dict[int, bytes | None] = {}
        for stream in socket_streams(messages):
            new_data |= cleaned_pieces(stream, self._finder, self._cleaner.clean_value, self._clean_message_data)
        return new_data

    def _clean_message_data_or_none(self, data: bytes) -> bytes | None:
        try:
            return self._clean_message_data(data)
        except CannotClean:
            return None

    def _clean_message_data(self, data: bytes) -> bytes:
        return self._cleaner.clean_content(Content(data))

    def secrets_in_text(self, text: str) -> list[str]:
        """Return the known secrets that the text holds."""
        return self._cleaner.secrets_in_text(text)

    def parts_with_secrets(self, exchange: Exchange) -> Iterator[str]:
        """Yield the name of each part that holds a known secret."""
        if self.secrets_in_text(exchange.url):
            yield "URL"
        if any(map(self.secrets_in_text, _other_texts(exchange))):
            yield "method, status or comment"
        for side, message in exchange.sides():
            if self._headers_hold_secret(message.headers + message.trailers):
                yield f"{side} headers"
            if self._cleaner.holds_secret(searchable_content(message)):
                yield f"{side} body"
        for number in self._messages_with_secrets(exchange.messages):
            yield f"WebSocket message {number}"

    def _headers_hold_secret(self, headers: Headers) -> bool:
        secrets_in = self._cleaner.secrets_in_text
        return any(secrets_in(name) or secrets_in(value, name) for name, value in headers)

    def _messages_with_secrets(self, messages: list[WebSocketMessage]) -> Iterator[int]:
        """Yield the number of each message that holds a known secret, or a piece of one."""
        for number, message in enumerate(messages):
            if self._cleaner.holds_secret(Content(message.data)):
                yield number
        yield from rejoined_messages(messages, self._finder)
        yield from self._messages_of_texts_with_secrets(messages)

    def _messages_of_texts_with_secrets(self, messages: list[WebSocketMessage]) -> Iterator[int]:
        """Yield the number of each message with a piece of a streamed text that holds a known secret."""
        for stream in socket_streams(messages):
            for _, run in stream.runs:
                if self._pseudonymizer.known_secrets_in(to_bytes(run.text)):
                    yield from (stream.editor.message_of(piece.event_number) for piece in run.pieces)

    def _is_dropped(self, index: int, part: str) -> bool:
        return DroppedPart(index, part) in self._dropped

    def _clean_change(self, change: Change) -> Change:
        """Clean the record of the proxy rule that changed an exchange. The rule's name may be a URL with a secret."""
        return Change(self._cleaner.clean_text(change.tool), self._cleaner.clean_text(change.name), change.sets_outcome)

    def _clean_url(self, exchange: Exchange) -> str:
        """Return the cleaned URL. If it cannot be cleaned, only its scheme and host are kept."""
        cleaned = self._cleaner.clean_text(exchange.url)
        if cleaned != REMOVED:
            return cleaned
        self.drop(exchange.index, "URL")
        url = exchange.target
        return f"{url.scheme}://{self._cleaner.clean_text(url.address)}/{REMOVED}"

    def _clean_http_message(self, message: Message, index: int, side: str) -> None:
        searchable = searchable_content(message)
        message.body = self._clean_or_drop_body(message.body, searchable, index, f"{side} body")
        message.body.note = self._cleaner.clean_text(message.body.note)
        message.content_type = self._cleaner.clean_text(message.content_type)

        headers = self._clean_headers(message.headers, index, f"{side} header")
        if message.body.data != searchable.data:
            headers = headers_for_new_body(headers, message.body, len(searchable.data))
        message.headers = headers
        message.trailers = self._clean_headers(message.trailers, index, f"{side} trailer")

    def _clean_headers(self, headers: Headers, index: int, label: str) -> Headers:
        cleaned = []
        for number, (name, value) in enumerate(headers):
            new_value = self._cleaner.clean_text(value, name)
            if new_value == REMOVED and value != REMOVED:
                self.drop(index, f"{label} {number}")
            cleaned.append((self._cleaner.clean_text(name), new_value))
        return cleaned

    def _clean_or_drop_body(self, body: Body, searchable: Content, index: int, part: str) -> Body:
        """Return the cleaned body, or an empty one if it was dropped before or cannot be cleaned."""
        if not self._is_dropped(index, part):
            try:
                return self._cleaner.clean_body(body, searchable)
            except CannotClean:
                self.drop(index, part)
        return Body(state=BodyState.NOT_CAPTURED, note="removed, since it could not be cleaned")


def _other_texts(exchange: Exchange) -> list[str]:
    """Return the exchange's texts apart from its URL, headers and content."""
    texts = [getattr(exchange, name) for name in _TEXT_FIELDS]
    texts += map(str, exchange.changed_by)
    if exchange.method not in _STANDARD_METHODS:
        texts.append(exchange.method)
    return texts


def headers_for_new_body(headers: Headers, body: Body, old_length: int | None) -> Headers:
    """Return the headers without any digest of the old body, and with the new body's length.

    Content-Length stays as it was sent if the body still has `old_length` bytes. If `old_length` is None, an existing
    Content-Length is always rewritten.
    """
    kept = []
    for name, value in headers:
        if name.lower() in _BODY_DIGEST_HEADERS:
            continue
        if name.lower() == "content-length" and len(body.data) != old_length:
            value = str(len(body.data))
        kept.append((name, value))
    return kept
