"""Lets a page from another origin read a mock's response."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit

from mitmproxy import http  # type: ignore[import-not-found]


def preflighted_method(request: Any) -> str:
    """Return the method that a preflight asks about, or an empty string for any other request."""
    if request.method != "OPTIONS" or "origin" not in request.headers:
        return ""
    method: str = request.headers.get("access-control-request-method", "")
    return method.upper()


def is_trusted(request: Any, sites: list[str]) -> bool:
    """Return whether the request's Origin is on this machine or one of the sites. With no sites, all are trusted."""
    if not sites:
        return True
    try:
        host = urlsplit(request.headers.get("origin", "")).hostname or ""
    except ValueError:
        return False
    if any(host == site or host.endswith(f".{site}") for site in [*sites, "localhost"]):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def preflight_response(request: Any) -> Any:
    """Return a response that allows all that the preflight asks for."""
    response = http.Response.make(204)
    response.headers.pop("content-length", None)
    _allow_origin(request, response)
    response.headers["Access-Control-Allow-Methods"] = request.headers["access-control-request-method"]
    if "access-control-request-headers" in request.headers:
        response.headers["Access-Control-Allow-Headers"] = request.headers["access-control-request-headers"]
    if "access-control-request-private-network" in request.headers:
        response.headers["Access-Control-Allow-Private-Network"] = "true"
    response.headers["Access-Control-Max-Age"] = "0"  # so that the permission ends with the mock
    return response


def allow_reading(request: Any, response: Any) -> None:
    """Let the request's page read the response and its headers."""
    if "origin" not in request.headers:
        return
    # With credentials, browsers take no `*` for the origin or for the headers.
    names = ", ".join(response.headers.keys())
    _allow_origin(request, response)
    if names:
        response.headers.setdefault("Access-Control-Expose-Headers", names)


def _allow_origin(request: Any, response: Any) -> None:
    response.headers["Access-Control-Allow-Origin"] = request.headers["origin"]
    response.headers["Access-Control-Allow-Credentials"] = "true"
    varies_by = [name.strip().lower() for name in response.headers.get("vary", "").split(",")]
    if "origin" not in varies_by:
        response.headers.add("Vary", "Origin")
