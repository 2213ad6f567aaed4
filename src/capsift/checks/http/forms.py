"""Checks that explain why a form was rejected, even where the response's status shows no error."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Field
from capsift.content.forms import unquote
from capsift.model import Exchange
from capsift.provenance.input_finder import InputFinder
from capsift.provenance.value_sources import Input
from capsift.redaction.names import is_csrf, is_session_cookie
from capsift.store.summaries import RequestSummary
from capsift.wording import quoted

from .context import FormLogin, HttpContext, request_finding
from .server_messages import page_message

_MAX_EXAMINED = 5
# Laravel answers 419 to a bad CSRF token, and Rails 422.
_BAD_INPUT_STATUSES = (400, 401, 403, 419, 422)


class _ReplacedSession(NamedTuple):
    cookie_name: str
    replaced_by: int
    """The index of the response that set the new value."""


@check(HTTP_CHECKS, "login_rejected", order=60, kinds=["login_rejected"])
def rejected_logins(traffic: HttpContext) -> Iterator[Finding]:
    """Report logins that failed with a 200 or a redirect. Other failed logins are reported as failed requests."""
    rejected = [login for login in traffic.form_logins if login.outcome == "failed" and not login.row.failed]
    for login in rejected[:_MAX_EXAMINED]:
        yield _rejected_login_finding(traffic, login)


def _rejected_login_finding(traffic: HttpContext, login: FormLogin) -> Finding:
    row = login.row
    summary = f"The login at {row.endpoint} answered {row.outcome} but was not accepted"
    message = page_message(login.landing)
    if message:
        summary += f": response {login.landing.index} says {quoted(message)}"
    severity: Severity = "high"
    if _succeeded_later(traffic, row):
        severity = "low"
        summary += "; a later one was"
    cited = [row, traffic.by_index.get(login.landing.index, row)]
    return request_finding("login_rejected", severity, f"{summary}.", cited, confidence="likely", call=_trace_call(row))


def _succeeded_later(traffic: HttpContext, rejected: RequestSummary) -> bool:
    """Return whether a later login at the same host was accepted."""
    accepted = [login.row for login in traffic.form_logins if login.outcome == "succeeded"]
    return any(row.host == rejected.host and row.idx > rejected.idx for row in accepted)


@check(HTTP_CHECKS, "spoilt_inputs", order=50, kinds=["unescaped_value", "session_replaced"])
def invalidated_inputs(traffic: HttpContext) -> Iterator[Finding]:
    """Report rejected requests that sent a value which had become invalid since it was issued."""
    rejected = [login.row for login in traffic.form_logins if login.outcome == "failed"]
    rejected += [row for row in traffic.rows if row.matters and row.status in _BAD_INPUT_STATUSES]
    if not rejected:
        return
    finder = InputFinder(traffic.source, in_chain=())
    for row in distinct(rejected)[:_MAX_EXAMINED]:
        request = finder.history.whole(row.idx)
        yield from _invalidated_inputs_of(traffic, row, finder.inputs_of(finder.context_of(request)))


def _invalidated_inputs_of(traffic: HttpContext, row: RequestSummary, inputs: list[Input]) -> Iterator[Finding]:
    """Yield a finding for each input whose `+` was not escaped, and each form token from a replaced session."""
    call = _trace_call(row)
    for sent in inputs:
        issued = sent.source.producer
        if not issued:
            continue
        place = quoted(sent.field.where)
        cited = [row, traffic.by_index.get(issued.index, row)]
        plus_became_space = " " in sent.field.value and sent.field.value.replace(" ", "+") == issued.field.value
        if plus_became_space:
            summary = f"{row.endpoint} sent {place} without escaping its +, which the server reads as a space."
            yield request_finding("unescaped_value", "high", summary, cited, call=call)
        elif _is_form_token(sent.field):
            session = _session_replaced_since(traffic.store.head(issued.index), inputs)
            if session:
                summary = (
                    f"{row.endpoint} sent the token {place} from response {issued.index}, but response "
                    f"{session.replaced_by} had since replaced the session cookie {quoted(session.cookie_name)} that "
                    "it belongs to."
                )
                yield request_finding("session_replaced", "high", summary, cited, confidence="likely", call=call)


def _is_form_token(field: Field) -> bool:
    """True for a CSRF token outside a cookie, also under the names that ASP.NET, Laravel and Rails give it."""
    if field.kind == "cookie":
        return False
    name = field.name
    return is_csrf(name) or name.lower().endswith("verificationtoken") or name in ("_token", "authenticity_token")


def _session_replaced_since(page: Exchange, inputs: list[Input]) -> _ReplacedSession | None:
    """Return the session cookie among the inputs whose value is no longer the one that the page was served with."""
    page_cookies = dict(request_cookies(page.request))
    for cookie in response_cookies(page.response):
        page_cookies[cookie.name] = cookie.value
    for sent in inputs:
        field = sent.field
        setter = sent.source.producer
        if field.kind != "cookie" or not is_session_cookie(field.name, field.value) or not setter:
            continue
        if field.name in page_cookies and unquote(page_cookies[field.name]) != field.value:
            return _ReplacedSession(field.name, setter.index)
    return None


def _trace_call(row: RequestSummary) -> str:
    return f"trace_request(index={row.idx})"
