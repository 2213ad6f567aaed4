"""Logins and forms that were rejected, and why, even where the response's status shows no error."""

from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.findings import Confidence, Finding, Severity
from capsift.checks.grouping import distinct, grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.cookies import request_cookies, response_cookies
from capsift.content.field import Field
from capsift.content.form_syntax import unquote
from capsift.model import Exchange
from capsift.provenance.input_finder import InputFinder
from capsift.provenance.value_sources import Input
from capsift.redaction.secret_names import is_csrf, is_session_cookie
from capsift.store.request_summaries import RequestSummary
from capsift.wording import quoted, times

from .context import HttpContext, request_finding
from .login_judge import REFUSAL_STATUSES
from .submission_verdict import Verdict, describe_rejection

_MAX_EXAMINED = 5


class _ReplacedSession(NamedTuple):
    cookie_name: str
    replaced_by: int
    """The index of the response that set the new value."""


@check(HTTP_CHECKS, "login_rejected", order=60, kinds=["login_rejected"])
def rejected_logins(traffic: HttpContext) -> Iterator[Finding]:
    yield from _rejections(traffic, "login_rejected", "login", traffic.outcomes.logins)


@check(HTTP_CHECKS, "form_rejected", order=65, kinds=["form_rejected"])
def rejected_forms(traffic: HttpContext) -> Iterator[Finding]:
    yield from _rejections(traffic, "form_rejected", "form", traffic.outcomes.forms)


def _rejections(traffic: HttpContext, kind: str, noun: str, verdicts: list[Verdict]) -> Iterator[Finding]:
    """Yield a finding for each group of failed attempts, on its last. `noun` is "login" or "form"."""
    for attempts in _failed_attempts(traffic, verdicts):
        last = attempts[-1]
        row = traffic.by_index[last.request]
        summary = describe_rejection(noun, row, last)
        if len(attempts) > 1:
            rows = [traffic.by_index[attempt.request] for attempt in attempts]
            summary += f" It failed {times(len(attempts))}{traffic.for_clients(rows)}."
        is_doubtful = last.outcome == "doubtful"
        severity: Severity = "medium" if is_doubtful else "high"
        if traffic.outcomes.was_accepted_later(last):
            severity = "low"
            summary += " A later one was accepted."
        indexes = [last.request, last.shown_by, *(attempt.request for attempt in attempts)]
        cited = [traffic.by_index[index] for index in indexes if index in traffic.by_index]
        confidence: Confidence = "possible" if is_doubtful else "likely"
        yield request_finding(kind, severity, summary, cited, confidence=confidence, call=_trace_call(row))


def _failed_attempts(traffic: HttpContext, verdicts: list[Verdict]) -> Iterator[list[Verdict]]:
    """Yield the failed attempts at each endpoint. Those of clients that later succeeded are a separate group."""
    failed = {traffic.by_index[verdict.request]: verdict for verdict in verdicts if verdict.has_failed}

    def was_accepted_later(row: RequestSummary) -> bool:
        return traffic.outcomes.was_accepted_later(failed[row])

    for at_endpoint in grouped(failed, lambda row: row.endpoint).values():
        for rows in traffic.split_by_ending(at_endpoint, was_accepted_later):
            yield [failed[row] for row in rows]


@check(HTTP_CHECKS, "spoilt_inputs", order=50, kinds=["unescaped_value", "session_replaced"])
def invalidated_inputs(traffic: HttpContext) -> Iterator[Finding]:
    """Report rejected requests that sent a value which had become invalid since it was issued."""
    verdicts = traffic.outcomes.logins + traffic.outcomes.forms
    rejected = [traffic.by_index[verdict.request] for verdict in verdicts if verdict.has_failed]
    rejected += [row for row in traffic.rows if row.is_page_or_api_call and row.status in REFUSAL_STATUSES]
    if not rejected:
        return
    finder = InputFinder(traffic.source, in_chain=(), sessions=traffic.outcomes.sessions)
    for row in distinct(rejected)[:_MAX_EXAMINED]:
        request = finder.history.whole(row.idx)
        inputs = finder.inputs_of(finder.context_of(request))  # each value that it sent, with where that came from
        yield from _invalidated_inputs_of(traffic, row, inputs)


def _invalidated_inputs_of(traffic: HttpContext, row: RequestSummary, inputs: list[Input]) -> Iterator[Finding]:
    """Yield a finding for each input whose `+` was not escaped, and each form token from a replaced session."""
    call = _trace_call(row)
    for sent in inputs:
        issued = sent.source.producer  # the place in an earlier response that the value came from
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
