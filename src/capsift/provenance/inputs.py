"""What in a request is an input, and when a match with an earlier response is more than chance."""

import re
from collections.abc import Iterator

from capsift.content.field import Field
from capsift.content.walk import roots
from capsift.model import Exchange, Url
from capsift.redaction.names import suspicion_of, words_of
from capsift.redaction.patterns import UUID, is_opaque

# What a browser or an HTTP library adds by itself.
_AUTOMATIC_HEADER = re.compile(
    r"accept(-.*)?|user-agent|sec-.*|host|connection|keep-alive|content-(length|type|encoding)|transfer-encoding|te|"
    r"origin|referer|cache-control|pragma|priority|dnt|upgrade(-insecure-requests)?|expect|proxy-.*|x-client-data"
)
_IDENTIFIER = re.compile(r"(?i)(?:id|ids|slug|key|code|sku|cursor|ref|handle|number|version|next|etag|nonce)$")
_CODE = re.compile(r"(?=.{6})(?:(?=.*\d)(?=.*[A-Za-z])[\w-]+|[A-Z]+(?:-[A-Z]+)+)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_OUTSIDE_THE_BODY = ("path", "query", "fragment", "url", "header", "cookie", "trailer")
# What a client makes anew for each request.
FRESH_NAME = re.compile(
    r"(?i)idempot|request.?id|correlation|trace|nonce|transaction|message.?id|event.?id|^uuid$|^state$|verifier"
)
EMBEDDED_TOKEN = re.compile(r"[A-Za-z0-9][\w+/.-]{6,}[A-Za-z0-9]={0,2}", re.ASCII)


def is_automatic(header: str) -> bool:
    return bool(_AUTOMATIC_HEADER.fullmatch(header.lower()))


def is_in_body(field: Field) -> bool:
    return not field.steps or field.steps[0].kind not in _OUTSIDE_THE_BODY


def input_roots(exchange: Exchange) -> Iterator[Field]:
    for field in roots(exchange, "request"):
        is_host = field.kind == "url" and field.name == "host"
        if not is_host and field.kind != "ws" and not (field.kind == "header" and is_automatic(field.name)):
            yield field


def is_distinctive(value: str) -> bool:
    """Too particular to be a constant, or to turn up twice by chance."""
    if value.isdecimal():
        return len(value.rstrip("0")) >= 5
    if not value.isascii():
        return len(value) >= 4
    if UUID.fullmatch(value) or _EMAIL.fullmatch(value):
        return True
    is_url = "://" in value or value.startswith("/")
    return is_opaque(value) and not is_url and " " not in value


def names_agree(wanted: Field, request: Exchange, offered: Field, producer: Exchange) -> bool:
    """For a plain word or a small number: whether both sides speak of the same thing's identifier."""
    if wanted.name and wanted.name.lower() == offered.name.lower() and _CODE.fullmatch(wanted.value):
        return True
    if offered.where.startswith("header:location|path:") and wanted.kind == "path":
        return (
            request.target.path.startswith(Url.parse(producer.response.header("location")).path)
            and wanted.value.isdecimal()
        )
    if not (_IDENTIFIER.search(offered.name) or suspicion_of(offered.name)):
        return False
    if wanted.kind == "path" and len(wanted.steps) == 1:
        position = int(str(wanted.steps[0].key))
        asked = _stems(request.target.path.split("/")[position - 1])
    elif wanted.name.lower() == offered.name.lower() and wanted.name.lower() != "id":
        return True
    elif _IDENTIFIER.search(wanted.name):
        asked = _stems(wanted.where) | (_stems(request.target.path) if wanted.name.lower() == "id" else set())
    else:
        return False
    return bool(asked & (_stems(offered.where) | _stems(producer.target.path)))


def _stems(text: str) -> set[str]:
    stems = {word.removesuffix("s") for word in words_of(text)}
    return {stem for stem in stems if len(stem) > 2} - {"api", "json", "query", "form", "data", "header", "path"}
