"""Infers an API's operations, parameters, schemas and security schemes from its calls, and leaves out every secret."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from capsift.content.cookies import sent_cookies
from capsift.content.decoders import decode
from capsift.content.field import Content
from capsift.content.forms import form_pairs
from capsift.content.json_numbers import Number
from capsift.content.jwt import Jwt
from capsift.model import Exchange, Message
from capsift.provenance.inputs import is_automatic
from capsift.redaction.names import suspicion_of
from capsift.redaction.redactor import PLACEHOLDER, Redactor
from capsift.store.resources import classify, path_template

BodySchemas = dict[str, Any]
"""genson's schema builder for each media type."""

_METHODS = ("GET", "PUT", "POST", "DELETE", "HEAD", "PATCH", "TRACE")
_SWITCHING_PROTOCOLS = 101
# Of the calls of one operation, and of the items of one array.
_MAX_SAMPLES = 50
_ID = "{id}"
"""What `path_template` puts in the place of an id."""


class ApiParameter(NamedTuple):
    place: str
    """`path`, `query`, `header` or `cookie`."""
    name: str


@dataclass
class Operation:
    """One method on one path."""

    samples: int = 0
    """How many of its calls were looked at."""
    servers: list[str] = field(default_factory=list)
    parameters: dict[ApiParameter, list[str]] = field(default_factory=dict)
    """The values of each, from which its type is inferred."""
    request_bodies: BodySchemas = field(default_factory=dict)
    responses: dict[str, BodySchemas] = field(default_factory=dict)
    """The response bodies by status, or under `default` if there was none."""
    security: list[list[str]] = field(default_factory=list)
    """The combinations of security schemes that its calls used."""


class _TemplatedPath(NamedTuple):
    template: str
    values: dict[str, str]


class ApiModel:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.paths: dict[str, dict[str, Operation]] = {}
        """The operations by path and method."""
        self.security_schemes: dict[str, dict[str, str]] = {}

    def servers(self) -> list[str]:
        urls: list[str] = []
        for operations in self.paths.values():
            for operation in operations.values():
                urls += operation.servers
        return list(dict.fromkeys(urls))

    def add(self, exchange: Exchange) -> None:
        """Add an exchange to the model. One that is not an API call is ignored."""
        if not _is_api_call(exchange):
            return
        url = exchange.target
        path = self._templated_path(url.path)
        operation = self.paths.setdefault(path.template, {}).setdefault(exchange.method.lower(), Operation())
        server = f"{url.scheme}://{self._without_secrets(url.address)}"
        if server not in operation.servers:
            operation.servers.append(server)
        response_bodies = operation.responses.setdefault(_status_key(exchange), {})
        if operation.samples >= _MAX_SAMPLES and response_bodies:
            return
        operation.samples += 1
        self._add_parameters(operation, _parameters_of(exchange, path.values))
        self._add_body(operation.request_bodies, exchange.request)
        self._add_body(response_bodies, exchange.response)

    def _without_secrets(self, name: str) -> str:
        """Return a host or media type without its secrets. Neither could hold a placeholder's characters."""
        return PLACEHOLDER.sub("redacted", self._redactor.text(name))

    def _templated_path(self, path: str) -> _TemplatedPath:
        """Return the path as a template. Each segment that is an id or holds a secret becomes a parameter."""
        segments: list[str] = []
        values: dict[str, str] = {}
        for actual, templated in zip(path.split("/"), path_template(path).split("/"), strict=True):
            if self._redactor.would_hide(templated):
                extension = ""
            elif templated.startswith(_ID):
                extension = templated.removeprefix(_ID)
            else:
                segments.append(templated.replace("{", "%7B").replace("}", "%7D"))
                continue
            name = _path_parameter_name(segments, values)
            values[name] = actual.removesuffix(extension)
            segments.append("{" + name + "}" + extension)
        return _TemplatedPath("/".join(segments), values)

    def _add_parameters(self, operation: Operation, parameters: dict[ApiParameter, str]) -> None:
        schemes = []
        for parameter, value in parameters.items():
            scheme = self._http_scheme(parameter, value) or self._api_key_scheme(parameter, value)
            if scheme:
                schemes.append(scheme)
            elif parameter.place != "cookie" and parameter.name and not self._redactor.would_hide(parameter.name):
                operation.parameters.setdefault(parameter, []).append(value)
        schemes.sort()
        if schemes not in operation.security:
            operation.security.append(schemes)

    def _http_scheme(self, parameter: ApiParameter, value: str) -> str | None:
        """If the parameter is an Authorization header of a standard kind, record its scheme and return the name."""
        if parameter != ApiParameter("header", "authorization"):
            return None
        kind, _, token = value.partition(" ")
        kind = kind.lower()
        if kind not in ("basic", "bearer", "digest"):
            return None
        name = f"{kind}Auth"
        scheme = self.security_schemes.setdefault(name, {"type": "http", "scheme": kind})
        if kind == "bearer" and Jwt.parse(token):
            scheme["bearerFormat"] = "JWT"
        return name

    def _api_key_scheme(self, parameter: ApiParameter, value: str) -> str | None:
        """If the parameter is a key or a token, record its scheme and return the name."""
        # OAuth's `code` and `state` are secret, but authenticate no call.
        if parameter.place == "path" or parameter.name in ("code", "state") or not suspicion_of(parameter.name):
            return None
        if self._redactor.would_hide(parameter.name):
            return None
        if parameter.name != "authorization" and not self._redactor.would_hide(value):
            return None
        name = re.sub(r"[^\w.-]", "_", f"{parameter.place}_{parameter.name}", flags=re.ASCII)
        self.security_schemes[name] = {"type": "apiKey", "in": parameter.place, "name": parameter.name}
        return name

    def _add_body(self, schemas: BodySchemas, message: Message) -> None:
        from genson import SchemaBuilder

        if not message.body.data:
            return
        media_type = self._without_secrets(message.mime) or "application/octet-stream"
        if media_type not in schemas:
            schemas[media_type] = SchemaBuilder(schema_uri=None)
        decoded = decode(Content.of(message))
        if decoded.kind in ("json", "form", "multipart") and message.body.complete:
            schemas[media_type].add_object(self._schema_sample(decoded.shown()))

    def _schema_sample(self, node: Any) -> Any:
        """Return the data as the schema builder should see it. A key that is an id or a secret is not a property."""
        if isinstance(node, Number):
            return 0 if node.is_integer else 0.5  # the builder looks only at the type
        if isinstance(node, list):
            return [self._schema_sample(item) for item in node[:_MAX_SAMPLES]]
        if not isinstance(node, dict):
            return node
        sample = {}
        for key, item in node.items():
            is_id = path_template(f"/{key}") == f"/{_ID}"
            if not is_id and not self._redactor.would_hide(key):
                sample[key] = self._schema_sample(item)
        return sample


def _is_api_call(exchange: Exchange) -> bool:
    url = exchange.target
    if exchange.method not in _METHODS or exchange.status == _SWITCHING_PROTOCOLS or not url.host:
        return False
    return classify(exchange, url)[0] == "api_candidate"


def _status_key(exchange: Exchange) -> str:
    if exchange.status and 100 <= exchange.status < 600:
        return str(exchange.status)
    return "default"


def _path_parameter_name(earlier_segments: list[str], earlier_values: dict[str, str]) -> str:
    """Name a parameter after the segment before it, as in /users/{userId}. Failing that, number it."""
    if earlier_segments and "{" not in earlier_segments[-1]:
        noun = re.sub(r"\W", "", earlier_segments[-1]).removesuffix("s")
        if noun and f"{noun}Id" not in earlier_values:
            return f"{noun}Id"
    return f"id{len(earlier_values) + 1}"


def _parameters_of(exchange: Exchange, path_values: dict[str, str]) -> dict[ApiParameter, str]:
    """Return the request's parameters with their values. Headers that every client sets by itself are left out."""
    parameters = {ApiParameter("path", name): value for name, value in path_values.items()}
    for name, value in form_pairs(exchange.target.query):
        parameters[ApiParameter("query", name)] = value
    for name, value in exchange.request.headers:
        if not is_automatic(name):
            parameters[ApiParameter("header", name.lower())] = value
    cookie_header = parameters.pop(ApiParameter("header", "cookie"), "")
    for name, value in sent_cookies(cookie_header):
        parameters[ApiParameter("cookie", name)] = value
    return parameters
