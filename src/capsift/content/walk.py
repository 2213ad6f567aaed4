"""The one walk that turns a message into fields. Display, masking, tracing, diffing and scripts all stand on it.

Fields form a tree: `roots` gives a message's outermost ones and `children` what is inside each. A field keeps its
own text when it has children, so whatever no decoder understands can still be searched.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capsift.codecs.encodings.base64 import from_base64
from capsift.codecs.printable import printable
from capsift.model import Exchange, Headers, Side, Url

from .content_encoding import MAX_NESTING
from .cookies import SetCookie, sent_cookies
from .decoders import decode
from .field import Content, Field, Step, located
from .forms import looks_like_form, pair_fields, unquote
from .json_content import json_fields, parse_json
from .jwt import Jwt
from .text import to_text

_URL = re.compile(r"(?:[a-zA-Z][a-zA-Z0-9+.-]{1,40}:/|/|[\w./-]*+\?[\w.%\[\]-]++=)\S*+")
_BASE64 = re.compile(r"[\w+/-]{12,}+(?:\r?\n[\w+/]++)*+={0,2}\s*", re.ASCII)
_CREDENTIALS = re.compile(r"([A-Za-z][\w-]{0,30}) +(\S.*)")


def roots(exchange: Exchange, side: Side) -> Iterator[Field]:
    """Everything that one side sent, in order: URL, headers, body, trailers, WebSocket messages."""
    message = exchange.side(side)
    if side == "request":
        yield from url_fields(exchange.url)
    yield from header_fields(message.headers)
    if message.body.data:
        yield body_field(Content.of(message))
    yield from header_fields(message.trailers, "trailer")
    for number, frame in enumerate(exchange.messages):
        if frame.side == side:
            yield Field((Step("ws", number),), "", "", content=Content(frame.data))


def body_field(content: Content) -> Field:
    return Field((), "", "", content=content)


def url_fields(text: str) -> Iterator[Field]:
    url = Url.parse(text)
    if url.authority:
        yield located("url", "host", url.host)
    if "@" in url.authority:
        user, _, password = url.authority.rpartition("@")[0].partition(":")
        yield located("url", "user", unquote(user), "url")
        yield located("url", "password", unquote(password), "url")
    for position, segment in enumerate(url.path.split("/")):
        if segment:
            yield located("path", position, unquote(segment), "url")
    for field in pair_fields("query", url.query):
        # In `?abc123` the name is all there is.
        yield field if field.value or f"{field.name}=" in url.query else located("query", "", field.name, "url")
    if "=" in url.fragment:
        yield from pair_fields("fragment", url.fragment.rpartition("?")[2])
    elif url.fragment:
        yield located("url", "fragment", unquote(url.fragment), "url")


def header_fields(headers: Headers, kind: str = "header") -> Iterator[Field]:
    for name, value in headers:
        name = name.lower()
        if name == "cookie":
            yield from (_cookie_field(name, *pair) for pair in sent_cookies(value))
        elif name == "set-cookie":
            yield _cookie_field(name, *SetCookie.parse(value)[:2])
        else:
            yield located(kind, name, value)


def _cookie_field(kind: str, name: str, raw: str) -> Field:
    return located(kind, name, unquote(raw), "url" if "%" in raw else "")


def children(field: Field) -> Iterator[Field]:
    inner = decode(field.content).fields() if field.content else _inside(field)
    for child in inner:
        child.steps = field.steps + child.steps
        yield child


def _inside(field: Field) -> Iterable[Field]:
    value = field.value
    if len(value) < 4:
        return ()
    if field.name.lower().endswith("authorization") or value.startswith(("Bearer ", "bearer ", "Basic ")):
        if field.kind != "scheme" and (credentials := _CREDENTIALS.fullmatch(value)):
            return [Field((Step("scheme", credentials[1]),), "authorization", credentials[2])]
        if field.kind == "scheme" and str(field.steps[-1].key).lower() == "basic":
            return _basic_fields(value)
    if value[-1] == '"' and value.startswith(('"', 'W/"')) and value.count('"') == 2:
        return [Field((Step("quoted"),), field.name, value.split('"')[1])]
    if jwt := Jwt.parse(value):
        return json_fields(jwt.claims, "jwt", "jwt-claim")
    return _structure_in(field)


def _structure_in(field: Field) -> Iterable[Field]:
    value = field.value
    if value.lstrip().startswith(("{", "[")):
        try:
            return json_fields(parse_json(value))
        except ValueError:
            return ()
    if value.startswith("<"):
        return decode(Content(value.encode(), charset="utf-8")).fields()
    if _BASE64.fullmatch(value) and (text := printable(from_base64(value) or b"")):
        return [Field((Step("base64"),), "", text, "base64url" if "-" in value or "_" in value else "base64")]
    if field.kind == "path":
        return pair_fields("matrix", value.partition(";")[2].replace(";", "&"))
    if _URL.fullmatch(value):
        return url_fields(value)
    return pair_fields("form", value) if "=" in value and looks_like_form(value) else ()


def _basic_fields(credentials: str) -> list[Field]:
    user, has_password, password = to_text(from_base64(credentials) or b"").partition(":")
    if not has_password:
        return []
    return [located("basic", "username", user, "basic"), located("basic", "password", password, "basic")]


class Node(NamedTuple):
    """A field with the fields around it, outermost first."""

    field: Field
    around: tuple[Field, ...]
    is_leaf: bool


def descend(fields: Iterable[Field], around: tuple[Field, ...] = ()) -> Iterator[Node]:
    """These fields and all inside them, each before its children."""
    for field in fields:
        inner = children(field) if len(around) < MAX_NESTING else iter(())
        first = next(inner, None)
        yield Node(field, around, first is None)
        if first is not None:
            yield from descend([first], (*around, field))
            yield from descend(inner, (*around, field))


def walk(exchange: Exchange, side: Side) -> Iterator[Node]:
    return descend(roots(exchange, side))
