"""Writes an OpenAPI 3.1 description that is inferred from traffic. It holds names and types, and no captured data."""

import json
import re
from collections.abc import Iterable
from http import HTTPStatus
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from capsift.model import Exchange
from capsift.redaction.redactor import Redactor
from capsift.store.operations import Operations

from .api_model import ApiModel, ApiOperation, ApiParameter, BodySchemas

# An integer that surely fits into 64 bits. A value with a leading zero, such as `007`, is a string.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def write_openapi(exchanges: Iterable[Exchange], operations: Operations, path: Path, redactor: Redactor) -> int:
    """Write the description, and return how many paths it has."""
    api = ApiModel(redactor, operations)
    for exchange in exchanges:
        api.add(exchange)
    document = _document(api)
    with path.open("w", encoding="utf-8", newline="") as file:
        json.dump(document, file, indent=2)
    return len(document["paths"])


def _document(api: ApiModel) -> dict[str, Any]:
    servers = api.servers()
    paths: dict[str, dict[str, Any]] = {}
    for (path, method), operations_by_name in api.operations.items():
        for name, operation in operations_by_name.items():
            unique_path = _path_with_fragment(path, name) if len(operations_by_name) > 1 else path
            paths.setdefault(unique_path, {})[method] = _operation(name, operation, list_servers=len(servers) > 1)
    return {
        "openapi": "3.1.0",
        "info": {"title": "API inferred from captured traffic", "version": "1"},
        "servers": _servers(servers),
        "paths": dict(sorted(paths.items())),
        "components": {"securitySchemes": api.security_schemes},
    }


def _path_with_fragment(path: str, operation_name: str) -> str:
    """Return a path such as `/rpc#user.get`.

    OpenAPI allows one operation for each path and method. A fragment makes the path unique, and clients do not send it.
    """
    if not operation_name:
        return path
    return f"{path}#{quote(operation_name, safe='/=&:,')}"


def _servers(urls: list[str]) -> list[dict[str, str]]:
    return [{"url": url} for url in urls]


def _operation(name: str, operation: ApiOperation, list_servers: bool) -> dict[str, Any]:
    described: dict[str, Any] = {}
    if name:
        described["summary"] = name
    if list_servers:
        described["servers"] = _servers(operation.servers)
    if operation.parameters:
        described["parameters"] = [_parameter(parameter, operation) for parameter in operation.parameters]
    if any(operation.security):  # calls without credentials add an empty list of schemes
        described["security"] = [_security_requirement(schemes) for schemes in operation.security]
    if operation.request_bodies:
        described["requestBody"] = _request_body(operation)
    described["responses"] = {status: _response(status, bodies) for status, bodies in operation.responses.items()}
    return described


def _parameter(parameter: ApiParameter, operation: ApiOperation) -> dict[str, Any]:
    calls_with_parameter = len(operation.parameters[parameter])
    is_in_every_call = calls_with_parameter == operation.samples
    is_selector = parameter.name in operation.selectors  # its value selects the operation, as in `action=list`
    # One call alone does not show that a parameter is required, unless it is a selector.
    is_required = is_in_every_call and (operation.samples > 1 or is_selector)
    return {
        "name": parameter.name,
        "in": parameter.place,
        "required": parameter.place == "path" or is_required,
        "schema": _parameter_schema(parameter, operation),
    }


def _parameter_schema(parameter: ApiParameter, operation: ApiOperation) -> dict[str, Any]:
    if parameter.name in operation.selectors:
        return _constant(operation.selectors[parameter.name])
    values_of_each_call = operation.parameters[parameter]
    is_integer = all(_INTEGER.fullmatch(value) for value in chain.from_iterable(values_of_each_call))
    schema = {"type": "integer" if is_integer else "string"}
    is_repeated = any(len(values) > 1 for values in values_of_each_call)
    if parameter.place == "query" and (is_repeated or parameter.name.endswith("[]")):
        return {"type": "array", "items": schema}
    return schema


def _constant(value: str) -> dict[str, Any]:
    return {"type": "string", "enum": [value]}


def _request_body(operation: ApiOperation) -> dict[str, Any]:
    content = _content(operation.request_bodies)
    for media_type in content.values():
        properties = media_type["schema"].get("properties", {})
        for name, value in operation.selectors.items():
            if name in properties:
                properties[name] = _constant(value)
    return {"content": content}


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
