"""Logins and forms that were rejected, and why, even where the response's status shows no error."""

from collections.abc import Iterator

from capsift.checks.findings import Finding, Grade
from capsift.checks.grouping import grouped, split_by_ending
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.store.clients import Client
from capsift.wording import times

from .context import HttpContext
from .request_findings import request_finding, trace_call
from .submission_verdict import Verdict, describe_rejection


@check(HTTP_CHECKS, "login_rejected", order=60, kinds=["login_rejected"])
def rejected_logins(traffic: HttpContext) -> Iterator[Finding]:
    for attempts in _failed_attempts(traffic, traffic.outcomes.submissions.logins):
        yield _rejection_finding(traffic, "login_rejected", "login", attempts)


@check(HTTP_CHECKS, "form_rejected", order=65, kinds=["form_rejected"])
def rejected_forms(traffic: HttpContext) -> Iterator[Finding]:
    for attempts in _failed_attempts(traffic, traffic.outcomes.submissions.forms):
        yield _rejection_finding(traffic, "form_rejected", "form", attempts)


def _rejection_finding(traffic: HttpContext, kind: str, noun: str, attempts: list[Verdict]) -> Finding:
    """Return the finding for a group of failed attempts, which describes the last. `noun` is "login" or "form"."""
    rows = [traffic.by_index[attempt.request] for attempt in attempts]
    last = attempts[-1]
    summary = describe_rejection(noun, rows[-1], last)
    if len(attempts) > 1:
        summary += f" It failed {times(len(attempts))}{traffic.for_clients(rows)}."
    severity, confidence = Grade("medium", "possible") if last.outcome == "doubtful" else Grade("high", "likely")
    if traffic.outcomes.submissions.was_accepted_later(last):
        severity = "low"
        summary += " A later one was accepted."
    cited = [rows[-1]]  # the last attempt and the response that showed its failure come first
    if last.shown_by in traffic.by_index:
        cited.append(traffic.by_index[last.shown_by])
    return request_finding(kind, severity, summary, cited + rows, confidence=confidence, call=trace_call(rows[-1]))


def _failed_attempts(traffic: HttpContext, verdicts: list[Verdict]) -> Iterator[list[Verdict]]:
    """Yield the failed attempts at each endpoint. Those of clients that later succeeded are a separate group."""

    def endpoint_of(verdict: Verdict) -> str:
        return traffic.by_index[verdict.request].endpoint

    def client_of(verdict: Verdict) -> Client:
        return traffic.client_of(traffic.by_index[verdict.request])

    failures = [verdict for verdict in verdicts if verdict.has_failed]
    for failures_at_endpoint in grouped(failures, endpoint_of).values():
        yield from split_by_ending(failures_at_endpoint, client_of, traffic.outcomes.submissions.was_accepted_later)
