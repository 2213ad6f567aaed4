"""Why a form was turned down, also where the status says nothing."""

import re
from collections.abc import Iterator

from capsift.checks.findings import Finding
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Content
from capsift.content.forms import unquote
from capsift.model import Exchange
from capsift.provenance.dependencies import Input, inputs_of
from capsift.redaction.names import is_csrf, is_session_cookie
from capsift.wording import quoted

from .context import HttpContext, finding
from .failures import server_message

_COMPLAINT = re.compile(
    r"""(?i)<\w+[^<>]{0,200}\b(?:class|id|role)=["']?[^"'<>]{0,100}(?:error|alert|invalid|danger)[^<>]{0,200}>"""
    r"(?:\s*<[^/<>][^<>]{0,200}>){0,3}\s*([^<>\s][^<>]{2,200})<"
)
_HEADING = re.compile(r"(?i)<h[1-3][^<>]{0,200}>\s*([^<>\s][^<>]{2,100})<")
_MOST_EXAMINED = 5


def _page_says(landing: Exchange) -> str:
    page = Content.of(landing.response).text if "html" in landing.response.mime else ""
    said = _COMPLAINT.search(page) or _HEADING.search(page)
    return " ".join(said[1].split()) if said else server_message(landing)


@check(HTTP_CHECKS, "login_rejected", order=60, kinds=["login_rejected"])
def rejected_logins(traffic: HttpContext) -> Iterator[Finding]:
    """Those that failed with a 200 or a redirect. The others are among the failed requests."""
    rejected = [login for login in traffic.form_logins if login.outcome == "failed" and not login.row.failed]
    accepted = [login.row for login in traffic.form_logins if login.outcome == "succeeded"]
    for row, landing, _ in rejected[:_MOST_EXAMINED]:
        recovered = any(other.host == row.host and other.idx > row.idx for other in accepted)
        summary = f"The login at {row.endpoint} answered {row.outcome} but was not accepted"
        if said := _page_says(landing):
            summary += f": response {landing.index} says {quoted(said)}"
        summary += "; a later one was." if recovered else "."
        rows = [row, traffic.by_index.get(landing.index, row)]
        yield finding(
            "login_rejected", "low" if recovered else "high", summary, rows, "likely", f"trace_request(index={row.idx})"
        )


@check(HTTP_CHECKS, "spoilt_inputs", order=50, kinds=["unescaped_value", "session_replaced"])
def spoilt_inputs(traffic: HttpContext) -> Iterator[Finding]:
    """A refused request whose token was right when it was issued, and no longer when it arrived."""
    logins = [login.row for login in traffic.form_logins if login.outcome == "failed"]
    others = [row for row in traffic.rows if row.matters and row.status in (400, 401, 403, 419, 422)]
    for row in list(dict.fromkeys([*logins, *others]))[:_MOST_EXAMINED]:
        inputs, call = inputs_of(traffic.capture, row.idx), f"trace_request(index={row.idx})"
        for given in inputs:
            if not (issued := given.source.producer):
                continue
            place, rows = quoted(given.field.where), [row, traffic.by_index.get(issued.index, row)]
            if " " in given.field.value and given.field.value.replace(" ", "+") == issued.field.value:
                summary = f"{row.endpoint} sent {place} without escaping its +, which the server reads as a space."
                yield finding("unescaped_value", "high", summary, rows, call=call)
            elif _is_form_token(given) and (replaced := _replaced_since(traffic, issued.index, inputs)):
                cookie, replacer = replaced
                summary = (
                    f"{row.endpoint} sent the token {place} from response {issued.index}, but response "
                    f"{replacer} had since replaced the session cookie {quoted(cookie)} that it belongs to."
                )
                yield finding("session_replaced", "high", summary, rows, "likely", call)


def _is_form_token(given: Input) -> bool:
    name = given.field.name
    if given.field.kind == "cookie":
        return False
    return is_csrf(name) or name.lower().endswith("verificationtoken") or name in ("_token", "authenticity_token")


def _replaced_since(traffic: HttpContext, page_index: int, inputs: list[Input]) -> tuple[str, int] | None:
    """The session cookie that is no longer the one that the page had, and the response that replaced it."""
    page = traffic.store.head(page_index)
    then = dict(request_cookies(page.request))
    then |= {cookie.name: cookie.value for cookie in response_cookies(page.response)}
    for given in inputs:
        name, setter = given.field.name, given.source.producer
        is_session = given.field.kind == "cookie" and is_session_cookie(name, given.field.value)
        if is_session and setter and name in then and unquote(then[name]) != given.field.value:
            return name, setter.index
    return None
