"""Cross-origin requests that the browser blocked, by the CORS checks of the Fetch standard."""

from collections import defaultdict
from collections.abc import Iterator

from capsift.checks.findings import Finding, Severity
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.model import Exchange, Message, Url
from capsift.wording import quoted

from .background_requests import is_background
from .context import HttpContext
from .request_findings import request_finding

_SAFELISTED_METHODS = ("GET", "HEAD", "POST")


@check(HTTP_CHECKS, "cors_preflight", order=70, kinds=["cors_preflight"])
def failed_preflights(traffic: HttpContext) -> Iterator[Finding]:
    answered = [row for row in traffic.rows if row.method == "OPTIONS" and row.status]
    calls_with_credentials = _unanswered_calls_with_credentials(traffic)
    failures = defaultdict(list)
    for row, exchange in traffic.with_headers(answered):
        announced_method = exchange.request.header("access-control-request-method").upper()
        with_credentials = (announced_method, row.url) in calls_with_credentials
        reason = _why_preflight_failed(exchange, with_credentials)
        if reason:
            failures[row.endpoint, reason, _severity(exchange)].append(row)
    for (endpoint, reason, severity), rows in failures.items():
        yield request_finding("cors_preflight", severity, f"The CORS preflight {endpoint} failed: {reason}.", rows)


def _unanswered_calls_with_credentials(traffic: HttpContext) -> set[tuple[str, str]]:
    """Return the method and URL of each request that has cookies and got no answer, as a blocked one does.

    The rules are stricter for a request with cookies, but its preflight never has any. Only the blocked request shows
    them, if it was recorded.
    """
    unanswered = traffic.with_headers(row for row in traffic.rows if not row.status)
    return {(row.method.upper(), row.url) for row, call in unanswered if _has_credentials(call)}


def _severity(exchange: Exchange) -> Severity:
    return "low" if is_background(exchange) else "high"


def _has_credentials(exchange: Exchange) -> bool:
    """Return whether the request has cookies. To CORS, an Authorization header set by a script is no credential."""
    return bool(exchange.request.header("cookie"))


def _why_preflight_failed(exchange: Exchange, with_credentials: bool) -> str:
    """Return the reason as a clause, or an empty string if the exchange is not a preflight or succeeded."""
    method = exchange.request.header("access-control-request-method")
    if not method:
        return ""
    if exchange.status and exchange.status >= 300:
        return f"it answered {exchange.status}"
    return (
        _why_origin_is_refused(exchange, with_credentials)
        or _why_method_is_refused(exchange.response, method, with_credentials)
        or _why_headers_are_refused(exchange, with_credentials)
    )


def _why_origin_is_refused(exchange: Exchange, with_credentials: bool) -> str:
    origin = exchange.request.header("origin")
    allowed = exchange.response.all_headers("access-control-allow-origin")
    if len(allowed) > 1:
        return "Access-Control-Allow-Origin is sent more than once"
    if allowed not in (["*"], [origin]):
        return f"Access-Control-Allow-Origin does not allow {quoted(origin)}"
    if not with_credentials:
        return ""
    if allowed == ["*"]:
        return "Access-Control-Allow-Origin is *, which does not hold for a request with credentials (cookies)"
    if exchange.response.all_headers("access-control-allow-credentials") != ["true"]:
        return "the request has cookies, and Access-Control-Allow-Credentials is not true"
    return ""


def _why_method_is_refused(response: Message, method: str, with_credentials: bool) -> str:
    allowed = _header_items(response, "access-control-allow-methods")
    wildcard_applies = "*" in allowed and not with_credentials
    if method in _SAFELISTED_METHODS or method in allowed or wildcard_applies:
        return ""
    reason = f"Access-Control-Allow-Methods lacks {quoted(method)}"
    if method.lower() in _in_lower_case(allowed):
        reason += ", since methods are case-sensitive"
    return reason


def _why_headers_are_refused(preflight: Exchange, with_credentials: bool) -> str:
    allowed = _in_lower_case(_header_items(preflight.response, "access-control-allow-headers"))
    refused = _in_lower_case(_header_items(preflight.request, "access-control-request-headers")) - allowed
    if "*" in allowed and not with_credentials:
        refused &= {"authorization"}  # the one header that the wildcard does not cover
    if not refused:
        return ""
    names = ", ".join(sorted(refused))
    return f"Access-Control-Allow-Headers lacks {quoted(names)}"


def _in_lower_case(items: set[str]) -> set[str]:
    return {item.lower() for item in items}


def _header_items(message: Message, name: str) -> set[str]:
    """Return the items of a comma-separated header."""
    items = ",".join(message.all_headers(name)).split(",")
    return {item.strip() for item in items if item.strip()}


@check(HTTP_CHECKS, "cors_blocked", order=80, kinds=["cors_blocked"])
def blocked_responses(traffic: HttpContext) -> Iterator[Finding]:
    """Report responses that the server sent but the browser withheld from the page."""
    answered = [row for row in traffic.rows if row.is_api and row.status and row.method != "OPTIONS"]
    blocked = defaultdict(list)
    for row, exchange in traffic.with_headers(answered):
        if not _is_checked_by_browser(exchange):
            continue
        reason = _why_origin_is_refused(exchange, _has_credentials(exchange))
        if reason:
            blocked[row.host, exchange.request.header("origin"), reason, _severity(exchange)].append(row)
    for (host, origin, reason, severity), rows in blocked.items():
        summary = f"The browser kept responses of {quoted(host)} from {quoted(origin)}: {reason}."
        yield request_finding("cors_blocked", severity, summary, rows, confidence="likely")


def _is_checked_by_browser(exchange: Exchange) -> bool:
    """Return whether it is a cross-origin request in CORS mode, and the capture has the headers that were checked."""
    request = exchange.request
    if request.header("sec-fetch-mode") != "cors" or request.header("sec-fetch-site") in ("same-origin", "none"):
        return False
    origin = Url.parse(request.header("origin"))
    url = exchange.target
    is_same_origin = (origin.scheme, origin.host, origin.port) == (url.scheme, url.host, url.port)
    if is_same_origin or not request.header("origin"):
        return False
    # The browser judges a 304 by the cached response's headers, which the capture does not show.
    return bool(exchange.response.headers) and exchange.status != 304
