"""Writes an OpenAPI 3.1 description that is inferred from traffic. It holds names and types, never a captured value."""

import json
import re
from collections.abc import Iterable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from capsift.model import Exchange
from capsift.redaction.redactor import Redactor

from .api_model import ApiModel, ApiParameter, BodySchemas, Operation

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def write_openapi(exchanges: Iterable[Exchange], path: Path, redactor: Redactor) -> int:
    """Return the number of API paths that the description has."""
    api = ApiModel(redactor)
    for exchange in exchanges:
        api.add(exchange)
    with path.open("w", encoding="utf-8", newline="") as file:
        json.dump(_document(api), file, indent=2)
    return len(api.paths)


def _document(api: ApiModel) -> dict[str, Any]:
    servers = api.servers()
    paths: dict[str, dict[str, Any]] = {}
    for path in sorted(api.paths):
        paths[path] = {}
        for method, operation in api.paths[path].items():
            paths[path][method] = _operation(operation, names_its_servers=len(servers) > 1)
    return {
        "openapi": "3.1.0",
        "info": {"title": "API inferred from captured traffic", "version": "1"},
        "servers": _servers(servers),
        "paths": paths,
        "components": {"securitySchemes": api.security_schemes},
    }


def _servers(urls: list[str]) -> list[dict[str, str]]:
    return [{"url": url} for url in urls]


def _operation(operation: Operation, names_its_servers: bool) -> dict[str, Any]:
    described: dict[str, Any] = {}
    if names_its_servers:
        described["servers"] = _servers(operation.servers)
    if operation.parameters:
        described["parameters"] = [_parameter(parameter, operation) for parameter in operation.parameters]
    if any(operation.security):
        described["security"] = [_security_requirement(schemes) for schemes in operation.security]
    if operation.request_bodies:
        described["requestBody"] = {"content": _content(operation.request_bodies)}
    described["responses"] = {status: _response(status, bodies) for status, bodies in operation.responses.items()}
    return described


def _parameter(parameter: ApiParameter, operation: Operation) -> dict[str, Any]:
    values = operation.parameters[parameter]
    is_in_every_sample = operation.samples > 1 and len(values) == operation.samples
    is_integer = all(_INTEGER.fullmatch(value) for value in values)
    return {
        "name": parameter.name,
        "in": parameter.place,
        "required": parameter.place == "path" or is_in_every_sample,
        "schema": {"type": "integer" if is_integer else "string"},
    }


def _security_requirement(schemes: list[str]) -> dict[str, list[str]]:
    """Return each scheme with the scopes that it needs, which traffic does not show."""
    return {scheme: [] for scheme in schemes}


def _response(status: str, bodies: BodySchemas) -> dict[str, Any]:
    response: dict[str, Any] = {"description": "No response was captured"}
    if status.isdecimal():
        response["description"] = _PHRASES.get(int(status), "Response")
    if bodies:
        response["content"] = _content(bodies)
    return response


def _content(bodies: BodySchemas) -> dict[str, Any]:
    return {media_type: {"schema": builder.to_schema()} for media_type, builder in bodies.items()}
