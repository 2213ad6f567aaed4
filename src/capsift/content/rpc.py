"""GraphQL and gRPC calls, which have names of their own and report failure with status 200."""

import re
from typing import Any

from capsift.model import Exchange, Message

from .decoders.grpc import Grpc
from .decoders.json import Json
from .field import Content
from .forms import form_pairs, unquote
from .text import well_formed

_OPERATION = re.compile(r"\s*+(?:(query|mutation|subscription)\b\s*+(\w*+)[^{]*+)?\{\s*+(\w*)")
_GRPC_NAMES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED "
    "RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS "
    "UNAUTHENTICATED"
)
_GRPC_STATUSES = {str(code): name for code, name in enumerate(_GRPC_NAMES.split())}
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)


def operation(exchange: Exchange) -> str:
    """`mutation Pay` or `shop.Orders/Create`; the operations of a batch are joined. Empty for other requests."""
    request = exchange.request
    if request.content_type.startswith("application/grpc"):
        return exchange.target.path.lstrip("/")
    calls: Any = None
    if request.mime == "application/graphql":
        calls = {"query": Content.of(request).text}
    elif b'"query"' in request.body.data or b'"operationName"' in request.body.data:
        calls = document.value if (document := Json.read(Content.of(request))) else None
    elif "query=" in exchange.url or "operationName=" in exchange.url:
        calls = dict(form_pairs(exchange.target.query))
    if not calls:
        return ""
    names = (_name(call) for call in (calls if isinstance(calls, list) else [calls]) if isinstance(call, dict))
    listed = well_formed(", ".join(filter(None, names)))
    # Whole words only: a secret that is cut in two is no longer recognised, and so not masked.
    return listed if len(listed) <= 200 else listed[:200].rpartition(" ")[0] + " …"


def _name(call: dict[str, Any]) -> str:
    query, given = call.get("query"), call.get("operationName")
    given = given if isinstance(given, str) else ""
    if not isinstance(query, str):
        return f"persisted {given}" if given and ("extensions" in call or "variables" in call) else ""
    match = _OPERATION.match(_COMMENT.sub("", query))
    name = given or (match and (match[2] or match[3]))
    return f"{(match and match[1]) or 'query'} {name}" if name else ""


def errors(exchange: Exchange) -> list[str]:
    """A gRPC status other than OK, or the messages in a GraphQL response's `errors`."""
    if exchange.request.content_type.startswith("application/grpc"):
        return _grpc_errors(exchange.response)
    if b'"errors"' not in exchange.response.body.data or not (document := Json.read(Content.of(exchange.response))):
        return []
    results = document.value if isinstance(document.value, list) else [document.value]
    found = (result.get("errors") for result in results if isinstance(result, dict))
    listed = (error for errors in found if isinstance(errors, list) for error in errors)
    return [str(error.get("message", error) if isinstance(error, dict) else error) for error in listed]


def _grpc_errors(response: Message) -> list[str]:
    fields = {name.lower(): value for name, value in response.headers + response.trailers}
    if "grpc-web" in response.mime and (body := Grpc.read(Content.of(response))):
        fields.update(body.trailers)
    status = fields.get("grpc-status", "0")
    said = (f"grpc-status {status}", _GRPC_STATUSES.get(status), unquote(fields.get("grpc-message", "")))
    return [] if status == "0" else [" ".join(filter(None, said))]
