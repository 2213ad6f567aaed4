"""Tokens that were sent after they had expired or been replaced."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsift.checks.findings import Finding, Severity
from capsift.checks.grouping import distinct, grouped
from capsift.checks.registry import HTTP_CHECKS, check
from capsift.content.field import Field
from capsift.content.jwt import Jwt
from capsift.store.request_summaries import RequestSummary
from capsift.wording import counted, iso_time, quoted

from .context import DENIED_STATUSES, HttpContext
from .request_findings import request_finding
from .request_timeline import ClientAt, start_of

TOKEN_PATH = re.compile(r"(?i)token|refresh|renew|login|sign-?in|auth|session")
"""Matches the path of an endpoint that is likely to issue tokens."""
_ACCESS_TOKEN_NAME = re.compile(r"(?i)(?:access|auth|session|bearer)?[_-]?token|jwt")
# A request that starts this soon after a refresh was probably prepared before the new token arrived.
_IN_FLIGHT_S = 0.1


class _Replacement(NamedTuple):
    old_token: str
    new_token: str
    issuer: RequestSummary
    """The request that fetched the new token."""


@check(HTTP_CHECKS, "expired_jwt", order=10, kinds=["expired_jwt"])
def expired_jwts(traffic: HttpContext) -> Iterator[Finding]:
    for credential in traffic.credentials:
        jwt = Jwt.parse(credential.field.value)
        if not jwt or jwt.expires is None:
            continue
        late = [row for row in credential.rows if row.started and row.started > jwt.expires]
        if late:
            yield _expired_jwt_finding(late, jwt.expires)


def _expired_jwt_finding(late: list[RequestSummary], expires: float) -> Finding:
    rejected = _rejected(late)
    cited = rejected or late
    first = cited[0]
    severity: Severity = "high" if rejected else "low"
    summary = (
        f"{counted(len(late), '[request|requests]')} sent a JWT that had expired at {iso_time(expires)}, "
        f"{start_of(first) - expires:.0f} s before {first.endpoint} answered {first.outcome}."
    )
    return request_finding("expired_jwt", severity, summary, cited)


@check(HTTP_CHECKS, "stale_token", order=20, kinds=["stale_token"])
def stale_tokens(traffic: HttpContext) -> Iterator[Finding]:
    """Report tokens that the client kept using after it had fetched a replacement."""
    requests_by_token = {credential.field.value: credential.rows for credential in traffic.credentials}
    for old_token, new_token, issuer in _replacements(traffic):
        stale = [row for row in requests_by_token.get(old_token, []) if start_of(row) > issuer.ended]
        rejected = _rejected(stale)
        if rejected:
            yield _stale_token_finding("high", rejected, issuer)
            continue
        # An old token that still works is stale only if the new one is never sent. Two that are both in use are
        # probably for different audiences.
        is_new_token_unused = new_token not in requests_by_token
        was_sent_late = any(start_of(row) > issuer.ended + _IN_FLIGHT_S for row in stale)
        if is_new_token_unused and was_sent_late:
            yield _stale_token_finding("low", stale, issuer)


def _replacements(traffic: HttpContext) -> Iterator[_Replacement]:
    """Yield each token that a host replaced by giving the same client another of the same name."""
    latest_tokens: dict[tuple[ClientAt, str], list[str]] = {}
    for issuer in traffic.rows:
        for name, fields in grouped(_issued_tokens(traffic, issuer), lambda field: field.name).items():
            key = (traffic.timeline.client_at_host(issuer), name)
            new_tokens = distinct(field.value for field in fields)
            if issuer.started is not None:  # the time is needed to show that a use of the old token came later
                yield from _paired(latest_tokens.get(key, []), new_tokens, issuer)
            latest_tokens[key] = new_tokens


def _paired(old_tokens: list[str], new_tokens: list[str], issuer: RequestSummary) -> Iterator[_Replacement]:
    """Pair the tokens in order, as a response may have several of a name, like `access.token` and `refresh.token`."""
    for old_token, new_token in zip(old_tokens, new_tokens, strict=False):
        if old_token not in new_tokens:
            yield _Replacement(old_token, new_token, issuer)


def _issued_tokens(traffic: HttpContext, row: RequestSummary) -> list[Field]:
    """Return the access tokens in the row's response."""
    if not row.is_api or row.failed or not TOKEN_PATH.search(row.path):
        return []
    fields = traffic.timeline.fields(row, "response")
    return [field for field in fields if field.value in traffic.secrets and _ACCESS_TOKEN_NAME.fullmatch(field.name)]


def _stale_token_finding(severity: Severity, stale: list[RequestSummary], issuer: RequestSummary) -> Finding:
    first = stale[0]
    summary = (
        f"{first.endpoint} answered {first.outcome} to an old token, although request {issuer.idx} had "
        f"already fetched a new one from {quoted(issuer.host)}."
    )
    return request_finding("stale_token", severity, summary, [*stale, issuer], confidence="likely")


def _rejected(rows: list[RequestSummary]) -> list[RequestSummary]:
    return [row for row in rows if row.status in DENIED_STATUSES]
