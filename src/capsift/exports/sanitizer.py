"""Makes a capture fit to share: every secret is replaced by a pseudonym that can still be traced."""

from dataclasses import dataclass, replace
from functools import lru_cache
from http import HTTPMethod

from capsift.content.decoders import Decoder, concealed_text, decode, is_media, readable_form
from capsift.content.decoders.binary import Binary
from capsift.content.decoders.multipart import Multipart
from capsift.content.field import Content
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState, Exchange, Headers, Message
from capsift.redaction.pseudonyms import CannotClean, Pseudonymizer
from capsift.redaction.redactor import Redactor

_REMOVED = "removed"
"""Takes the place of a text that could not be cleaned."""
_REMEMBERED_TEXTS = 4096
_STANDARD_METHODS = frozenset(HTTPMethod)
_TEXT_FIELDS = ("reason", "http_version", "error", "parse_error", "comment", "client_address", "server_address")


@dataclass(frozen=True)
class DroppedPart:
    index: int
    part: str
    """Such as `response body` or `WebSocket message 3`."""


class Sanitizer:
    def __init__(self, redactor: Redactor, secrets: list[str]) -> None:
        self._pseudonymizer = Pseudonymizer(redactor.finder, secrets)
        # Headers repeat a great deal.
        self._clean_text = lru_cache(maxsize=_REMEMBERED_TEXTS)(self._clean_new_text)
        self.dropped: list[DroppedPart] = []
        """The bodies and messages that could not be cleaned."""

    def clean(self, exchange: Exchange) -> Exchange:
        """Change the exchange in place, and return it."""
        exchange.url = self._clean_url(exchange)
        if exchange.method not in _STANDARD_METHODS:
            exchange.method = self._clean_text(exchange.method)
        for name in _TEXT_FIELDS:
            setattr(exchange, name, self._clean_text(getattr(exchange, name)))
        for side, message in exchange.sides():
            try:
                message.body = self._clean_body(message)
            except CannotClean:
                message.body = Body(state=BodyState.NOT_CAPTURED, note="removed, since it could not be cleaned")
                self.dropped.append(DroppedPart(exchange.index, f"{side} body"))
            message.body.note = self._clean_text(message.body.note)
            message.headers = self._clean_headers(message.headers)
            message.trailers = self._clean_headers(message.trailers)
            message.content_type = self._clean_text(message.content_type)
        for number, websocket_message in enumerate(exchange.messages):
            try:
                websocket_message.data = self._clean_content(Content(websocket_message.data))
            except CannotClean:
                websocket_message.data = b""
                self.dropped.append(DroppedPart(exchange.index, f"WebSocket message {number}"))
        return exchange

    def _clean_new_text(self, text: str) -> str:
        try:
            return self._pseudonymizer.clean(text.encode()).decode(errors="replace")
        except CannotClean:
            return _REMOVED

    def _clean_url(self, exchange: Exchange) -> str:
        cleaned = self._clean_text(exchange.url)
        if cleaned != _REMOVED:
            return cleaned
        url = exchange.target
        return f"{url.scheme}://{self._clean_text(url.address)}/{_REMOVED}"

    def _clean_headers(self, headers: Headers) -> Headers:
        return [(self._clean_text(name), self._clean_text(value)) for name, value in headers]

    def _clean_body(self, message: Message) -> Body:
        body = message.body
        if body.undecodable:
            raise CannotClean
        if not body.data:
            return body
        content = Content.of(message)
        # Secrets are searched for in UTF-8, so text in another character set is converted first.
        if content.is_text and not content.mime.startswith(("multipart/", "application/grpc")):
            content = Content(to_bytes(content.text), content.content_type, "utf-8")
        return Body(self._clean_content(content), body.state, content.charset, body.note)

    def _clean_content(self, content: Content) -> bytes:
        decoded = decode(content)
        if _has_unreadable_part(decoded):
            raise CannotClean
        cleaned = self._clean_literal(decoded) if decoded.is_literal else self._clean_by_field(decoded)
        may_conceal_secrets = not decoded.is_literal or isinstance(decoded, Multipart)
        if may_conceal_secrets and self._pseudonymizer.holds_secret(concealed_text(replace(content, data=cleaned))):
            raise CannotClean
        return cleaned

    def _clean_literal(self, decoded: Decoder) -> bytes:
        content = decoded.content
        try:
            return self._pseudonymizer.clean(content.data, by_entropy=not is_media(content))
        except CannotClean:
            if decoded.kind != "json":
                raise
        # A pseudonym may not fit into JSON's escapes, so the same document is tried without them.
        unescaped = readable_form(content)
        if not unescaped:
            raise CannotClean
        return self._pseudonymizer.clean(unescaped)

    def _clean_by_field(self, decoded: Decoder) -> bytes:
        """A random-looking run could take in the tag and length beside it, so each string is cleaned by itself."""
        original = decoded.content.data
        data = original
        for field in decoded.fields():
            value = field.value.encode()
            cleaned = self._pseudonymizer.clean(value)
            if cleaned == value:
                continue
            if value not in original:  # it is compressed, in base64, or a number
                raise CannotClean
            data = data.replace(value, cleaned)
        if self._pseudonymizer.holds_secret(data):
            raise CannotClean
        return data


def _has_unreadable_part(decoded: Decoder) -> bool:
    """An archive or an unknown format may hold secrets that no search can find. Pictures and sound are let through."""
    parts = [decoded]
    if isinstance(decoded, Multipart):
        parts = [decode(part.content) for part in decoded.parts]
    return any(isinstance(part, Binary) and not is_media(part.content) for part in parts)
