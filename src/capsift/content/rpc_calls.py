"""The names of GraphQL and RPC calls, and the failures that GraphQL and gRPC report with status 200."""

import re
from typing import Any

from capsift.model import Exchange, Message
from capsift.wording import whole_words

from .decoder_input import Content
from .decoders.grpc import Grpc
from .decoders.json import Json
from .form_syntax import form_pairs, unquote
from .text import well_formed

SELECTORS = ("operationName", "method", "soapaction", "x-amz-target")
"""The parameters and headers in which a call gives its name."""

_LONGEST_NAME = 200
_METHOD_NAME = re.compile(r"[\w$./:-]{1,100}")
# `<methodCall><methodName>wp.getPosts`, with a group for `wp.getPosts`.
_XML_RPC_METHOD = re.compile(r"<methodCall\b[^<>]*>\s*<methodName>\s*([^<\s]+)")
# `<soap:Body><m:GetUser`, with a group for `GetUser`.
_SOAP_BODY_ELEMENT = re.compile(r"<(?:[\w.-]+:)?Body\b[^<>]*>\s*<(?:[\w.-]+:)?([\w.-]+)")
# `; action="urn:GetUser"` in a Content-Type, with a group for `urn:GetUser`.
_SOAP_ACTION_PARAMETER = re.compile(r';\s*action="?([^";]+)')
# A `<`, perhaps after a byte-order mark.
_XML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<")
# The start of a GraphQL document, up to its first field. A query may leave out its type and its name.
_OPERATION = re.compile(
    r"\s*+(?:(?P<type>query|mutation|subscription)\b\s*+(?P<name>\w*+)[^{]*+)?"  # `query GetUser($id: ID!) `
    r"\{\s*+(?P<field>\w*+)"  # `{ user`
    r"(?!\s*+[=!]|\.\w)"  # not a selector of Prometheus, Loki or Tempo, such as `{job="api"}`
)
# A named operation after a fragment or another operation, with groups for its type and its name.
_LATER_OPERATION = re.compile(r"\}\s*+(query|mutation|subscription)\s++(\w++)\s*+[({@]")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
_GRPC_NAMES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS PERMISSION_DENIED "
    "RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS "
    "UNAUTHENTICATED"
)
_GRPC_STATUSES = {str(code): name for code, name in enumerate(_GRPC_NAMES.split())}


def operation(exchange: Exchange) -> str:
    """Return a name such as `mutation Pay` or `shop.Orders/Create`, or an empty string for any other request.

    It knows GraphQL, gRPC, JSON-RPC, XML-RPC, SOAP and AWS's X-Amz-Target.
    The operations of a batch are joined with commas.
    """
    if _is_grpc(exchange):
        return exchange.target.path.lstrip("/")
    names = _graphql_names(exchange) or _rpc_methods(exchange.request)
    if not names:
        return ""
    return whole_words(well_formed(", ".join(names)), _LONGEST_NAME)


def _is_grpc(exchange: Exchange) -> bool:
    return exchange.request.content_type.startswith("application/grpc")


def _rpc_methods(request: Message) -> list[str]:
    """Return the distinct methods that an XML-RPC, SOAP, AWS or JSON-RPC request calls."""
    if not request.body.data:
        return []
    distinct = dict.fromkeys(_methods_as_sent(request))
    return [method for method in distinct if _METHOD_NAME.fullmatch(method)]


def _methods_as_sent(request: Message) -> list[str]:
    if _XML_START.match(request.body.data):
        return [_xml_method(request)]
    if "x-amz-json" in request.content_type:
        return [request.header("x-amz-target")]
    if b'"method"' in request.body.data:
        return [call["method"] for call in _json_objects(request) if _is_json_rpc(call)]
    return []


def _is_json_rpc(call: dict[str, Any]) -> bool:
    is_version_1 = "params" in call and "id" in call
    return isinstance(call.get("method"), str) and ("jsonrpc" in call or is_version_1)


def _xml_method(request: Message) -> str:
    """Return the method of an XML-RPC or SOAP call, or an empty string for other XML."""
    action = _soap_action(request)
    if action:
        return re.split(r"[/#:]", action.rstrip("/"))[-1]  # the last part of the URI
    text = Content.of(request).text
    match = _XML_RPC_METHOD.search(text)
    if not match and "Envelope" in text:
        match = _SOAP_BODY_ELEMENT.search(text)
    return match[1] if match else ""


def _soap_action(request: Message) -> str:
    """Return the action's URI. SOAP 1.2 has it in the Content-Type, and SOAP 1.1 in a header of its own."""
    parameter = _SOAP_ACTION_PARAMETER.search(request.content_type)
    if parameter:
        return parameter[1]
    return request.header("soapaction").strip('" ')


def _graphql_names(exchange: Exchange) -> list[str]:
    names = map(_graphql_name, _graphql_calls(exchange))
    return [name for name in names if name]


def _graphql_calls(exchange: Exchange) -> list[dict[str, Any]]:
    """Return what may be GraphQL calls, in the shape of their JSON: from the body, or from the URL's query."""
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
    """Return a name such as `query GetUser` or `persisted GetUser`, or an empty string if the call has none."""
    chosen_name = call.get("operationName")
    if not isinstance(chosen_name, str):
        chosen_name = ""
    document = call.get("query")
    if isinstance(document, str):
        return _name_in_document(document, chosen_name)
    # A persisted call sends no document, so its type is unknown.
    is_persisted = "extensions" in call or "variables" in call
    return f"persisted {chosen_name}" if chosen_name and is_persisted else ""


def _name_in_document(document: str, chosen_name: str) -> str:
    """Return the type and name of the chosen operation or, if none is chosen, of the document's first."""
    types_by_name = _operation_types(_COMMENT.sub("", document))
    if not types_by_name:  # the text was not recognised as GraphQL
        return f"query {chosen_name}" if chosen_name else ""
    first_name, first_type = next(iter(types_by_name.items()))
    if chosen_name:
        return f"{types_by_name.get(chosen_name, first_type)} {chosen_name}"
    return f"{first_type} {first_name}" if first_name else ""


def _operation_types(document: str) -> dict[str, str]:
    """Return the type of each operation in a GraphQL document, by name and in order."""
    types = {}
    first = _OPERATION.match(document)
    if first:
        name = first["name"] or first["field"]  # an anonymous operation is called after its first field
        types[name] = first["type"] or "query"
    if first or document.lstrip().startswith("fragment"):
        for operation_type, name in _LATER_OPERATION.findall(document):
            types[name] = operation_type
    return types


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
