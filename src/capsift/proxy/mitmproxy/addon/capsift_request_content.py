"""Reads from a request what mocks are matched by: its operations, and the values that it sends."""

import hashlib
import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl

_GRAPHQL_COMMENT = re.compile(r"^[ \t]*#.*", re.MULTILINE)
# As in `mutation Pay`, at the start of a GraphQL document or after a fragment.
_NAMED_OPERATION = re.compile(r"(?:\A|\})\s*(?:query|mutation|subscription)\s+(\w+)")
# An operation without a name goes by its first field, as it does in capsift's lists.
_FIRST_FIELD = re.compile(r"\{\s*(\w+)")
# As in `application/soap+xml; action="urn:Pay"`. A multipart type nests that in a quoted parameter, where it is
# written `action=\"urn:Pay\"`.
_ACTION_PARAMETER = re.compile(r';\s*action=\\?"?([^";\\]+)', re.IGNORECASE)
# As in `<methodCall><methodName>wp.getPosts`, with a group for `wp.getPosts`.
_XML_RPC_METHOD = re.compile(rb"<methodCall\b[^<>]*>\s*<methodName>\s*([^<\s]+)")
# As in `<soap:Body><m:GetUser`, with a group for `GetUser`.
_SOAP_BODY_ELEMENT = re.compile(rb"<(?:[\w.-]+:)?Body\b[^<>]*>\s*<(?:[\w.-]+:)?([\w.-]+)")
_MAX_DEPTH = 32


def may_name_operation(content_type: str) -> bool:
    """Return whether a request body of this type can hold a GraphQL or JSON-RPC call."""
    media_type = content_type.partition(";")[0].strip().lower()
    return media_type in ("", "text/plain", "application/graphql") or media_type.endswith(("/json", "+json"))


def grpc_operations(path: str) -> list[str]:
    """Return the names of a gRPC call: `shop.Orders/Create`, and `Create`."""
    return [path.lstrip("/"), path.rpartition("/")[2]]


class Call:
    """The query, headers and body of a request, live or recorded, parsed so that requests can be compared.

    It is one HTTP request, which may hold several GraphQL or JSON-RPC calls as a batch.
    """

    def __init__(self, query: str, content_type: str, body: bytes, headers: dict[str, str]) -> None:
        self.headers = headers
        """By name in lower case. The values of a repeated header are joined by commas."""
        self._query = parse_qsl(query, keep_blank_values=True)
        self._content_type = content_type.lower()
        self._body = body

    @classmethod
    def of(cls, request: Any) -> "Call":
        query = request.path.partition("?")[2]
        headers = {name.lower(): value for name, value in request.headers.items()}
        return cls(query, headers.get("content-type", ""), request.get_content(strict=False) or b"", headers)

    @cached_property
    def _document(self) -> Any:
        """The body as JSON, or None."""
        try:
            return json.loads(self._body)
        except (ValueError, RecursionError):
            return None

    @cached_property
    def operations(self) -> list[str]:
        """The names of its GraphQL operations or JSON-RPC methods. A batch has several."""
        names = [_operation_name(call) for call in self._call_objects() if isinstance(call, dict)]
        return [name for name in names if name]

    def _call_objects(self) -> list[Any]:
        """Return each call in the form that it has in a JSON body, such as `{"query": "{ me }"}`."""
        if isinstance(self._document, list):  # a batch
            return self._document
        if self._content_type.startswith("application/graphql") and self._document is None:  # a bare GraphQL document
            return [{"query": self._body.decode(errors="replace")}]
        if not self._body:  # a GET, with the call in its query string
            return [dict(self._query)]
        return [self._document]

    @cached_property
    def action(self) -> str:
        """The operation in the header that AWS, SOAP 1.2 or SOAP 1.1 defines for it, or an empty string."""
        if "x-amz-target" in self.headers:
            return self.headers["x-amz-target"]
        parameter = _ACTION_PARAMETER.search(self.headers.get("content-type", ""))
        if parameter:
            return parameter[1]
        return self.headers.get("soapaction", "").strip('" ')

    @cached_property
    def xml_method(self) -> bytes:
        """The method in an XML-RPC or SOAP body, or nothing. Many SOAP services have one action for all methods."""
        if self._document is not None:
            return b""
        match = _XML_RPC_METHOD.search(self._body)
        if not match and b"Envelope" in self._body:
            match = _SOAP_BODY_ELEMENT.search(self._body)
        return match[1] if match else b""

    @cached_property
    def rpc_ids(self) -> dict[str, str]:
        """The id of each JSON-RPC call as JSON text, by its place: `$.id`, or in a batch `$[0].id` and so on."""
        call_by_place = {"$": self._document}
        if isinstance(self._document, list):
            call_by_place = {f"$[{number}]": call for number, call in enumerate(self._document)}
        return {
            f"{place}.id": json.dumps(call["id"])
            for place, call in call_by_place.items()
            if _is_json_rpc(call) and call.get("id") is not None
        }

    @cached_property
    def values(self) -> frozenset[tuple[str, str]]:
        """Each value of the query and the body, after its place: `("?page", "2")`, `("$.items[0].id", "7")`.

        A body that is not JSON or a form counts as one value.
        """
        values = [(f"?{name}", value) for name, value in self._query]
        values += self._body_values()
        # An id only numbers its call, and says nothing of what is asked.
        return frozenset((place, value) for place, value in values if place not in self.rpc_ids)

    def _body_values(self) -> list[tuple[str, str]]:
        if not self._body:
            return []
        if self._document is not None:
            return list(_leaves(self._document, "$", depth=0))
        if "x-www-form-urlencoded" in self._content_type:
            return parse_qsl(self._body.decode("latin-1"), keep_blank_values=True)
        return [("body", hashlib.sha256(self._body).hexdigest())]

    @cached_property
    def places(self) -> frozenset[str]:
        return frozenset(place for place, _ in self.values)


def _is_json_rpc(call: Any) -> bool:
    """Return whether the value is a JSON-RPC call. Version 1 has no `jsonrpc` member, and is known by its others."""
    return isinstance(call, dict) and ("jsonrpc" in call or call.keys() >= {"method", "params", "id"})


def _operation_name(call: dict[str, Any]) -> str:
    """Return the JSON-RPC method or GraphQL operation that the object calls, or an empty string."""
    if _is_json_rpc(call):
        return str(call.get("method", ""))
    name = call.get("operationName")
    if name and isinstance(name, str):
        return name
    query = call.get("query")
    if not isinstance(query, str):
        return ""
    query = _GRAPHQL_COMMENT.sub("", query)
    match = _NAMED_OPERATION.search(query) or _FIRST_FIELD.search(query)
    return match[1] if match else ""


def _leaves(node: Any, place: str, depth: int) -> Iterator[tuple[str, str]]:
    if depth > _MAX_DEPTH:
        return
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _leaves(child, f"{place}.{key}", depth + 1)
    elif isinstance(node, list):
        for number, child in enumerate(node):
            yield from _leaves(child, f"{place}[{number}]", depth + 1)
    else:
        yield place, repr(node)
