"""Finds the secrets that are known by their place, while a capture is indexed."""

from collections.abc import Iterable

from capsift.content.field import Content, Field
from capsift.content.walk import header_fields, url_fields
from capsift.model import Exchange, Side
from capsift.settings import Settings

from .names import suspicion_of
from .secret import Secret
from .secret_fields import SUBPROTOCOL_HEADER, secret_fields, secret_fields_in
from .signs import MAY_HOLD_SECRET

_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})
_REMEMBERED_HEADERS = 20_000


class SecretCollector:
    """Gives each exchange's secrets. Headers repeat a great deal, so one that was seen before gives nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sensitive_headers = _CREDENTIAL_HEADERS | {name.lower() for name in settings.sensitive_headers}
        self._seen_headers: set[tuple[str, str]] = set()

    def in_head(self, exchange: Exchange) -> list[Secret]:
        """Return the secrets in the URL, the headers and the trailers."""
        secrets = []
        if _may_hold_secret(exchange.url):
            secrets += self._secrets_among(url_fields(exchange.url), "request")
        if len(self._seen_headers) > _REMEMBERED_HEADERS:
            self._seen_headers.clear()
        for side, message in exchange.sides():
            for header in message.headers + message.trailers:
                if header in self._seen_headers:
                    continue
                self._seen_headers.add(header)
                name, value = header
                if self._is_worth_parsing(name, value):
                    secrets += self._secrets_among(header_fields([header]), side)
        return secrets

    def in_content(self, content: Content, readable: bytes | None, side: Side) -> list[Secret]:
        """Return the secrets in a body or a WebSocket message. `readable` is its text, if that differs from its bytes.

        There can be some only where `MAY_HOLD_SECRET` matches, or where a schema supplies the names.
        """
        fields = secret_fields_in(content, readable, side, self._settings)
        return [Secret(field.value, field.name) for field in fields]

    def _is_worth_parsing(self, name: str, value: str) -> bool:
        if name.lower() in self._sensitive_headers:
            return self._settings.redact_sensitive_headers
        return suspicion_of(name) is not None or name.lower() == SUBPROTOCOL_HEADER or _may_hold_secret(value)

    def _secrets_among(self, fields: Iterable[Field], side: Side) -> list[Secret]:
        return [Secret(field.value, field.name) for field in secret_fields(fields, side, self._settings)]


def _may_hold_secret(text: str) -> bool:
    """The substring tests are much cheaper than the pattern, and rule out most URLs and header values."""
    has_sign = "=" in text or "@" in text or "{" in text or "%" in text or "eyJ" in text or "earer " in text
    return has_sign and bool(MAY_HOLD_SECRET.search(text.encode()))
