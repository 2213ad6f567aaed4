"""Session cookies that the browser did not send, and why."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.findings import Finding
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import domain_matches, path_matches, request_cookies
from capsift.content.domains import is_loopback, site_of
from capsift.model import Exchange, Url
from capsift.provenance.cookies import Cookie, Jar
from capsift.provenance.timeline import in_time_order
from capsift.redaction.names import is_session_cookie
from capsift.wording import quoted

from .context import REJECTED, HttpContext, request_finding

_LOGIN_PAGE = re.compile(r"(?i)log-?in|sign-?in")
_OMITTED_BY_CLIENT = "the client left it out, as fetch does across origins without credentials"
_MAX_DENIED_REQUESTS_EXAMINED = 100


class _MissingCookie(NamedTuple):
    cookie: Cookie
    reason: str
    request_index: int


@check(HTTP_CHECKS, "cookie_not_sent", order=40, kinds=["cookie_not_sent"])
def cookies_not_sent(traffic: HttpContext) -> Iterator[Finding]:
    """Report cookies that were set but not sent.

    Only requests that were denied count: if the server did not need the cookie, nothing went wrong.
    """
    by_name_and_reason = grouped(_missing_cookies(traffic), lambda missing: (missing.cookie.name, missing.reason))
    for group in by_name_and_reason.values():
        cookie = group[0].cookie
        rows = [traffic.by_index[missing.request_index] for missing in group]
        setters = [event.exchange for event in cookie.events if event.exchange is not None]
        summary = (
            f"The cookie {quoted(cookie.name)} was set by request {setters[0]} but not sent to {rows[0].endpoint}, "
            f"which answered {rows[0].outcome}: {group[0].reason}."
        )
        yield request_finding("cookie_not_sent", "high", summary, rows, confidence="likely", set_by=setters[0])


def _missing_cookies(traffic: HttpContext) -> list[_MissingCookie]:
    """Replay the capture through a cookie jar, and compare the jar with what each denied request sent."""
    jar = Jar()
    missing: list[_MissingCookie] = []
    examined = 0
    for when, side, exchange in in_time_order(traffic.store):
        if side == "response":
            jar.receive(exchange, when.time)
        elif examined < _MAX_DENIED_REQUESTS_EXAMINED and exchange.index in traffic.by_index and _was_denied(exchange):
            examined += 1
            for cookie in jar.cookies:
                jar.age(cookie, when.time)  # expires the cookie if it is due
            missing += _missing_from(exchange, jar)
    return missing


def _was_denied(exchange: Exchange) -> bool:
    """Return whether a request that relied on cookies was rejected, or redirected to a login page."""
    if exchange.request.header("authorization") or exchange.method == "OPTIONS":
        return False
    if exchange.status in REJECTED:
        return True
    leads_to_login = bool(_LOGIN_PAGE.search(exchange.response.header("location")))
    return leads_to_login and not _LOGIN_PAGE.search(exchange.target.path)


def _missing_from(exchange: Exchange, jar: Jar) -> Iterator[_MissingCookie]:
    """Yield the possible session cookies in the jar that the request did not send, each with the reason."""
    sent = dict(request_cookies(exchange.request))
    has_session = any(is_session_cookie(name, value) for name, value in sent.items())
    for cookie in jar.cookies:
        if cookie.name in sent or not _may_hold_session(cookie):
            continue
        reason = _why_not_sent(cookie, exchange)
        # A request that did carry a session cookie is unlikely to have failed for lack of another. That other one is
        # reported only if it belongs to exactly this host and a browser rule blocked it.
        if has_session and (reason == _OMITTED_BY_CLIENT or cookie.domain != exchange.target.host):
            continue
        if reason:
            yield _MissingCookie(cookie, reason, exchange.index)


def _may_hold_session(cookie: Cookie) -> bool:
    if cookie.events[-1].kind == "delete":
        return False
    if cookie.setting and "httponly" in cookie.setting.attributes:
        return True
    return is_session_cookie(cookie.name, _latest_value(cookie))


def _latest_value(cookie: Cookie) -> str:
    for event in reversed(cookie.events):
        if event.value:
            return event.value
    return ""


def _why_not_sent(cookie: Cookie, exchange: Exchange) -> str:
    """Return why the cookie was not sent, as a clause, or an empty string if it belongs to another site."""
    url = exchange.target
    last_event = cookie.events[-1]
    if last_event.kind == "reject":
        if last_event.host != url.host:
            return ""
        return "its Domain is not the host that set it, so the browser refused it"
    if site_of(url.host) != site_of(cookie.domain) or not cookie.setting:
        return ""
    if last_event.kind == "expire":
        return "it had expired"
    if cookie.setting.host_only and url.host != cookie.domain:
        return "it has no Domain, so it belongs to the host that set it alone"
    if not domain_matches(url.host, cookie.domain):
        return "its Domain does not cover this host"
    if not path_matches(url.path, cookie.path):
        return f"its Path is {quoted(cookie.path)}"
    attributes = cookie.setting.attributes
    if "secure" in attributes and not url.secure and not is_loopback(url.host):
        return "it is Secure and the request is plain HTTP"
    return _same_site_reason(attributes, exchange) or _OMITTED_BY_CLIENT


def _same_site_reason(attributes: dict[str, str], exchange: Exchange) -> str:
    """Return why SameSite kept the cookie back, or an empty string if it did not."""
    same_site = attributes.get("samesite", "lax").lower()
    if same_site == "none":
        return "" if "secure" in attributes else "SameSite=None without Secure is refused by browsers"
    if not _is_cross_site(exchange):
        return ""
    if same_site == "strict":
        return "the request is cross-site and the cookie is SameSite=Strict"
    # A Lax cookie is still sent with a top-level navigation.
    if exchange.method == "GET" and exchange.request.header("sec-fetch-mode") == "navigate":
        return ""
    return "the request is cross-site and the cookie is SameSite=Lax"


def _is_cross_site(exchange: Exchange) -> bool:
    fetch_site = exchange.request.header("sec-fetch-site")
    if fetch_site:
        return fetch_site == "cross-site"
    origin = Url.parse(exchange.request.header("origin")).host
    return bool(origin) and site_of(origin) != site_of(exchange.target.host)
