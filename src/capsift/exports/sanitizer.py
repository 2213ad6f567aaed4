"""A capture that can be shared: every secret replaced by a stand-in that still traces."""

from functools import lru_cache

from capsift.content.decoders import decode, is_media, readable_form
from capsift.content.decoders.binary import Binary
from capsift.content.decoders.multipart import Multipart
from capsift.content.field import Content
from capsift.content.text import to_bytes
from capsift.model import Body, BodyState, Exchange, Headers, Message
from capsift.redaction.pseudonyms import CannotClean, Pseudonymizer
from capsift.redaction.redactor import Redactor

_REMOVED = "removed"


class Sanitizer:
    def __init__(self, redactor: Redactor, secrets: list[str]) -> None:
        self._stand_ins = Pseudonymizer(redactor.finder, secrets)
        self._text = lru_cache(maxsize=4096)(self._clean_text)
        self.dropped: list[tuple[int, str]] = []
        """Index and part of each body that could not be cleaned."""

    def clean(self, exchange: Exchange) -> Exchange:
        """Changes the exchange in place."""
        url = exchange.target
        exchange.url = self._text(exchange.url)
        if exchange.url == _REMOVED:
            exchange.url = f"{url.scheme}://{self._text(url.address)}/{_REMOVED}"
        exchange.error, exchange.comment, exchange.reason = map(
            self._text, (exchange.error, exchange.comment, exchange.reason)
        )
        for side, message in exchange.sides():
            try:
                message.body = self._body(message)
            except CannotClean:
                message.body = Body(state=BodyState.NOT_CAPTURED, note="removed, since it could not be cleaned")
                self.dropped.append((exchange.index, f"{side} body"))
            message.headers, message.trailers = self._headers(message.headers), self._headers(message.trailers)
            message.content_type = self._text(message.content_type)
        for number, frame in enumerate(exchange.messages):
            try:
                frame.data = self._content(Content(frame.data))
            except CannotClean:
                frame.data = b""
                self.dropped.append((exchange.index, f"WebSocket message {number}"))
        return exchange

    def _clean_text(self, text: str) -> str:
        try:
            return self._stand_ins.clean(text.encode()).decode(errors="replace")
        except CannotClean:
            return _REMOVED

    def _headers(self, headers: Headers) -> Headers:
        return [(self._text(name), self._text(value)) for name, value in headers]

    def _body(self, message: Message) -> Body:
        body, content = message.body, Content.of(message)
        if body.undecodable:
            raise CannotClean
        if not body.data:
            return body
        if content.is_text and not content.mime.startswith(("multipart/", "application/grpc")):
            content = Content(to_bytes(content.text), content.content_type, "utf-8")
        return Body(self._content(content), body.state, content.charset, body.note)

    def _content(self, content: Content) -> bytes:
        decoded = decode(content)
        parts = [part.content for part in decoded.parts] if isinstance(decoded, Multipart) else [content]
        # Nobody can say what an archive or an unknown format holds.
        if any(isinstance(decode(part), Binary) and not is_media(part) for part in parts):
            raise CannotClean
        if decoded.kind in ("protobuf", "grpc"):
            return self._by_field(content)
        try:
            return self._stand_ins.clean(content.data, by_entropy=not is_media(content))
        except CannotClean:
            if decoded.kind != "json" or not (unescaped := readable_form(content)):
                raise
            return self._stand_ins.clean(unescaped)

    def _by_field(self, content: Content) -> bytes:
        """A random-looking run could take in the tag and length beside it, so each string is cleaned by itself."""
        data = content.data
        for field in decode(content).fields():
            old = field.value.encode()
            if (new := self._stand_ins.clean(old)) != old:
                if old not in content.data:  # compressed, in base64, or a number
                    raise CannotClean
                data = data.replace(old, new)
        if self._stand_ins.holds_secret(data):
            raise CannotClean
        return data
