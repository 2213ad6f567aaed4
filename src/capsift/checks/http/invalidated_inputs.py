"""Rejected requests that sent a value from an earlier response wrongly escaped, or after its session had ended."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.findings import Finding
from capsift.checks.grouping import distinct
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Field
from capsift.content.form_syntax import unquote
from capsift.extract.credentials.http_form_outcome import REFUSAL_STATUSES
from capsift.model import Exchange
from capsift.provenance.input_finder import InputFinder
from capsift.provenance.message_order import Moment
from capsift.provenance.value_sources import Input
from capsift.redaction.secret_names import is_form_token, is_session_cookie
from capsift.store.request_summaries import RequestSummary
from capsift.wording import quoted

from .context import HttpContext
from .request_findings import request_finding, trace_call

_MAX_EXAMINED = 5


class _ReplacedSession(NamedTuple):
    cookie_name: str
    replaced_by: int
    """The index of the response that set the new value."""


@check(HTTP_CHECKS, "spoilt_inputs", order=50, kinds=["unescaped_value", "session_replaced"])
def invalidated_inputs(traffic: HttpContext) -> Iterator[Finding]:
    """Report rejected requests that sent a value which had become invalid since it was issued."""
    submissions = traffic.outcomes.submissions
    verdicts = submissions.logins + submissions.forms
    rejected = [traffic.by_index[verdict.request] for verdict in verdicts if verdict.has_failed]
    rejected += [row for row in traffic.rows if row.is_page_or_api_call and row.status in REFUSAL_STATUSES]
    if not rejected:
        return
    finder = InputFinder(traffic.source, in_chain=(), sessions=submissions.sessions)
    for row in distinct(rejected)[:_MAX_EXAMINED]:
        request = finder.history.whole(row.idx)
        inputs = finder.inputs_of(finder.context_of(request))  # each value that it sent, with where that came from
        yield from _invalidated_inputs_of(traffic, row, inputs)


def _invalidated_inputs_of(traffic: HttpContext, row: RequestSummary, inputs: list[Input]) -> Iterator[Finding]:
    """Yield a finding for each input whose `+` was not escaped, and each form token from a replaced session."""
    for sent in inputs:
        issued = sent.source.producer  # the place in an earlier response that the value came from
        if not issued:
            continue
        plus_became_space = " " in sent.field.value and sent.field.value.replace(" ", "+") == issued.field.value
        if plus_became_space:
            yield _unescaped_value(traffic, row, sent.field, issued.index)
            continue  # that alone explains why this input was refused
        if sent.field.kind != "cookie" and is_form_token(sent.field.name):
            session = _session_replaced_since(traffic.store.head(issued.index), issued.moment, inputs)
            if session:
                yield _session_replaced(traffic, row, sent.field, issued.index, session)


def _unescaped_value(traffic: HttpContext, row: RequestSummary, field: Field, issued_by: int) -> Finding:
    summary = f"{row.endpoint} sent {quoted(field.where)} without escaping its +, which the server reads as a space."
    cited = [row, traffic.by_index.get(issued_by, row)]
    return request_finding("unescaped_value", "high", summary, cited, call=trace_call(row))


def _session_replaced(
    traffic: HttpContext, row: RequestSummary, token: Field, issued_by: int, session: _ReplacedSession
) -> Finding:
    summary = (
        f"{row.endpoint} sent the token {quoted(token.where)} from response {issued_by}, but response "
        f"{session.replaced_by} had since replaced the session cookie {quoted(session.cookie_name)} that it belongs to."
    )
    cited = [row, traffic.by_index.get(issued_by, row)]
    return request_finding("session_replaced", "high", summary, cited, confidence="likely", call=trace_call(row))


def _session_replaced_since(page: Exchange, issued_at: Moment, inputs: list[Input]) -> _ReplacedSession | None:
    """Return the session cookie among the inputs whose value is no longer the one that the page was served with.

    `page` is the exchange whose response issued the form's token, at `issued_at`. `inputs` are what the rejected
    request sent.
    """
    page_cookies = dict(request_cookies(page.request))
    for cookie in response_cookies(page.response):
        page_cookies[cookie.name] = cookie.value
    for sent in inputs:
        field = sent.field
        setter = sent.source.producer
        if field.kind != "cookie" or not is_session_cookie(field.name, field.value) or not setter:
            continue
        if setter.moment < issued_at:  # a cookie that is older than the token has replaced nothing since
            continue
        # The field's value has its percent escapes undone already, unlike the page's cookie.
        if field.name in page_cookies and unquote(page_cookies[field.name]) != field.value:
            return _ReplacedSession(field.name, setter.index)
    return None
