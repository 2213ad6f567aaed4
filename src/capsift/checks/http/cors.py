"""Cross-origin requests that the browser blocked."""

from collections import defaultdict
from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import Exchange, Message
from capsift.wording import quoted

from .context import HttpContext, request_finding

_SAFELISTED_METHODS = ("GET", "HEAD", "POST")


@check(HTTP_CHECKS, "cors_preflight", order=70, kinds=["cors_preflight"])
def failed_preflights(traffic: HttpContext) -> Iterator[Finding]:
    answered = [row for row in traffic.rows if row.method == "OPTIONS" and row.status]
    failures = defaultdict(list)
    for row, exchange in traffic.with_headers(answered):
        reason = _why_preflight_failed(exchange)
        if reason:
            failures[row.endpoint, reason].append(row)
    for (endpoint, reason), rows in failures.items():
        yield request_finding("cors_preflight", "high", f"The CORS preflight {endpoint} failed: {reason}.", rows)


def _why_preflight_failed(exchange: Exchange) -> str:
    """Return the reason as a clause, or an empty string if the exchange is not a preflight or succeeded."""
    method = exchange.request.header("access-control-request-method")
    origin = exchange.request.header("origin")
    if not method:
        return ""
    if exchange.status and exchange.status >= 300:
        return f"it answered {exchange.status}"
    if not _allows_origin(exchange.response, origin):
        return f"Access-Control-Allow-Origin does not allow {quoted(origin)}"
    if not _allows_method(exchange.response, method):
        return f"Access-Control-Allow-Methods lacks {quoted(method)}"
    refused = _refused_headers(exchange)
    if refused:
        return f"Access-Control-Allow-Headers lacks {quoted(', '.join(refused))}"
    return ""


def _allows_origin(response: Message, origin: str) -> bool:
    allowed = response.all_headers("access-control-allow-origin")
    # Browsers refuse a response that has this header more than once.
    return len(allowed) == 1 and allowed[0] in ("*", origin)


def _allows_method(response: Message, method: str) -> bool:
    allowed = _header_items(response, "access-control-allow-methods")
    return method.upper() in _SAFELISTED_METHODS or method.lower() in allowed or "*" in allowed


def _refused_headers(preflight: Exchange) -> list[str]:
    allowed = _header_items(preflight.response, "access-control-allow-headers")
    refused = _header_items(preflight.request, "access-control-request-headers") - allowed
    if "*" in allowed:
        refused &= {"authorization"}  # the one header that the wildcard does not cover
    return sorted(refused)


def _header_items(message: Message, name: str) -> set[str]:
    """Return the items of a comma-separated header, in lower case."""
    items = ",".join(message.all_headers(name)).lower().split(",")
    return {item.strip() for item in items if item.strip()}


@check(HTTP_CHECKS, "cors_blocked", order=80, kinds=["cors_blocked"])
def blocked_responses(traffic: HttpContext) -> Iterator[Finding]:
    """Report responses that the server sent but the browser withheld from the page."""
    answered = [row for row in traffic.rows if row.is_api and row.status and row.method != "OPTIONS"]
    blocked = defaultdict(list)
    for row, exchange in traffic.with_headers(answered):
        if _is_blocked(exchange):
            blocked[row.host, exchange.request.header("origin")].append(row)
    for (host, origin), rows in blocked.items():
        summary = (
            f"Responses of {quoted(host)} have no Access-Control-Allow-Origin that lets {quoted(origin)} read them."
        )
        yield request_finding("cors_blocked", "high", summary, rows, confidence="likely")


def _is_blocked(exchange: Exchange) -> bool:
    origin = exchange.request.header("origin")
    url = exchange.target
    is_cross_origin = origin and origin != f"{url.scheme}://{url.address}"
    if not is_cross_origin or exchange.request.header("sec-fetch-mode") != "cors":
        return False
    # The browser judges a 304 by the cached response's headers, which the capture does not show.
    if not exchange.response.headers or exchange.status == 304:
        return False
    return not _allows_origin(exchange.response, origin)
