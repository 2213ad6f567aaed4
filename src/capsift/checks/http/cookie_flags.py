"""Session cookies that lack the Secure or the HttpOnly flag."""

from collections import defaultdict
from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.grouping import distinct
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import response_cookies
from capsift.model import Exchange
from capsift.redaction.secret_names import is_session_cookie
from capsift.store import lookups
from capsift.wording import listed, quoted

from .context import HttpContext
from .cookie_rules import is_deletion
from .request_findings import request_finding

_MAX_COOKIES_SHOWN = 5


@check(HTTP_CHECKS, "cookie_flags", order=200, kinds=["cookie_flags"])
def weak_cookies(traffic: HttpContext) -> Iterator[Finding]:
    setter_indexes = lookups.setting_cookies(traffic.store)
    setters = [row for row in traffic.rows if row.idx in setter_indexes]
    rows_by_host = defaultdict(list)
    cookies_by_host: dict[str, list[str]] = defaultdict(list)
    for row, exchange in traffic.with_headers(setters):
        descriptions = list(_describe_weak_cookies(exchange))
        if descriptions:
            rows_by_host[row.host].append(row)
            cookies_by_host[row.host] += descriptions
    for host, rows in rows_by_host.items():
        cookies = distinct(cookies_by_host[host])
        noun = "cookie" if len(cookies) == 1 else "cookies"
        summary = f"{quoted(host)} sets the session {noun} {listed(cookies, most=_MAX_COOKIES_SHOWN)}."
        yield request_finding("cookie_flags", "low", summary, rows, call="cookie_map()")


def _describe_weak_cookies(exchange: Exchange) -> Iterator[str]:
    expected = ["Secure", "HttpOnly"] if exchange.target.secure else ["HttpOnly"]
    for cookie in response_cookies(exchange.response):
        missing = [flag for flag in expected if flag.lower() not in cookie.attributes]
        if missing and is_session_cookie(cookie.name, cookie.value) and not is_deletion(cookie, exchange):
            yield f"{quoted(cookie.name)} without {' or '.join(missing)}"
