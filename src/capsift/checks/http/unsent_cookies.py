"""Session cookies that the browser did not send, and why."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import SetCookie, domain_matches, request_cookies, response_cookies
from capsift.content.host_names import site_of
from capsift.extract.credentials.http_form_outcome import LOGIN_PAGE
from capsift.model import Exchange, Url
from capsift.provenance.cookie_lives import Cookie, Jar
from capsift.provenance.message_order import in_time_order
from capsift.redaction.secret_names import is_session_cookie
from capsift.store.clients import Client
from capsift.store.reader import ExchangeStore
from capsift.wording import quoted

from .background_requests import is_background
from .context import DENIED_STATUSES, HttpContext
from .cookie_rules import why_kept_from_other_site, why_out_of_scope, why_refused
from .failure_classifier import Failure
from .request_findings import request_finding

_OMITTED_BY_CLIENT = "no cookie rule forbids it, so the client left it out, as fetch does without credentials"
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
        first_setter = _setter_indexes(cookie)[0]
        summary = (
            f"The cookie {quoted(cookie.name)} was set by request {first_setter} but not sent to {rows[0].endpoint}, "
            f"which answered {rows[0].outcome}: {group[0].reason}."
        )
        were_only_challenged = all(traffic.outcomes.failures.get(row.idx) is Failure.CHALLENGE for row in rows)
        severity: Severity = "low" if were_only_challenged else "high"
        yield request_finding("cookie_not_sent", severity, summary, rows, confidence="likely", set_by=first_setter)


def _missing_cookies(traffic: HttpContext) -> Iterator[_MissingCookie]:
    for denied, unsent in islice(_denied_requests_lacking_cookies(traffic), _MAX_DENIED_REQUESTS_EXAMINED):
        yield from _missing_from(traffic.store, denied, unsent)


def _denied_requests_lacking_cookies(traffic: HttpContext) -> Iterator[tuple[Exchange, list[Cookie]]]:
    """Replay the capture through a cookie jar for each client, and yield each denied request with what it left out.

    The cookies go on changing as the replay goes on, so they must be judged before the next request is taken.
    """
    jars: dict[Client, Jar] = defaultdict(Jar)
    for when, side, exchange in in_time_order(traffic.store):
        row = traffic.by_index.get(exchange.index)
        if row is None:
            continue
        jar = jars[traffic.client_of(row)]
        if side == "response":
            jar.receive(exchange, when.time)
        if side == "request" and _was_denied(exchange):
            unsent = _unsent_cookies(traffic, exchange, jar)
            for cookie in unsent:
                jar.age(cookie, when.time)  # expires the cookie if it is due
            if unsent:
                yield exchange, unsent


def _was_denied(exchange: Exchange) -> bool:
    """Return whether a request that relied on cookies was rejected, or redirected to a login page."""
    if exchange.request.header("authorization") or exchange.method == "OPTIONS":
        return False
    if exchange.status in DENIED_STATUSES:
        return not is_background(exchange)
    leads_to_login = bool(LOGIN_PAGE.search(exchange.response.header("location")))
    return leads_to_login and not LOGIN_PAGE.search(exchange.target.path) and not is_background(exchange)


def _missing_from(store: ExchangeStore, exchange: Exchange, unsent: list[Cookie]) -> Iterator[_MissingCookie]:
    """Yield the unsent cookies whose lack may be why the request was denied, each with why it was not sent."""
    sent = dict(request_cookies(exchange.request))
    has_session = any(is_session_cookie(name, value) for name, value in sent.items())
    for cookie in unsent:
        reason = _why_not_sent(store, cookie, exchange)
        if not reason:
            continue
        # A request that carried one session cookie hardly failed for lack of another, unless that one is meant for
        # exactly this host and a browser rule blocked it.
        is_blocked_for_this_host = reason != _OMITTED_BY_CLIENT and cookie.domain == exchange.target.host
        if is_blocked_for_this_host or not has_session:
            yield _MissingCookie(cookie, reason, exchange.index)


def _unsent_cookies(traffic: HttpContext, exchange: Exchange, jar: Jar) -> list[Cookie]:
    """Return the possible session cookies that the request's site has set, and that the request did not send."""
    sent = dict(request_cookies(exchange.request))
    site = site_of(exchange.target.host)
    unsent = []
    for cookie in jar.cookies:
        if cookie.name not in sent and _may_hold_session(cookie):
            setter = traffic.by_index[_setter_indexes(cookie)[-1]]
            if site_of(setter.host) == site:
                unsent.append(cookie)
    return unsent


def _may_hold_session(cookie: Cookie) -> bool:
    if cookie.events[-1].kind == "delete":
        return False
    if cookie.setting and "httponly" in cookie.setting.attributes:
        return True
    return is_session_cookie(cookie.name, _latest_value(cookie))


def _setter_indexes(cookie: Cookie) -> list[int]:
    """Return the indexes of the exchanges with a Set-Cookie for the cookie, the earliest first.

    The jars here are shown only responses, so each event but an expiry is a Set-Cookie, and there is at least one.
    """
    return [event.exchange for event in cookie.events if event.exchange is not None]


def _latest_value(cookie: Cookie) -> str:
    for event in reversed(cookie.events):
        if event.value:
            return event.value
    return ""


def _set_cookie_of(cookie: Cookie, setter: Exchange) -> SetCookie:
    """Return the response's last Set-Cookie with the cookie's name, domain and path. It overrides earlier ones."""
    url = setter.target
    by_identity = {(each.name, each.domain(url), each.path(url)): each for each in response_cookies(setter.response)}
    return by_identity[cookie.name, cookie.domain, cookie.path]


def _why_not_sent(store: ExchangeStore, cookie: Cookie, denied: Exchange) -> str:
    """Return why the cookie was not sent, as a clause. It is empty if nothing suggests that the server wanted it."""
    setter = store.head(_setter_indexes(cookie)[-1])
    set_cookie = _set_cookie_of(cookie, setter)
    if not _may_have_been_wanted(set_cookie, setter.target, denied):
        return ""
    refusal = why_refused(set_cookie, setter.target)
    if refusal:
        return f"{refusal}, so the browser refused it"
    if cookie.events[-1].kind == "expire":
        return "it had expired"
    return (
        why_out_of_scope(set_cookie, setter.target, denied.target)
        or why_kept_from_other_site(set_cookie, setter, denied)
        or _OMITTED_BY_CLIENT
    )


def _may_have_been_wanted(cookie: SetCookie, set_by: Url, denied: Exchange) -> bool:
    """Return whether the server may have denied the request for lack of this cookie."""
    host = denied.target.host
    is_for_host = host == set_by.host or (not cookie.host_only and domain_matches(host, cookie.domain(set_by)))
    # Another host of the site may answer 403 for any reason. Only a 401 or a login page says that it wanted a session.
    return is_for_host or denied.status != 403
