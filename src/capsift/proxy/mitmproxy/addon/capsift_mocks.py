"""Chooses the inline mock that answers a request, and makes responses. A mock is a `capsift.proxy.rules.Mock`."""

from collections.abc import Iterable, Sequence
from typing import Any

import capsift_cors as cors  # type: ignore[import-not-found]
from capsift_http2_requests import is_grpc  # type: ignore[import-not-found]
from capsift_request_content import Call, grpc_operations, may_name_operation  # type: ignore[import-not-found]
from capsift_url_matching import matches  # type: ignore[import-not-found]
from mitmproxy import http  # type: ignore[import-not-found]

Json = dict[str, Any]

STATUSES_WITHOUT_BODY = (204, 304)


def may_answer(mock: Json, request: Any) -> bool:
    """Return whether the mock may answer the request, as far as the request's line and headers tell.

    The mock's location (`from`), method and operation must each fit the request, and a blank one fits any request.
    For a CORS preflight the operation is ignored, and the mock's method may be OPTIONS or the one that the preflight
    asks about. Except in gRPC, the headers only tell whether the request could name an operation. `has_operation`
    checks which operation it names, once its body has arrived.
    """
    if not matches(mock["from"], request):
        return False
    preflighted = cors.preflighted_method(request)
    if preflighted:
        return mock["method"] in ("", "OPTIONS", preflighted)
    if mock["method"] not in ("", request.method):
        return False
    if not mock["operation"]:
        return True
    if is_grpc(request):
        return mock["operation"] in grpc_operations(request.path)
    return bool(may_name_operation(request.headers.get("content-type", "")))


def has_operation(mock: Json, request: Any, call: Call) -> bool:
    """Return whether a request that passed `may_answer`, and is now complete, calls the mock's operation, if any."""
    if not mock["operation"]:
        return True
    if is_grpc(request):
        return True  # its operation is in its path, which `may_answer` has checked
    return mock["operation"] in call.operations


def mock_response(mock: Json, request: Any) -> Any:
    response = make_response(request, mock["status"], mock["headers"], mock["body"].encode())
    if "access-control-allow-origin" not in response.headers and cors.is_trusted(request, mock["sites"]):
        cors.allow_reading(request, response)
    return response


def make_response(request: Any, status: int, headers: Iterable[Sequence[str]], body: bytes) -> Any:
    """Return a response with a Content-Length and a body, as far as its status and the request's method allow them.

    capsift has already checked the headers, and removed those that frame a body. Only a recorded response to HEAD
    brings its own Content-Length.
    """
    response = http.Response.make(status)
    response.headers = to_headers(headers)
    if status in STATUSES_WITHOUT_BODY:
        return response
    response.headers.setdefault("Content-Length", str(len(body)))
    if request.method != "HEAD":
        response.raw_content = body
    return response


def to_headers(pairs: Iterable[Sequence[str]]) -> Any:
    return http.Headers([(name.encode(), value.encode()) for name, value in pairs])
