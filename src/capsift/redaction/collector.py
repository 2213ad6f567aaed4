"""Finds the secrets of HTTP exchanges while a capture is indexed: by their place, and by the capture's evidence.

A value is secret *by its place* if its own message shows that, as a field named `password` does. *Evidence* needs other
exchanges, such as the page whose form has a password box. A *sign* is a match of a fast scan, which shows that a text
is worth parsing.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from msgspec import Struct

from capsift.content.decoder_input import Content
from capsift.content.decoders import is_media
from capsift.content.field import Field
from capsift.content.searchable_text import readable_form
from capsift.content.text import to_bytes
from capsift.content.walk import body_field, header_fields, url_fields
from capsift.content.websocket_streamed_text import socket_streams
from capsift.model import Exchange, Message, Side
from capsift.settings import Settings

from .batch_scan import matching_keys
from .evidence.html_forms import FoundForm, forms_in
from .evidence.judge import Findings, History, Judge
from .evidence.user_listed_fields import SensitiveFields
from .lazy_regexes import bytes_pattern
from .non_ascii_name_prefilter import has_foreign_sign
from .prefilter import MAY_HOLD_SECRET, page_has_real_sign
from .secret import Secret
from .secret_fields import SUBPROTOCOL_HEADER, secret_fields, secret_fields_in
from .secret_names import suspicion_of

JOINED_MESSAGES = -2
"""The `message_number` of the texts that one side of a WebSocket streams in pieces, once they are joined."""

_DIGEST_BYTES = 16
_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})
_REMEMBERED_HEADERS = 20_000

MessageTypes = Callable[[str, Side], Any]
"""Gives the protobuf type of one side of the call with this path, if a schema has it."""


class Body(Struct):
    """A body or a WebSocket message of an exchange."""

    side: Side
    message_number: int | None
    """The position among the exchange's WebSocket messages, or None for an HTTP body."""
    content: Content
    digest: bytes
    is_searchable: bool = False
    """False for a picture, a sound or a font, and for a body that the collector has already seen."""
    readable: bytes | None = None
    """Its text, if it is searchable and that differs from its bytes."""

    @property
    def scanned_text(self) -> bytes:
        return self.readable or self.content.data


class Backlog(NamedTuple):
    """What has been added to a collector, and is still to be searched."""

    bodies: list[tuple[Body, str]]
    """Each with the URL of its exchange."""
    requests: list[Exchange]
    urls: list[str]
    headers: list[tuple[tuple[str, str], Side]]
    """The name and value of each header that may hold a secret though it is not named like one, with its side."""
    secrets: list[Secret]
    """Those that `add_head` has found already."""

    @classmethod
    def empty(cls) -> "Backlog":
        return cls(bodies=[], requests=[], urls=[], headers=[], secrets=[])


class Page(Struct):
    """The forms with a secret field in one response's body."""

    key: tuple[bytes, str]
    """The body's digest and type."""
    forms: list[FoundForm]


class Evidence(Struct):
    """What a backlog shows by itself: its secrets by place, and what is yet to be weighed with the whole capture."""

    secrets: list[Secret]
    pages: list[Page]
    requests: list[Exchange]


class SecretCollector:
    """Collects the secrets of a capture, one exchange at a time.

    Call `add_head` and `add` with each exchange, `search` with `take_backlog()` now and then, and `conclude` at the
    end. One other thread may `search` a backlog while the next is filled. Headers and bodies repeat a great deal, so
    one that was seen before is skipped.

    `search` is `examine` and then `weigh`. Several collectors may each examine a part of a capture, if one of them
    weighs all the evidence in the capture's order.
    """

    def __init__(self, settings: Settings, message_type_of: MessageTypes | None = None) -> None:
        self._settings = settings
        self._message_type_of = message_type_of
        self._sensitive_headers = _CREDENTIAL_HEADERS | {name.lower() for name in settings.sensitive_headers}
        self._seen_headers: dict[Side, set[tuple[str, str]]] = {"request": set(), "response": set()}
        self._seen_pages: set[tuple[bytes, str]] = set()
        self._seen_bodies: set[tuple[object, ...]] = set()
        self._backlog = Backlog.empty()
        self._judge = Judge()
        self._known_secrets: set[str] = set()
        self._sensitive_fields = None
        self._scan_pattern = MAY_HOLD_SECRET
        if any(map(str.strip, settings.sensitive_fields)):
            self._sensitive_fields = SensitiveFields(settings.sensitive_fields)
            self._scan_pattern = bytes_pattern(
                f"{MAY_HOLD_SECRET.pattern.decode()}|{self._sensitive_fields.scan_pattern}"
            )

    def resume(self, forms: Iterable[FoundForm], secrets: Iterable[str]) -> None:
        """Continue from what an earlier collector found in the same capture."""
        self._judge = Judge(forms)
        self._known_secrets.update(secrets)

    @property
    def forms(self) -> list[FoundForm]:
        return list(self._judge.forms.found)

    def add(self, exchange: Exchange) -> list[Body]:
        """Put the exchange's request and its new bodies in the backlog. Returns all its bodies."""
        bodies = []
        if exchange.request.body.data:
            bodies.append(self._add_http_body(exchange, "request", exchange.request))
        if exchange.response.body.data:
            bodies.append(self._add_http_body(exchange, "response", exchange.response))
        for number, frame in enumerate(exchange.messages):
            if frame.data:
                bodies.append(self._add_body(exchange, frame.side, number, Content(frame.data)))
        if exchange.messages:
            for stream in socket_streams(exchange.messages):
                joined = Content(to_bytes(stream.text), "text/plain", "utf-8")
                bodies.append(self._add_body(exchange, stream.side, JOINED_MESSAGES, joined))
        if self._judge.may_need(exchange):
            self._backlog.requests.append(exchange)
        return bodies

    def _add_http_body(self, exchange: Exchange, side: Side, message: Message) -> Body:
        message_type = self._message_type_of(exchange.target.path, side) if self._message_type_of else None
        return self._add_body(exchange, side, None, Content.of(message, message_type))

    def _add_body(self, exchange: Exchange, side: Side, number: int | None, content: Content) -> Body:
        digest = hashlib.sha256(content.data).digest()[:_DIGEST_BYTES]
        # The same bytes mean something else on the other side, or under another type.
        key = (digest, side, content.content_type, content.message_type)
        if key in self._seen_bodies or is_media(content):
            return Body(side, number, content, digest)
        self._seen_bodies.add(key)
        body = Body(side, number, content, digest, is_searchable=True, readable=readable_form(content))
        self._backlog.bodies.append((body, exchange.url))
        return body

    def take_backlog(self) -> Backlog:
        """Return what was added since the last call, and start an empty backlog."""
        backlog = self._backlog
        self._backlog = Backlog.empty()
        return backlog

    def search(self, backlog: Backlog) -> list[Secret]:
        """Return the secrets that the backlog holds by their place, and note the evidence for `conclude`."""
        evidence = self.examine(backlog)
        self.weigh(evidence)
        return evidence.secrets

    def examine(self, backlog: Backlog) -> Evidence:
        """Find the backlog's secrets by place, and its forms. Only what passes a fast scan is parsed."""
        secrets = [*backlog.secrets, *self._in_urls(backlog.urls), *self._in_other_headers(backlog.headers)]
        pages = []
        for body, url in self._bodies_worth_parsing(backlog.bodies):
            secrets += self.in_content(body.content, body.readable, body.side)
            if body.side == "response":
                forms = list(forms_in(body.scanned_text, url))
                if forms:
                    pages.append(Page((body.digest, body.content.content_type), forms))
        return Evidence(secrets, pages, backlog.requests)

    def _in_urls(self, urls: list[str]) -> Iterator[Secret]:
        texts = [_scanned_form(url) for url in urls]
        for url in matching_keys(self._scan_pattern, urls, texts):
            yield from self._secrets_among(url_fields(url), "request")

    def _in_other_headers(self, headers: list[tuple[tuple[str, str], Side]]) -> Iterator[Secret]:
        texts = [_scanned_form(value) for (_name, value), _side in headers]
        for header, side in matching_keys(self._scan_pattern, headers, texts):
            yield from self._secrets_among(header_fields([header]), side)

    def weigh(self, evidence: Evidence) -> None:
        """Note the evidence for `conclude`."""
        for page in evidence.pages:
            if page.key not in self._seen_pages:  # another collector may have met the same page at a later URL
                self._seen_pages.add(page.key)
                self._judge.add_forms(page.forms)
        self._known_secrets.update(secret.value for secret in evidence.secrets)
        for exchange in evidence.requests:
            self._judge.add_request(exchange, self._known_secrets)

    def _bodies_worth_parsing(self, bodies: list[tuple[Body, str]]) -> list[tuple[Body, str]]:
        """Return the bodies in which the fast scan finds a sign of a secret, and all protobuf bodies with a schema.

        A protobuf body's field names are in its schema, so no scan of its bytes can find them.
        """
        with_schema = [(body, url) for body, url in bodies if body.content.message_type]
        others = [(body, url) for body, url in bodies if not body.content.message_type]
        return with_schema + list(self._bodies_with_sign(others))

    def _bodies_with_sign(self, bodies: list[tuple[Body, str]]) -> Iterator[tuple[Body, str]]:
        texts = [body.scanned_text for body, _url in bodies]
        matching_positions = set(matching_keys(self._scan_pattern, list(range(len(bodies))), texts))
        for position, (body, url) in enumerate(bodies):
            has_real_sign = position in matching_positions and not self._is_false_alarm(body)
            if has_real_sign or _has_foreign_sign(body):
                yield body, url

    def _is_false_alarm(self, body: Body) -> bool:
        """Return whether the body is an HTML page whose only signs of a secret are there by chance."""
        if body.content.mime != "text/html" or self._sensitive_fields:
            return False
        return not page_has_real_sign(self._scan_pattern, body.scanned_text)

    def conclude(self, history: History) -> Findings:
        """Return what the evidence shows, once every backlog has been searched."""
        return self._judge.conclude(history, self._known_secrets)

    def in_exchanges(self, exchanges: list[Exchange]) -> list[Secret]:
        """Return all secrets of a few exchanges, such as a replay's."""
        for exchange in exchanges:
            self.add_head(exchange)
            self.add(exchange)
        secrets = self.search(self.take_backlog())
        return secrets + self.conclude(lambda: exchanges).secrets

    def add_head(self, exchange: Exchange) -> None:
        """Put into the backlog the secrets of the headers that are named like one, the other headers, and the URL."""
        if _may_name_values(exchange.url):
            self._backlog.urls.append(exchange.url)
        for side, message in exchange.sides():
            self._backlog.secrets.extend(self._in_unseen_headers(message, side))
        if self._sensitive_fields:
            self._backlog.secrets.extend(self._sensitive_fields.secrets_among(url_fields(exchange.url)))

    def _in_unseen_headers(self, message: Message, side: Side) -> list[Secret]:
        seen = self._seen_headers[side]  # by side, since a header is judged more strictly in a response
        if len(seen) > _REMEMBERED_HEADERS:
            seen.clear()
        secrets = []
        for header in message.headers + message.trailers:
            if header not in seen:
                seen.add(header)
                secrets += self._in_header(header, side)
        return secrets

    def _in_header(self, header: tuple[str, str], side: Side) -> list[Secret]:
        """Return the header's secrets: those under a name that the user listed, and those that its own name tells."""
        name, value = header
        secrets: list[Secret] = []
        if self._sensitive_fields and self._sensitive_fields.may_be_in(f"{name}: {value}"):
            secrets += self._sensitive_fields.secrets_among(header_fields([header]))
        return secrets + self._by_header_name(header, side)

    def _by_header_name(self, header: tuple[str, str], side: Side) -> list[Secret]:
        """Return the header's secrets if it is named like one. Otherwise put it in the backlog, if it may hold any."""
        name, value = header
        is_sensitive = name.lower() in self._sensitive_headers
        if is_sensitive and not self._settings.redact_sensitive_headers:
            return []
        if is_sensitive or suspicion_of(name) is not None or name.lower() == SUBPROTOCOL_HEADER:
            return self._secrets_among(header_fields([header]), side)
        if _may_name_values(value):
            self._backlog.headers.append((header, side))
        return []

    def in_content(self, content: Content, readable: bytes | None, side: Side) -> list[Secret]:
        """Return the secrets in a body or a WebSocket message. `readable` is as in `Body`."""
        fields = secret_fields_in(content, readable, side, self._settings)
        secrets = [Secret(field.value, field.name) for field in fields]
        if self._sensitive_fields:
            secrets += self._sensitive_fields.secrets_among([body_field(content)])
        return secrets

    def _secrets_among(self, fields: Iterable[Field], side: Side) -> list[Secret]:
        return [Secret(field.value, field.name) for field in secret_fields(fields, side, self._settings)]


def _has_foreign_sign(body: Body) -> bool:
    """Return whether the body may have a secret's name outside ASCII, such as `密码`, which the main scan can miss.

    The bytes are searched as well as the text, since the character set may have been guessed wrongly.
    """
    if body.readable and has_foreign_sign(body.readable):
        return True
    return has_foreign_sign(body.content.data)


def _may_name_values(text: str) -> bool:
    """Return False for text that cannot hold a named value or a token. This is much cheaper than the scan."""
    # `eyJ` starts JSON in base64, as in a JWT. `earer ` is `Bearer ` or `bearer `.
    return "=" in text or "%" in text or "@" in text or "{" in text or "?" in text or "eyJ" in text or "earer " in text


def _scanned_form(text: str) -> bytes:
    """Return a URL or a header's value, followed by a copy without percent escapes if it has any."""
    if "%" in text:
        text += "\n" + unquote_plus(text)
    return text.encode()
