"""Infers an API's operations, parameters, schemas and security schemes from its calls, and leaves out every secret."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from capsift.content.decoder_input import Content
from capsift.content.decoders import decode
from capsift.content.form_syntax import form_pairs
from capsift.content.json_numbers import Number
from capsift.content.jwt import Jwt
from capsift.content.same_operation import top_level_fields
from capsift.model import Exchange, Message
from capsift.provenance.request_inputs import is_automatic
from capsift.redaction.redactor import PLACEHOLDER, Redactor
from capsift.redaction.secret_names import suspicion_of
from capsift.store.endpoint_names import path_template
from capsift.store.operations import Operation, Operations
from capsift.store.resource_classes import classify

from .api_auth import AuthEvidence

BodySchemas = dict[str, Any]
"""genson's schema builder for each media type."""

_METHODS = ("GET", "PUT", "POST", "DELETE", "HEAD", "PATCH", "TRACE")
_SWITCHING_PROTOCOLS = 101
_MAX_SAMPLED_CALLS = 50
_MAX_SAMPLED_ITEMS = 50
_NO_OPERATION = Operation(name="", selectors=())
_ID = "{id}"
"""What `path_template` puts in the place of an id."""


class ApiParameter(NamedTuple):
    place: str
    """`path`, `query`, `header` or `cookie`."""
    name: str


@dataclass
class ApiOperation:
    """One method on one path or, where these serve several operations, one of them."""

    samples: int = 0
    """How many of its calls were looked at."""
    servers: list[str] = field(default_factory=list)
    parameters: dict[ApiParameter, list[list[str]]] = field(default_factory=dict)
    """For each parameter, its values in each call that had it."""
    selectors: dict[str, str] = field(default_factory=dict)
    """The fixed value of each parameter, header or body field that selects this operation."""
    request_bodies: BodySchemas = field(default_factory=dict)
    responses: dict[str, BodySchemas] = field(default_factory=dict)
    """The response bodies by status, or under `default` if there was none."""
    security: list[list[str]] = field(default_factory=list)
    """The combinations of security schemes that its calls used."""


class _TemplatedPath(NamedTuple):
    template: str
    values: dict[str, str]


class ApiModel:
    def __init__(self, redactor: Redactor, request_operations: Operations) -> None:
        self._redactor = redactor
        self._request_operations = request_operations
        self._auth = AuthEvidence(redactor)
        self.operations: dict[tuple[str, str], dict[str, ApiOperation]] = {}
        """By path and method, and then by name. The name is empty where the path and method say it all."""
        self.security_schemes: dict[str, dict[str, str]] = {}

    def servers(self) -> list[str]:
        urls: list[str] = []
        for operations in self.operations.values():
            for operation in operations.values():
                urls += operation.servers
        return list(dict.fromkeys(urls))

    def add(self, exchange: Exchange) -> None:
        """Add an exchange to the model. One that is not an API call serves only as evidence about authentication."""
        if _is_api_call(exchange):
            self._add_call(exchange)
        self._auth.learn_from_response(exchange)

    def _add_call(self, exchange: Exchange) -> None:
        url = exchange.target
        path = self._templated_path(url.path)
        called = self._called_operation(exchange)
        operations_by_name = self.operations.setdefault((path.template, exchange.method.lower()), {})
        operation = operations_by_name.setdefault(called.name, ApiOperation())
        server = f"{url.scheme}://{self._without_secrets(url.address)}"
        if server not in operation.servers:
            operation.servers.append(server)
        response_bodies = operation.responses.setdefault(_status_key(exchange), {})
        # Once there are enough samples, a call is skipped if its status already has a body schema.
        if operation.samples >= _MAX_SAMPLED_CALLS and response_bodies:
            return
        operation.samples += 1
        self._add_parameters(operation, exchange, _parameters_of(exchange, path.values))
        self._add_selectors(operation, exchange, called.selectors)
        self._add_body(operation.request_bodies, exchange.request)
        self._add_body(response_bodies, exchange.response)

    def _called_operation(self, exchange: Exchange) -> Operation:
        """Return the operation that the request names, as in GraphQL or JSON-RPC, unless that name holds a secret."""
        called = self._request_operations.get(exchange.index, _NO_OPERATION)
        if self._redactor.would_hide(called.name):
            return _NO_OPERATION
        return called

    def _without_secrets(self, name: str) -> str:
        """Replace each secret in a host or media type with `redacted`, since the usual placeholder is invalid there."""
        return PLACEHOLDER.sub("redacted", self._redactor.text(name))

    def _templated_path(self, path: str) -> _TemplatedPath:
        """Return the path as a template. Each segment that holds a secret or is an id becomes a parameter."""
        segments: list[str] = []
        values: dict[str, str] = {}
        for actual, templated in zip(path.split("/"), path_template(path).split("/"), strict=True):
            if self._redactor.would_hide(templated):
                name = _path_parameter_name(segments, values)
                values[name] = actual
                segments.append("{" + name + "}")
            elif templated.startswith(_ID):
                name = _path_parameter_name(segments, values)
                extension = templated.removeprefix(_ID)  # the `.json` of `{id}.json`
                values[name] = actual.removesuffix(extension)
                segments.append("{" + name + "}" + extension)
            else:
                # Braces in a literal segment would be read as a parameter.
                segments.append(templated.replace("{", "%7B").replace("}", "%7D"))
        return _TemplatedPath("/".join(segments), values)

    def _add_selectors(self, operation: ApiOperation, exchange: Exchange, names: tuple[str, ...]) -> None:
        """Record the values of the fields with these names, which select the operation, as in `action=list`."""
        if not names:
            return
        fields = top_level_fields(exchange.request) | dict(form_pairs(exchange.target.query))
        for name in names:
            value = fields.get(name) or exchange.request.header(name)
            if value and isinstance(value, str) and not self._redactor.would_hide(value):
                operation.selectors[name] = value

    def _add_parameters(
        self, operation: ApiOperation, exchange: Exchange, parameters: dict[ApiParameter, list[str]]
    ) -> None:
        """Record each parameter as a security scheme or an ordinary parameter, and each session cookie as a scheme."""
        schemes = [self._add_api_key(ApiParameter("cookie", name)) for name in self._auth.session_cookies(exchange)]
        for parameter, values in parameters.items():
            if self._redactor.would_hide(parameter.name):
                continue
            scheme = self._add_scheme(parameter, values[-1])
            if scheme:
                schemes.append(scheme)
            else:
                operation.parameters.setdefault(parameter, []).append(values)
        schemes = sorted(set(schemes))
        if schemes not in operation.security:
            operation.security.append(schemes)

    def _add_scheme(self, parameter: ApiParameter, value: str) -> str | None:
        """If the parameter authenticates the call, record its security scheme and return the name."""
        http_scheme = self._add_http_scheme(parameter, value)
        if http_scheme:
            return http_scheme
        return self._add_api_key(parameter) if self._is_api_key(parameter, value) else None

    def _add_http_scheme(self, parameter: ApiParameter, value: str) -> str | None:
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

    def _is_api_key(self, parameter: ApiParameter, value: str) -> bool:
        """Return whether a header or query parameter authenticates the call.

        It must be named like a secret, be no CSRF token, and hold a secret. Any value will do for `authorization`.
        """
        # OAuth's `code` and `state` are secret, but authenticate no call.
        if parameter.place == "path" or parameter.name in ("code", "state"):
            return False
        if not suspicion_of(parameter.name) or self._auth.is_csrf_token(parameter.name, value):
            return False
        return parameter.name == "authorization" or self._redactor.would_hide(value)

    def _add_api_key(self, parameter: ApiParameter) -> str:
        """Record the parameter as a security scheme, and return the scheme's name."""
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
            return [self._schema_sample(item) for item in node[:_MAX_SAMPLED_ITEMS]]
        if not isinstance(node, dict):
            return node
        sample = {}
        for key, item in node.items():
            if not _is_id(key) and not self._redactor.would_hide(key):
                sample[key] = self._schema_sample(item)
        return sample


def _is_api_call(exchange: Exchange) -> bool:
    url = exchange.target
    if exchange.method not in _METHODS or exchange.status == _SWITCHING_PROTOCOLS or not url.host:
        return False
    resource_class, _priority = classify(exchange, url)
    return resource_class == "api_candidate"


def _is_id(text: str) -> bool:
    return path_template(f"/{text}") == f"/{_ID}"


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


def _parameters_of(exchange: Exchange, path_values: dict[str, str]) -> dict[ApiParameter, list[str]]:
    """Return the values of the request's parameters, without its cookies and the headers that every client sets."""
    parameters = {ApiParameter("path", name): [value] for name, value in path_values.items()}
    for name, value in form_pairs(exchange.target.query):
        is_cache_buster = not value and _is_id(name)  # such as `?1767603600`
        if name and not is_cache_buster:
            parameters.setdefault(ApiParameter("query", name), []).append(value)
    for name, value in exchange.request.headers:
        if name and name.lower() != "cookie" and not is_automatic(name):
            parameters.setdefault(ApiParameter("header", name.lower()), []).append(value)
    return parameters
