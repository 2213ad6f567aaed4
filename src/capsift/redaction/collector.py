"""Finds the secrets that are known by their place, while a capture is indexed."""

import re
from collections.abc import Iterable, Iterator

from capsift.codecs.search import unescaped
from capsift.codecs.views import View
from capsift.content.assignments import assignments
from capsift.content.decoders import decode
from capsift.content.field import Content, Field, located
from capsift.content.forms import unquote
from capsift.content.walk import body_field, children, descend, header_fields, url_fields
from capsift.model import Exchange, Side
from capsift.settings import Settings

from .names import MAY_HOLD_SECRET, suspicion_of
from .places import is_secret

_CREDENTIAL_HEADERS = frozenset({"authorization", "proxy-authorization", "cookie", "set-cookie"})
_REMEMBERED_HEADERS = 20_000
_WALKED_WHOLE_BYTES = 1 << 16
_EXCERPT_MARGIN = 200
_WORD_END = re.compile(rb"""[^!#-&(-~]""")  # a quote, a space, or a byte that is not ASCII text
_SIGNED_COOKIE = re.compile(r"s:([\w-]{16,})\.[\w+/]{27,}")
# In a script, what follows `token:` without quotes is code, unless it stands in a URL or a message.
_LITERAL = re.compile(r"(?=\D*\d)[\w.~+/%!@#*-]+=*")
_LOOSE_PAIR = re.compile(
    r"""(?<![\w$-])(?:
        ([A-Za-z_][\w-]{1,60}+) (?: = | :[ ]? ) (?!//|(?i:bearer)[ ]) ([^\s"'`&;,<>()=:?\\][^\s"'`&;,<>()?\\]{3,4096}+)
      | ((?i:bearer)) [ ] ([\w.~+/-]{8,4096}+=*)
      | (?<=\(["']) ([\w.-]{3,60}+) ["'] , [ ]? ["'] ([^\s"']{8,4096}+)
    )""",
    re.VERBOSE,
)


def secret_fields(fields: Iterable[Field], side: Side, settings: Settings) -> Iterator[Field]:
    sensitive = {name.lower() for name in settings.sensitive_headers}
    for outer, _, is_leaf in descend(fields):
        inside = "" if is_leaf or outer.content else next(children(outer)).kind
        # `Bearer abc` and `"abc"` only wrap their secret.
        whole = [] if inside in ("scheme", "quoted") else [outer]
        for field in [*whole, *_within_text(outer, inside in ("", "assigned", "line"))]:
            if is_secret(field, side == "request", sensitive):
                yield field


def _within_text(field: Field, is_plain_text: bool) -> Iterator[Field]:
    """What no decoder parts out: a password in a GraphQL query, a token in a sentence's link."""
    content = field.content
    if content and not field.value:
        text = content.text if content.is_text and decode(content).kind == "text" else ""
    else:
        text = field.value if is_plain_text else ""
    if len(text) > 8 and MAY_HOLD_SECRET.search(data := text.encode()):
        *_, plain = unescaped(View(data))
        is_script = content is not None and "script" in content.mime
        # A password may hold what looks like an escape, and a quote may be one, so both readings count.
        for reading in dict.fromkeys([text, plain.data.decode(errors="replace")]):
            yield from assignments(reading)
            for sign in _LOOSE_PAIR.finditer(reading):
                name, value = filter(None, sign.groups())
                if not is_script or _LITERAL.fullmatch(value):
                    yield located("assigned", name, unquote(value).rstrip("."))
    if signed := _SIGNED_COOKIE.fullmatch(text):
        yield located("assigned", "session id", signed[1])
    if field.name == "sec-websocket-protocol":  # the only header that a browser's WebSocket can set
        yield from (located("assigned", "token", item.strip()) for item in text.split(",") if len(item) > 24)


class SecretCollector:
    """Gives each exchange's secrets. Headers repeat a great deal, so one that was seen before gives nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._sensitive = _CREDENTIAL_HEADERS | {name.lower() for name in settings.sensitive_headers}
        self._seen: set[tuple[str, str]] = set()

    def in_head(self, exchange: Exchange) -> list[str]:
        found = self._in(url_fields(exchange.url), "request") if _may_hold_secret(exchange.url) else []
        if len(self._seen) > _REMEMBERED_HEADERS:
            self._seen.clear()
        for side, message in exchange.sides():
            for header in message.headers + message.trailers:
                if header not in self._seen:
                    self._seen.add(header)
                    if self._worth_walking(*header):
                        found += self._in(header_fields([header]), side)
        return found

    def in_content(self, content: Content, readable: bytes | None, side: Side) -> list[str]:
        """Worth calling only where `MAY_HOLD_SECRET` matches, or where a schema supplies the names."""
        if len(content.data) > _WALKED_WHOLE_BYTES and decode(content).kind in ("text", "binary"):
            content = Content(b"\n".join(_excerpts(readable or content.data)), content.mime, "utf-8")
        return self._in([body_field(content)], side)

    def _worth_walking(self, name: str, value: str) -> bool:
        if name.lower() in self._sensitive:
            return self._settings.redact_sensitive_headers
        return suspicion_of(name) is not None or name.lower() == "sec-websocket-protocol" or _may_hold_secret(value)

    def _in(self, fields: Iterable[Field], side: Side) -> list[str]:
        return [field.value for field in secret_fields(fields, side, self._settings)]


def _excerpts(data: bytes) -> Iterator[bytes]:
    """What stands around each sign of a secret. Bundles and downloads are large, and have few signs."""
    start = end = 0
    for sign in MAY_HOLD_SECRET.finditer(data):
        if sign.start() - _EXCERPT_MARGIN > end:
            yield data[start:end]
            start = sign.start() - _EXCERPT_MARGIN
        if sign.end() + _EXCERPT_MARGIN > end:
            word_end = _WORD_END.search(data, sign.end() + _EXCERPT_MARGIN)
            end = word_end.end() if word_end else len(data)
    yield data[start:end]


def _may_hold_secret(text: str) -> bool:
    has_sign = "=" in text or "@" in text or "{" in text or "%" in text or "eyJ" in text or "earer " in text
    return has_sign and bool(MAY_HOLD_SECRET.search(text.encode()))
