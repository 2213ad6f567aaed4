"""A captured request with the caller's changes. Its scheme, host, port and path are not among what can change."""

import json
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from capsift.content.decoders.json import Json
from capsift.content.field import Content
from capsift.content.forms import unquote
from capsift.content.json_numbers import write_json
from capsift.content.text import to_bytes
from capsift.errors import InvalidParameter
from capsift.model import Body, BodyState, Exchange, Headers, Message, Url

# They describe the captured connection or the captured bytes, not the request.
_NOT_REPLAYED = re.compile(
    r"content-length|transfer-encoding|connection|keep-alive|upgrade|expect|http2-settings|proxy-.*"
)
_UNDERSTOOD_CODINGS = ("gzip", "deflate", "br", "zstd", "identity")
_PATH_PART = re.compile(r'\[(\d+)\]|\[("(?:[^"\\]|\\.)*")\]|([^.\[\]]+)')


@dataclass
class Overrides:
    """A value of None removes the parameter, header or field."""

    query: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, Any] = field(default_factory=dict)
    json: dict[str, Any] = field(default_factory=dict)
    body: str | None = None

    @property
    def names_a_host(self) -> bool:
        return any(map(_is_routing, self.headers))


def _is_routing(header: str) -> bool:
    return header.strip().lower() == "host" or header.startswith(":")


def changed_request(captured: Exchange, overrides: Overrides) -> Exchange:
    url = captured.target
    url = url._replace(authority=url.address, query=_query(url.query, overrides.query))
    body = _body(captured.request, overrides)
    is_still_compressed = body.undecodable
    headers = _headers(captured.request, url, overrides.headers, keep_coding=is_still_compressed)
    request = Message(headers, body)
    request.content_type = request.header("content-type")
    return Exchange(
        captured.method, f"{url.scheme}://{url.address}{url.target}", request, http_version=captured.http_version
    )


def _text(value: Any) -> str:
    return value if isinstance(value, str) else write_json(value, (", ", ": "))


def _query(query: str, changes: dict[str, Any]) -> str:
    """Pairs that do not change keep their spelling and place, since a signature may cover them."""
    spelled = {
        name: None if value is None else f"{quote(name, safe='[]')}={quote(_text(value), safe='')}"
        for name, value in changes.items()
    }
    pairs = []
    for pair in query.split("&") if query else ():
        name = unquote(pair.partition("=")[0].replace("+", " "))
        pairs.append(spelled.pop(name, None) if name in changes else pair)
    return "&".join(pair for pair in (*pairs, *spelled.values()) if pair is not None)


def _headers(captured: Message, url: Url, changes: dict[str, Any], keep_coding: bool) -> Headers:
    changes = {name: value for name, value in changes.items() if not _is_routing(name)}
    changed = {name.lower() for name in changes}
    left_out = {"host", "cookie", *changed}
    if not keep_coding:
        left_out.add("content-encoding")
    headers = [("Host", captured.header("host") or url.address)]
    for name, value in captured.headers:
        if name.lower() not in left_out:
            headers.append((name, _understood_codings(value) if name.lower() == "accept-encoding" else value))
    implied = {"Cookie": "; ".join(captured.all_headers("cookie"))}  # HTTP/2 may split it; HTTP/1.1 may not
    if captured.body.data and not captured.header("content-type"):
        implied["Content-Type"] = captured.content_type
    headers += [(name, value) for name, value in implied.items() if value and name.lower() not in changed]
    headers += [(name, _text(value)) for name, value in changes.items() if value is not None]
    if any(re.search(r"[\r\n\0]", name + value) for name, value in headers):
        raise InvalidParameter("A header holds a line break. Remove it, or override that header.")
    return [(name, value.strip()) for name, value in headers if not _NOT_REPLAYED.fullmatch(name.lower())]


def _understood_codings(accepted: str) -> str:
    codings = (coding.strip() for coding in accepted.split(","))
    return ", ".join(coding for coding in codings if coding.startswith(_UNDERSTOOD_CODINGS)) or "identity"


def _body(captured: Message, overrides: Overrides) -> Body:
    body = captured.body if overrides.body is None else Body(to_bytes(overrides.body), BodyState.WHOLE, "utf-8")
    if body.state in (BodyState.NOT_CAPTURED, BodyState.CUT):
        lost = "was not captured" if body.state is BodyState.NOT_CAPTURED else "is cut or damaged in the capture"
        raise InvalidParameter(f"The request's body {lost}, so it cannot be sent as it was. Give body_text.")
    if not overrides.json:
        return body
    if not (document := Json.read(Content(body.data, captured.content_type, body.charset))):
        raise InvalidParameter("json_overrides needs a JSON body. For any other, give body_text.")
    for path, value in overrides.json.items():
        _assign(document.value, path, value)
    return Body(to_bytes(write_json(document.value)), BodyState.WHOLE, "utf-8")


def _keys_of(path: str) -> list[str]:
    parts = _PATH_PART.findall(path.removeprefix("json:").removeprefix("$"))
    return [json.loads(in_quotes) if in_quotes else number or name for number, in_quotes, name in parts]


def _assign(node: Any, path: str, value: Any) -> None:
    """`path` is written as in a place: `items[0].id`. Objects on the way are made if need be."""
    try:
        keys = [path] if isinstance(node, dict) and path in node else _keys_of(path)
        for key in keys[:-1]:
            node = node[int(key)] if isinstance(node, list) else node.setdefault(key, {})
        last: Any = int(keys[-1]) if isinstance(node, list) else keys[-1]
        if value is not None:
            node[last] = value
        elif isinstance(node, list) or last in node:
            del node[last]
    except (ValueError, IndexError, TypeError, AttributeError):
        raise InvalidParameter(
            f"json_overrides: the body has no place for {path}. Write it like items[0].id."
        ) from None
