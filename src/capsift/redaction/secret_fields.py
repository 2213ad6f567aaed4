"""Finds the fields that are secret by their own name or label, in a message or in any text."""

import re
from collections.abc import Iterable, Iterator

from capsift.codecs.search import unescaped
from capsift.codecs.views import View
from capsift.content.assignments import assignments
from capsift.content.decoders import decode
from capsift.content.field import Content, Field, located
from capsift.content.forms import unquote
from capsift.content.walk import Node, body_field, children, descend
from capsift.model import Side
from capsift.settings import Settings

from .places import is_secret
from .signs import MAY_HOLD_SECRET

# The only header that a browser's WebSocket can set, so tokens travel in it.
SUBPROTOCOL_HEADER = "sec-websocket-protocol"
_LONGEST_SUBPROTOCOL_NAME = 24
_SHORTEST_ASSIGNMENT = 9
# Of a larger text, only the surroundings of each sign of a secret are parsed.
_LARGEST_PARSED_WHOLE = 1 << 16
_EXCERPT_MARGIN = 200
_WORD_END = re.compile(rb"""[^!#-&(-~]""")  # a quote, a space, or a byte that is not ASCII text
# Express writes a session cookie as s:ID.SIGNATURE, and the id alone occurs elsewhere.
_SIGNED_COOKIE = re.compile(r"s:(?P<session_id>[\w-]{16,})\.[\w+/]{27,}")
# In a script, what follows `token:` without quotes is code, unless it stands in a URL or a message.
_LITERAL = re.compile(r"(?=\D*\d)[\w.~+/%!@#*-]+=*")
# Each alternative has two groups: a name and a value.
_LOOSE_PAIR = re.compile(
    r"""(?<![\w$-])(?:
        # name=value or name: value, where the value is no URL and no scheme
        ([A-Za-z_][\w-]{1,60}+) (?: = | :[ ]? ) (?!//|(?i:bearer)[ ]) ([^\s"'`&;,<>()=:?\\][^\s"'`&;,<>()?\\]{3,4096}+)
        # Bearer value
      | ((?i:bearer)) [ ] ([\w.~+/-]{8,4096}+=*)
        # the arguments of a call: ("name", "value
      | (?<=\(["']) ([\w.-]{3,60}+) ["'] , [ ]? ["'] ([^\s"']{8,4096}+)
    )""",
    re.VERBOSE,
)


def secret_fields(fields: Iterable[Field], side: Side, settings: Settings) -> Iterator[Field]:
    """Yield the fields whose values are secrets, among these and all that are nested inside them."""
    sensitive_headers = {name.lower() for name in settings.sensitive_headers}
    from_client = side == "request"
    for node in descend(fields):
        for field in _candidates(node):
            if is_secret(field, from_client, sensitive_headers):
                yield field


def _candidates(node: Node) -> list[Field]:
    """Return the field, and the values in its text that no decoder gives as fields of their own."""
    field = node.field
    inner_kind = ""
    if not node.is_leaf and not field.content:
        inner_kind = next(children(field)).kind

    candidates = []
    if inner_kind not in ("scheme", "quoted"):  # `Bearer abc` and `"abc"` only wrap their secret
        candidates.append(field)
    text = _unstructured_text(field, inner_kind)
    if len(text) >= _SHORTEST_ASSIGNMENT:
        candidates += _values_in_text(field, text)
    return candidates


def _unstructured_text(field: Field, inner_kind: str) -> str:
    """Return the field's text, or nothing if a decoder finds a structure in it."""
    content = field.content
    if content and not field.value:
        is_plain_text = content.is_text and decode(content).kind == "text"
        return content.text if is_plain_text else ""
    if inner_kind in ("", "assigned", "line"):
        return field.value
    return ""


def _values_in_text(field: Field, text: str) -> Iterator[Field]:
    """Yield such values as a password in a GraphQL query, or a token in the link of a sentence."""
    data = text.encode()
    if MAY_HOLD_SECRET.search(data):
        is_script = field.content is not None and "script" in field.content.mime
        # A password may hold what looks like an escape, and a quote may be escaped, so both forms are searched.
        yield from _assigned_values(text, is_script)
        without_escapes = unescaped(View(data))[-1].data.decode(errors="replace")
        if without_escapes != text:
            yield from _assigned_values(without_escapes, is_script)

    signed_cookie = _SIGNED_COOKIE.fullmatch(text)
    if signed_cookie:
        yield located("assigned", "session id", signed_cookie["session_id"])
    if field.name == SUBPROTOCOL_HEADER:
        for item in text.split(","):
            if len(item) > _LONGEST_SUBPROTOCOL_NAME:
                yield located("assigned", "token", item.strip())


def _assigned_values(text: str, is_script: bool) -> Iterator[Field]:
    yield from assignments(text)
    for pair in _LOOSE_PAIR.finditer(text):
        name, value = [group for group in pair.groups() if group]
        if not is_script or _LITERAL.fullmatch(value):
            yield located("assigned", name, unquote(value).rstrip("."))


def secret_fields_in(content: Content, readable: bytes | None, side: Side, settings: Settings) -> Iterator[Field]:
    """`secret_fields` for a body or a WebSocket message. `readable` is its text, if that differs from its bytes."""
    if len(content.data) > _LARGEST_PARSED_WHOLE and decode(content).kind in ("text", "binary"):
        excerpts = _excerpts(readable or content.data)
        content = Content(b"\n".join(excerpts), content.mime, "utf-8")
    return secret_fields([body_field(content)], side, settings)


def _excerpts(data: bytes) -> Iterator[bytes]:
    """Yield what stands around each sign of a secret. Bundles and downloads are large, and have few signs."""
    start = 0
    end = 0
    for sign in MAY_HOLD_SECRET.finditer(data):
        wanted_start = sign.start() - _EXCERPT_MARGIN
        wanted_end = sign.end() + _EXCERPT_MARGIN
        if wanted_start > end:
            yield data[start:end]
            start = wanted_start
        if wanted_end > end:
            # An excerpt must not end inside a token.
            word_end = _WORD_END.search(data, wanted_end)
            end = word_end.end() if word_end else len(data)
    yield data[start:end]
