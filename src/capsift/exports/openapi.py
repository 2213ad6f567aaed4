"""An OpenAPI 3.1 description inferred from traffic. It holds names and types, never a captured value."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TextIO

from capsift.content.cookies import sent_cookies
from capsift.content.decoders import decode
from capsift.content.field import Content
from capsift.content.forms import form_pairs
from capsift.content.json_numbers import Number
from capsift.content.jwt import Jwt
from capsift.model import Exchange, Message
from capsift.provenance.inputs import is_automatic
from capsift.redaction.names import suspicion_of
from capsift.redaction.redactor import Redactor
from capsift.store.resources import classify, path_template

_METHODS = ("GET", "PUT", "POST", "DELETE", "HEAD", "PATCH", "TRACE")
_SAMPLES = 50
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass
class _Operation:
    calls: int = 0
    servers: dict[str, None] = field(default_factory=dict)
    parameters: dict[tuple[str, str], list[str]] = field(default_factory=dict)
    sent: dict[str, Any] = field(default_factory=dict)
    """A schema builder for each media type."""
    received: dict[str, dict[str, Any]] = field(default_factory=dict)
    security: dict[tuple[str, ...], None] = field(default_factory=dict)


class Description:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._paths: dict[str, dict[str, _Operation]] = {}
        self._schemes: dict[str, dict[str, str]] = {}

    def add(self, exchange: Exchange) -> None:
        url = exchange.target
        if not _is_api_call(exchange):
            return
        path, path_values = self._path(url.path)
        operation = self._paths.setdefault(path, {}).setdefault(exchange.method.lower(), _Operation())
        operation.servers[f"{url.scheme}://{url.address}"] = None
        status = str(exchange.status) if 100 <= (exchange.status or 0) < 600 else "default"
        responses = operation.received.setdefault(status, {})
        if operation.calls >= _SAMPLES and responses:
            return
        operation.calls += 1
        given = {("path", name): value for name, value in path_values.items()}
        given |= {("query", name): value for name, value in form_pairs(url.query)}
        given |= {("header", name.lower()): value for name, value in exchange.request.headers if not is_automatic(name)}
        given |= {("cookie", name): value for name, value in sent_cookies(given.pop(("header", "cookie"), ""))}
        schemes = []
        for (place, name), value in given.items():
            if scheme := self._security_scheme(place, name, value):
                schemes.append(scheme)
            elif place != "cookie" and name and not self._redactor.would_hide(name):
                operation.parameters.setdefault((place, name), []).append(value)
        operation.security[tuple(sorted(schemes))] = None
        self._add_body(operation.sent, exchange.request)
        self._add_body(responses, exchange.response)

    def _path(self, path: str) -> tuple[str, dict[str, str]]:
        """Each parameter is named after the segment before it."""
        segments: list[str] = []
        values: dict[str, str] = {}
        for actual, segment in zip(path.split("/"), path_template(path).split("/"), strict=True):
            if segment.startswith("{id}") or self._redactor.would_hide(segment):
                follows_word = segments and "{" not in segments[-1]
                before = re.sub(r"\W", "", segments[-1]).removesuffix("s") if follows_word else ""
                name = f"{before}Id" if before and f"{before}Id" not in values else f"id{len(values) + 1}"
                suffix = segment[4:] if segment.startswith("{id}") else ""
                values[name] = actual.removesuffix(suffix)
                segments.append(f"{{{name}}}{suffix}")
            else:
                segments.append(segment.replace("{", "%7B").replace("}", "%7D"))
        return "/".join(segments), values

    def _security_scheme(self, place: str, name: str, value: str) -> str:
        """The name of the scheme that this parameter is the credential of; empty for an ordinary one."""
        if (place, name) == ("header", "authorization"):
            word, _, token = value.partition(" ")
            if (kind := word.lower()) in ("basic", "bearer", "digest"):
                scheme = self._schemes.setdefault(f"{kind}Auth", {"type": "http", "scheme": kind})
                if kind == "bearer" and Jwt.parse(token):
                    scheme["bearerFormat"] = "JWT"
                return f"{kind}Auth"
        names_a_key = place != "path" and suspicion_of(name) and name not in ("code", "state")
        if not names_a_key or self._redactor.would_hide(name):
            return ""
        if name != "authorization" and not self._redactor.would_hide(value):
            return ""
        key = re.sub(r"[^\w.-]", "_", f"{place}_{name}", flags=re.ASCII)
        self._schemes[key] = {"type": "apiKey", "in": place, "name": name}
        return key

    def _add_body(self, builders: dict[str, Any], message: Message) -> None:
        from genson import SchemaBuilder

        if message.body.data:
            builder = builders.setdefault(message.mime or "application/octet-stream", SchemaBuilder(schema_uri=None))
            decoded = decode(Content.of(message))
            if decoded.kind in ("json", "form", "multipart") and message.body.complete:
                builder.add_object(self._without_ids(decoded.shown()))

    def _without_ids(self, node: Any) -> Any:
        """A key that is an id or a secret is data, not a property."""
        if isinstance(node, Number):
            return 0 if node.is_integer else 0.5  # the schema builder looks only at the type
        if isinstance(node, dict):
            is_data = {key for key in node if path_template(f"/{key}") == "/{id}" or self._redactor.would_hide(key)}
            return {key: self._without_ids(item) for key, item in node.items() if key not in is_data}
        return [self._without_ids(item) for item in node[:_SAMPLES]] if isinstance(node, list) else node

    def document(self) -> dict[str, Any]:
        operations = [operation for methods in self._paths.values() for operation in methods.values()]
        servers = list(dict.fromkeys(server for operation in operations for server in operation.servers))
        paths = {
            path: {method: _described(operation, len(servers) > 1) for method, operation in methods.items()}
            for path, methods in sorted(self._paths.items())
        }
        return {
            "openapi": "3.1.0",
            "info": {"title": "API inferred from captured traffic", "version": "1"},
            "servers": [{"url": server} for server in servers],
            "paths": paths,
            "components": {"securitySchemes": self._schemes},
        }


def _is_api_call(exchange: Exchange) -> bool:
    url = exchange.target
    if exchange.method not in _METHODS or exchange.status == 101 or not url.host:
        return False
    return classify(exchange, url)[0] == "api_candidate"


def _content(builders: dict[str, Any]) -> dict[str, Any]:
    return {mime: {"schema": builder.to_schema()} for mime, builder in builders.items()}


def _response(status: str, builders: dict[str, Any]) -> dict[str, Any]:
    phrase = _PHRASES.get(int(status), "Response") if status.isdecimal() else "No response was captured"
    return {"description": phrase, "content": _content(builders)} if builders else {"description": phrase}


def _described(operation: _Operation, own_servers: bool) -> dict[str, Any]:
    described = {
        "servers": [{"url": server} for server in operation.servers] if own_servers else [],
        "parameters": [
            {
                "name": name,
                "in": place,
                "required": place == "path" or len(values) == operation.calls > 1,
                "schema": {"type": "integer" if all(map(_INTEGER.fullmatch, values)) else "string"},
            }
            for (place, name), values in operation.parameters.items()
        ],
        "security": [{name: [] for name in names} for names in operation.security] if any(operation.security) else [],
        "requestBody": {"content": _content(operation.sent)} if operation.sent else {},
        "responses": {status: _response(status, builders) for status, builders in operation.received.items()},
    }
    return {key: value for key, value in described.items() if value}


def write_openapi(exchanges: Iterable[Exchange], file: TextIO, redactor: Redactor) -> int:
    """Gives the number of paths."""
    description = Description(redactor)
    for exchange in exchanges:
        description.add(exchange)
    json.dump(document := description.document(), file, indent=2)
    return len(document["paths"])
