"""Finds the clients whose HTTP authentication, by password or by signature, failed at a host and never worked."""

import re
from collections.abc import Iterator

from capsift.checks.grouping import grouped
from capsift.model import Exchange
from capsift.store.request_summaries import RequestSummary

from .error_message_extraction import server_message
from .recoveries import Recoveries
from .request_timeline import Timeline, has_succeeded
from .submission_verdict import Verdict

# The start of an Authorization or WWW-Authenticate header in a scheme that takes a password.
# `Negotiate` counts only with a token after it. Single sign-on sends it bare to offer Kerberos, then shows a form.
_PASSWORD_SCHEME = re.compile(r"(?i)(?:basic|digest|ntlm)\b|negotiate ")
# An Authorization header with a signature, as in `AWS4-HMAC-SHA256 Credential=…, Signature=…`.
_SIGNED = re.compile(r"(?i)\bsignature=")
_BLAMES_CREDENTIALS = re.compile(r"(?i)signature|key|credential|token|authenticat")


def rejected_authentications(timeline: Timeline, recoveries: Recoveries) -> Iterator[Verdict]:
    """Yield a rejection for each client and host between which HTTP authentication failed and never worked."""
    last_refusals = _last_refusals(timeline)
    if not last_refusals:
        return
    calls_by_client_and_host = grouped(timeline.rows, timeline.client_at_host)
    for refused in last_refusals:
        row = timeline.by_index[refused.index]
        calls = calls_by_client_and_host[timeline.client_at_host(row)]
        if recoveries.has_recovered(row) or _were_credentials_accepted(timeline, refused, calls):
            continue
        message = server_message(timeline.store, refused.index)
        if not _lacks_only_permission(timeline, refused, message, calls):
            reason = _why_login_failed(refused)
            yield Verdict(refused.index, "rejected", reason, shown_by=refused.index, message=message)


def _last_refusals(timeline: Timeline) -> list[Exchange]:
    """Return each client's last failed login at each host, with its headers but without its bodies."""
    denied = timeline.heads(row for row in timeline.rows if row.status in (401, 403))
    refusals = [head for head in denied if _why_login_failed(head)]
    by_client_and_host = grouped(refusals, lambda head: timeline.client_at_host(timeline.by_index[head.index]))
    return [_last_attempt(attempts) for attempts in by_client_and_host.values()]


def _why_login_failed(exchange: Exchange) -> str:
    """Return why HTTP authentication failed, as a clause, or an empty string if this 401 or 403 is no failed login."""
    authorization = exchange.request.header("authorization")
    # A 403 to a password means that the user is known but not allowed. A bad signature gets either status.
    is_refused_password = exchange.status == 401 and _PASSWORD_SCHEME.match(authorization)
    if is_refused_password or _SIGNED.search(authorization):
        return "its Authorization header was refused"
    # Browsers leave what was typed into their own prompt out of a recording.
    is_visit = not authorization and exchange.request.header("accept").startswith("text/html")
    challenges = exchange.response.all_headers("www-authenticate")
    if is_visit and exchange.status == 401 and any(map(_PASSWORD_SCHEME.match, challenges)):
        return "the browser's prompt got a wrong password, or none"
    return ""


def _last_attempt(attempts: list[Exchange]) -> Exchange:
    """Return the last attempt that has an Authorization header or, if none has, the last."""
    with_header = [attempt for attempt in attempts if attempt.request.header("authorization")]
    return with_header[-1] if with_header else attempts[-1]


def _were_credentials_accepted(timeline: Timeline, refused: Exchange, calls: list[RequestSummary]) -> bool:
    """Return whether the host accepted an Authorization header in one of `calls`, the client's requests to it.

    Any success after the refused request counts. An earlier one counts only if it may have had the same credentials.
    """
    refused_header = refused.request.header("authorization")
    # A Basic header is the same in each request. In other schemes, equal credentials give different headers.
    is_comparable = refused_header.lower().startswith("basic ")
    for success in timeline.heads(filter(has_succeeded, calls)):
        accepted_header = success.request.header("authorization")
        if not accepted_header:
            continue
        is_later = timeline.position_of[success.index] > timeline.position_of[refused.index]
        may_be_same_credentials = accepted_header == refused_header or not is_comparable
        if is_later or may_be_same_credentials:
            return True
    return False


def _lacks_only_permission(timeline: Timeline, refused: Exchange, message: str, calls: list[RequestSummary]) -> bool:
    """Return whether a 403 means that the signature was valid, but its owner lacks permission.

    That takes two signs: the server's `message` does not blame the credentials, and another signed request in `calls`
    got as far as a 404. The 404 alone proves nothing, since a server may look for the resource before it checks the
    signature.
    """
    if refused.status != 403 or not message or _BLAMES_CREDENTIALS.search(message):
        return False
    not_found = timeline.heads(row for row in calls if row.status == 404)
    return any(_SIGNED.search(head.request.header("authorization")) for head in not_found)
