"""The one walk that turns a message into fields. Display, masking, tracing, diffing and scripts all use it.

Fields form a tree: `roots` gives a message's outermost ones and `children` what is inside each. A field keeps its
own text when it has children, so whatever no decoder understands can still be searched.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec import Struct

from capsift.codecs.encodings.http_basic import BASIC
from capsift.codecs.encodings.percent import PERCENT
from capsift.model import Exchange, Headers, Side, Url

from .cookies import SetCookie, sent_cookies
from .decoder_input import MAX_NESTING, Content
from .decoders import decode
from .encoded_fields import likely_decoding
from .field import Field, Step, located
from .form_syntax import looks_like_form, pair_fields, unquote
from .json_content import json_fields, parse_json
from .jwt import Jwt
from .text import to_text

_SHORTEST_WITH_CHILDREN = 4
# Text without spaces that starts with a scheme, with a slash, or with a relative path and `?name=`.
_URL = re.compile(r"(?:[a-zA-Z][a-zA-Z0-9+.-]{1,40}:/|/|[\w./-]*+\?[\w.%\[\]-]++=)\S*+")
_AUTHORIZATION = re.compile(r"(?P<scheme>[A-Za-z][\w-]{0,30}) +(?P<credentials>\S.*)")
_COMMON_SCHEMES = ("Bearer ", "bearer ", "Basic ")


class MessageSection(Struct):
    """A piece of a message that is parsed by itself: the URL, a header, the body, or a WebSocket message."""

    kind: Literal["url", "header", "trailer", "body", "ws"]
    name: str = ""
    """A header's name."""
    text: str = ""
    """The URL, or a header's value."""
    content: Content | None = None
    """A body or a WebSocket message. None for the URL, a header or a trailer."""
    message_number: int | None = None
    """A WebSocket message's position among the messages of both sides. None for any other section."""

    def whole(self) -> Field:
        """Return the section as one field, without parsing it."""
        if self.message_number is not None:
            return Field((Step("ws", self.message_number),), "", "", content=self.content)
        if self.content:
            return body_field(self.content)
        if self.kind == "url":
            return Field((Step("url", "whole"),), "", self.text)
        return located(self.kind, self.name.lower(), self.text)

    def roots(self) -> Iterable[Field]:
        """Return the section's outermost fields."""
        if self.kind == "url":
            return url_fields(self.text)
        if self.content is None:  # a header or a trailer
            return _fields_of_header(self.kind, self.name, self.text)
        if self.kind == "body" and not self.content.data:
            return ()
        return [self.whole()]


def sections(exchange: Exchange, side: Side) -> Iterator[MessageSection]:
    """Yield all that one side sent, in order. The body is there even if it is empty or has not been loaded."""
    message = exchange.side(side)
    if side == "request":
        yield MessageSection("url", text=exchange.url)
    for name, value in message.headers:
        yield MessageSection("header", name, value)
    yield MessageSection("body", content=Content.of(message))
    for name, value in message.trailers:
        yield MessageSection("trailer", name, value)
    for number, frame in enumerate(exchange.messages):
        if frame.side == side:
            yield MessageSection("ws", content=Content(frame.data), message_number=number)


def roots(exchange: Exchange, side: Side) -> Iterator[Field]:
    """Yield the outermost fields of all that one side sent."""
    for section in sections(exchange, side):
        yield from section.roots()


def body_field(content: Content) -> Field:
    return Field((), "", "", content=content)


def url_fields(text: str) -> Iterator[Field]:
    """Yield the fields of a URL: its host, its login, each segment of its path, its query and its fragment."""
    url = Url.parse(text)
    if url.authority:
        yield located("url", "host", url.host)
    if "@" in url.authority:
        yield from _login_fields(url.authority)
    for position, segment in enumerate(url.path.split("/")):
        if segment:
            yield located("path", position, unquote(segment), PERCENT.name)
    yield from _query_fields(url.query)
    yield from _fragment_fields(url.fragment)


def _login_fields(authority: str) -> Iterator[Field]:
    """Yield the user and the password in `user:password@host`."""
    user_info, _, _ = authority.rpartition("@")
    user, _, password = user_info.partition(":")
    yield located("url", "user", unquote(user), PERCENT.name)
    yield located("url", "password", unquote(password), PERCENT.name)


def _query_fields(query: str) -> Iterator[Field]:
    for parameter in query.split("&"):
        if "=" in parameter:
            yield from pair_fields("query", parameter)
        elif parameter:  # in `?abc123`, what looks like a name is the value
            yield located("query", "", unquote(parameter.replace("+", " ")), PERCENT.name)


def _fragment_fields(fragment: str) -> Iterator[Field]:
    """Yield the fields of a fragment: its route as one field, and then each parameter.

    `#top` is only a route, `#id=7` has only parameters, and `#/cart?id=7` has both.
    """
    if "=" not in fragment:
        route, parameters = fragment, ""
    elif "?" not in fragment:
        route, parameters = "", fragment
    else:
        route, parameters = fragment.rsplit("?", 1)
    if "=" in route:
        # The `?` was inside a value, as in `#next=/cart?id=7`. The route stays percent-encoded, since its own pairs
        # are decoded when the walk goes into it.
        yield located("url", "fragment", route)
    elif route:
        yield located("url", "fragment", unquote(route), PERCENT.name)
    yield from pair_fields("fragment", parameters)


def header_fields(headers: Headers, kind: str = "header") -> Iterator[Field]:
    """Yield a field for each header. A Cookie or Set-Cookie header gives a field for each of its cookies instead."""
    for name, value in headers:
        yield from _fields_of_header(kind, name, value)


def _fields_of_header(kind: str, name: str, value: str) -> list[Field]:
    name = name.lower()
    if name == "cookie":
        return [_cookie_field(name, cookie_name, raw) for cookie_name, raw in sent_cookies(value)]
    if name == "set-cookie":
        cookie = SetCookie.parse(value)
        return [_cookie_field(name, cookie.name, cookie.value)]
    return [located(kind, name, value)]


def _cookie_field(kind: str, name: str, raw: str) -> Field:
    if "%" in raw:
        return located(kind, name, unquote(raw), PERCENT.name)
    return located(kind, name, raw)


def children(field: Field) -> Iterator[Field]:
    """Yield the fields directly inside this one."""
    inner: Iterable[Field]
    if field.content:
        inner = decode(field.content).fields()
    elif len(field.value) >= _SHORTEST_WITH_CHILDREN:
        inner = _fields_in_value(field)
    else:
        return
    for child in inner:
        child.steps = field.steps + child.steps
        yield child


def _fields_in_value(field: Field) -> Iterable[Field]:
    """Return the fields inside a text value: a scheme's credentials, quoted text, a JWT's claims, or a structure."""
    value = field.value
    if field.name.lower().endswith("authorization") or value.startswith(_COMMON_SCHEMES):
        credentials = _credential_fields(field)
        if credentials is not None:
            return credentials
    is_quoted = value.endswith('"') and value.startswith(('"', 'W/"')) and value.count('"') == 2  # as an ETag is
    if is_quoted:
        return [Field((Step("quoted"),), field.name, value.split('"')[1])]
    jwt = Jwt.parse(value)
    if jwt:
        return json_fields(jwt.claims, "jwt", "jwt-claim")
    return _fields_in_structure(field)


def _credential_fields(field: Field) -> list[Field] | None:
    """Return the fields in an Authorization value, or None if it is to be read as any other value is.

    Credentials take two steps of the walk. `Basic abc` holds the field `abc`, of the kind "scheme", and that field
    holds a user and a password. No other scheme has a second step of its own.
    """
    if field.kind == "scheme":
        scheme = str(field.steps[-1].key)
        return _basic_fields(field.value) if scheme.lower() == "basic" else None
    match = _AUTHORIZATION.fullmatch(field.value)
    if not match:
        return None
    return [Field((Step("scheme", match["scheme"]),), "authorization", match["credentials"])]


def _fields_in_structure(field: Field) -> Iterable[Field]:
    """Return the fields of a value that is a document, an encoded text, a URL or a form."""
    value = field.value
    if value.lstrip().startswith(("{", "[")):
        try:
            return json_fields(parse_json(value))
        except ValueError:
            return ()
    if value.startswith("<"):
        return decode(Content(value.encode(), charset="utf-8")).fields()
    decoded = likely_decoding(value)
    if decoded:
        return [decoded]
    if field.kind == "path":  # a segment may have parameters, as in `cart;jsessionid=abc`
        _, _, parameters = value.partition(";")
        return pair_fields("matrix", parameters.replace(";", "&"))
    if _URL.fullmatch(value):
        return url_fields(value)
    if "=" in value and looks_like_form(value):
        return pair_fields("form", value)
    return ()


def _basic_fields(credentials: str) -> list[Field]:
    try:
        login = to_text(BASIC.decode(credentials.encode()))
    except ValueError:
        return []
    user, _, password = login.partition(":")
    return [located("basic", "username", user, BASIC.name), located("basic", "password", password, BASIC.name)]


class Node(NamedTuple):
    """A field with the fields around it, outermost first."""

    field: Field
    around: tuple[Field, ...]
    is_leaf: bool


def descend(fields: Iterable[Field], around: tuple[Field, ...] = ()) -> Iterator[Node]:
    """Yield these fields and all inside them, each before its children."""
    for field in fields:
        if len(around) >= MAX_NESTING:
            yield Node(field, around, is_leaf=True)
            continue
        # Only the first child is made ahead, since a body may have very many.
        inner = children(field)
        first_child = next(inner, None)
        yield Node(field, around, first_child is None)
        if first_child is not None:
            around_children = (*around, field)
            yield from descend([first_child], around_children)
            yield from descend(inner, around_children)


def walk(exchange: Exchange, side: Side) -> Iterator[Node]:
    """Yield every field that one side sent, at any depth."""
    return descend(roots(exchange, side))
