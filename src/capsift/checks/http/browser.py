"""Where the browser's own rules got in the way: cookies, CORS and redirects."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from capsift.checks.findings import Finding
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import domain_matches, path_matches, request_cookies
from capsift.content.domains import is_loopback, site_of
from capsift.model import REDIRECTS, Exchange, Message, Url
from capsift.provenance.cookies import Cookie, Jar
from capsift.provenance.timeline import in_time_order
from capsift.redaction.names import is_session_cookie
from capsift.store.summaries import RequestSummary
from capsift.wording import quoted

from .context import REJECTED, HttpContext, finding

_LOGIN_PAGE = re.compile(r"(?i)log-?in|sign-?in")
_SIMPLE_METHODS = ("GET", "HEAD", "POST")
_LEFT_OUT = "the client left it out, as fetch does across origins without credentials"
_MOST_EXAMINED = 100
_LOOP_VISITS, _LONG_CHAIN = 3, 10


@check(HTTP_CHECKS, "cookie_not_sent", order=40, kinds=["cookie_not_sent"])
def cookies_not_sent(traffic: HttpContext) -> Iterator[Finding]:
    """Only for requests that were turned away: a cookie that nobody missed is no fault."""
    jar, missed, examined = Jar(), [], 0
    for when, side, exchange in in_time_order(traffic.store):
        if side == "response":
            jar.receive(exchange, when.time)
        elif exchange.index in traffic.by_index and _was_turned_away(exchange):
            sent = dict(request_cookies(exchange.request))
            has_session = any(is_session_cookie(*pair) for pair in sent.items())
            examined += 1
            for cookie in jar.cookies if examined <= _MOST_EXAMINED else ():
                jar.age(cookie, when.time)
                why = "" if cookie.name in sent else _why_not_sent(cookie, exchange)
                # Beside a session cookie that did arrive, another host's cookie is not missed.
                if why and not (has_session and (why == _LEFT_OUT or cookie.domain != exchange.target.host)):
                    missed.append((cookie, why, traffic.by_index[exchange.index]))
    for (name, why), group in grouped(missed, lambda miss: (miss[0].name, miss[1])).items():
        rows = [row for _, _, row in group]
        setter = next(event.exchange for event in group[0][0].events if event.exchange is not None)
        summary = (
            f"The cookie {quoted(name)} was set by request {setter} but not sent to {rows[0].endpoint}, which "
            f"answered {rows[0].outcome}: {why}."
        )
        yield finding("cookie_not_sent", "high", summary, rows, "likely", set_by=setter)


def _was_turned_away(exchange: Exchange) -> bool:
    if exchange.request.header("authorization") or exchange.method == "OPTIONS":
        return False
    leads_to_login = bool(_LOGIN_PAGE.search(exchange.response.header("location")))
    return exchange.status in REJECTED or (leads_to_login and not _LOGIN_PAGE.search(exchange.target.path))


def _why_not_sent(cookie: Cookie, exchange: Exchange) -> str:
    url, last = exchange.target, cookie.events[-1]
    value = next((event.value for event in reversed(cookie.events) if event.value), "")
    is_http_only = bool(cookie.setting and "httponly" in cookie.setting.attributes)
    if last.kind == "delete" or not (is_session_cookie(cookie.name, value) or is_http_only):
        return ""
    if last.kind == "reject":
        return "its Domain is not the host that set it, so the browser refused it" if last.host == url.host else ""
    if site_of(url.host) != site_of(cookie.domain) or not cookie.setting:
        return ""
    attributes = cookie.setting.attributes
    same_site = attributes.get("samesite", "lax").lower()
    if last.kind == "expire":
        return "it had expired"
    if cookie.setting.host_only and url.host != cookie.domain:
        return "it has no Domain, so it belongs to the host that set it alone"
    if not domain_matches(url.host, cookie.domain):
        return "its Domain does not cover this host"
    if not path_matches(url.path, cookie.path):
        return f"its Path is {quoted(cookie.path)}"
    if "secure" in attributes and not url.secure and not is_loopback(url.host):
        return "it is Secure and the request is plain HTTP"
    if same_site == "none":
        return _LEFT_OUT if "secure" in attributes else "SameSite=None without Secure is refused by browsers"
    is_navigation = exchange.request.header("sec-fetch-mode") == "navigate" and exchange.method == "GET"
    if _is_cross_site(exchange) and (same_site == "strict" or not is_navigation):
        return f"the request is cross-site and the cookie is SameSite={'Strict' if same_site == 'strict' else 'Lax'}"
    return _LEFT_OUT


def _is_cross_site(exchange: Exchange) -> bool:
    if stated := exchange.request.header("sec-fetch-site"):
        return stated == "cross-site"
    origin = Url.parse(exchange.request.header("origin")).host
    return bool(origin) and site_of(origin) != site_of(exchange.target.host)


@check(HTTP_CHECKS, "cors_preflight", order=70, kinds=["cors_preflight"])
def failed_preflights(traffic: HttpContext) -> Iterator[Finding]:
    preflights = traffic.heads(row for row in traffic.rows if row.method == "OPTIONS" and row.status)
    faults = [(row, why) for row, head in preflights if (why := _preflight_fault(head))]
    for (endpoint, why), group in grouped(faults, lambda fault: (fault[0].endpoint, fault[1])).items():
        yield finding(
            "cors_preflight", "high", f"The CORS preflight {endpoint} failed: {why}.", [row for row, _ in group]
        )


@check(HTTP_CHECKS, "cors_blocked", order=80, kinds=["cors_blocked"])
def blocked_responses(traffic: HttpContext) -> Iterator[Finding]:
    """The server answered, and the browser kept the answer from the page."""
    blocked = []
    calls = (row for row in traffic.rows if row.is_api and row.status and row.method != "OPTIONS")
    for row, head in traffic.heads(calls):
        origin, url, response = head.request.header("origin"), head.target, head.response
        own_origin = f"{url.scheme}://{url.address}"
        is_cross_origin = head.request.header("sec-fetch-mode") == "cors" and origin not in ("", own_origin)
        if is_cross_origin and response.headers and row.status != 304 and not _allows(response, origin):
            blocked.append((row, origin))
    for (host, origin), group in grouped(blocked, lambda pair: (pair[0].host, pair[1])).items():
        summary = (
            f"Responses of {quoted(host)} have no Access-Control-Allow-Origin that lets {quoted(origin)} read them."
        )
        yield finding("cors_blocked", "high", summary, [row for row, _ in group], "likely")


def _allows(response: Message, origin: str) -> bool:
    return response.all_headers("access-control-allow-origin") in (["*"], [origin])


def _preflight_fault(exchange: Exchange) -> str:
    def listed(message: Message, name: str) -> set[str]:
        return {
            item.strip().lower()
            for value in message.all_headers(f"access-control-{name}")
            for item in value.split(",")
            if item.strip()
        }

    request, response = exchange.request, exchange.response
    if not (method := request.header("access-control-request-method")):
        return ""
    if (exchange.status or 0) >= 300:
        return f"it answered {exchange.status}"
    if not _allows(response, request.header("origin")):
        return f"Access-Control-Allow-Origin does not allow {quoted(request.header('origin'))}"
    if method.upper() not in _SIMPLE_METHODS and not {method.lower(), "*"} & listed(response, "allow-methods"):
        return f"Access-Control-Allow-Methods lacks {quoted(method)}"
    allowed = listed(response, "allow-headers")

    refused = listed(request, "request-headers") - allowed
    if "*" in allowed:
        refused &= {"authorization"}  # the one header that the wildcard does not cover
    return f"Access-Control-Allow-Headers lacks {quoted(', '.join(sorted(refused)))}" if refused else ""


@check(HTTP_CHECKS, "redirect_loop", order=90, kinds=["redirect_loop"])
def redirect_loops(traffic: HttpContext) -> Iterator[Finding]:
    awaited: dict[str, deque[list[RequestSummary]]] = {}
    chains = []
    for row in traffic.rows:
        waiting = awaited.get(row.url.partition("#")[0])
        chain = waiting.popleft() if waiting else []
        if row.status in REDIRECTS:
            if not chain:
                chains.append(chain)
            chain.append(row)
            with suppress(ValueError):
                target = urljoin(row.url, traffic.store.head(row.idx).response.header("location"))
                awaited.setdefault(target.partition("#")[0], deque()).append(chain)
    for chain in chains:
        # One return is how a site checks that its cookie was taken.
        place, visits = Counter(row.endpoint for row in chain).most_common(1)[0]
        same_url = Counter(row.url for row in chain).most_common(1)[0][1]
        if same_url >= _LOOP_VISITS or len(chain) >= _LONG_CHAIN:
            summary = f"{len(chain)} redirects in a row, from {chain[0].endpoint}" + (
                f", reach {place} {visits} times." if visits > 1 else "."
            )
            yield finding(
                "redirect_loop",
                "high" if chain[0].resource_class != "static_asset" else "low",
                summary,
                chain,
                redirects=len(chain),
            )
