"""GraphQL and gRPC calls, which have names of their own and report failure with status 200."""

import re
from typing import Any

from capsift.model import Exchange, Message

from .decoders.grpc import Grpc
from .decoders.json import Json
from .field import Content
from .forms import form_pairs, unquote
from .text import well_formed

_LONGEST_NAME = 200
# The start of a GraphQL document, up to its first field. A query may leave out its type and its name.
_OPERATION = re.compile(r"\s*+(?:(?P<type>query|mutation|subscription)\b\s*+(?P<name>\w*+)[^{]*+)?\{\s*+(?P<field>\w*)")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_GRPC_NAMES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED "
    "RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS "
    "UNAUTHENTICATED"
)
_GRPC_STATUSES = {str(code): name for code, name in enumerate(_GRPC_NAMES.split())}


def operation(exchange: Exchange) -> str:
    """Return a name such as `mutation Pay` or `shop.Orders/Create`, or an empty string for any other request.

    The operations of a batch are joined with commas.
    """
    if _is_grpc(exchange):
        return exchange.target.path.lstrip("/")
    calls = _graphql_calls(exchange)
    if not calls:
        return ""
    names = filter(None, map(_graphql_name, calls))
    listed = well_formed(", ".join(names))
    if len(listed) <= _LONGEST_NAME:
        return listed
    # Whole words only: a secret that is cut in two is no longer recognised, and so not masked.
    whole_words, _, _ = listed[:_LONGEST_NAME].rpartition(" ")
    return whole_words + " …"


def _is_grpc(exchange: Exchange) -> bool:
    return exchange.request.content_type.startswith("application/grpc")


def _graphql_calls(exchange: Exchange) -> list[dict[str, Any]]:
    request = exchange.request
    if request.mime == "application/graphql":
        return [{"query": Content.of(request).text}]
    if b'"query"' in request.body.data or b'"operationName"' in request.body.data:
        return _json_objects(request)
    if "query=" in exchange.url or "operationName=" in exchange.url:
        return [dict(form_pairs(exchange.target.query))]
    return []


def _json_objects(message: Message) -> list[dict[str, Any]]:
    """Return the object that the body is, or the objects of a batch."""
    document = Json.read(Content.of(message))
    if document is None:
        return []
    items = document.value if isinstance(document.value, list) else [document.value]
    return [item for item in items if isinstance(item, dict)]


def _graphql_name(call: dict[str, Any]) -> str:
    name = call.get("operationName")
    if not isinstance(name, str):
        name = ""
    query = call.get("query")
    if not isinstance(query, str):
        is_persisted = "extensions" in call or "variables" in call
        return f"persisted {name}" if name and is_persisted else ""

    operation_type = "query"
    match = _OPERATION.match(_COMMENT.sub("", query))
    if match:
        operation_type = match["type"] or operation_type
        name = name or match["name"] or match["field"]
    if not name:
        return ""
    return f"{operation_type} {name}"


def errors(exchange: Exchange) -> list[str]:
    """Return a gRPC status other than OK, or the messages in a GraphQL response's `errors`."""
    if _is_grpc(exchange):
        return _grpc_errors(exchange.response)
    if b'"errors"' not in exchange.response.body.data:
        return []
    messages: list[str] = []
    for result in _json_objects(exchange.response):
        listed = result.get("errors")
        if isinstance(listed, list):
            messages += map(_error_message, listed)
    return messages


def _error_message(error: Any) -> str:
    if isinstance(error, dict) and "message" in error:
        return str(error["message"])
    return str(error)


def _grpc_errors(response: Message) -> list[str]:
    metadata = {name.lower(): value for name, value in response.headers + response.trailers}
    if "grpc-web" in response.mime:
        body = Grpc.read(Content.of(response))
        if body:
            metadata.update(body.trailers)
    status = metadata.get("grpc-status", "0")
    if status == "0":
        return []
    parts = (f"grpc-status {status}", _GRPC_STATUSES.get(status), unquote(metadata.get("grpc-message", "")))
    return [" ".join(filter(None, parts))]
