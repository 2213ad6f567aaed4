"""Judges how a capture's requests ended, beyond their statuses.

A login or a form may be rejected with status 200, and a failed request may be harmless, like that for a missing icon.
A "row" is a `RequestSummary`, and a "head" is an `Exchange` loaded without its bodies.
"""

import re
from collections.abc import Container, Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import zip_longest

from capsift.checks.grouping import grouped
from capsift.content.domains import site_of
from capsift.model import REDIRECTS, Exchange
from capsift.provenance.form_submissions import SubmissionFinder
from capsift.provenance.history import History
from capsift.provenance.login_sessions import Sessions
from capsift.provenance.request_inputs import is_in_body
from capsift.redaction.evidence.login_words import says_login
from capsift.redaction.secret_names import is_csrf, suspicion_of
from capsift.store.long_polls import long_poll_indexes
from capsift.store.reader import ExchangeStore
from capsift.store.request_summaries import RequestSummary, summaries_by_time
from capsift.store.resource_classes import SAFE_METHODS

from .background_requests import is_background, is_third_party, page_host, was_cancelled
from .error_message_extraction import server_message
from .form_judge import FormJudge
from .login_judge import LoginJudge
from .submission_verdict import Verdict

# With these a server asks for credentials, a session id or a precondition.
CHALLENGE_STATUSES = (401, 403, 407, 409, 428)
# A bare `Negotiate` is left out: single sign-on offers Kerberos so, and goes on with a form.
_PASSWORD_SCHEME = re.compile(r"(?i)(?:basic|digest|ntlm)\b|negotiate ")
_SIGNED = re.compile(r"(?i)\bsignature=")


_NEVER = -1
"""The position of something that did not happen. It comes before that of any request."""


class Failure(Enum):
    """Whether a failed request is a problem and, if not, why."""

    REAL = auto()
    CANCELLED = auto()
    BACKGROUND = auto()
    """The request was for an icon, a tracker or the like."""
    CHALLENGE = auto()
    """The server demanded credentials or a precondition, and the client then supplied them."""


class Outcomes:
    def __init__(self, store: ExchangeStore) -> None:
        self.store = store
        self.rows = summaries_by_time(store)
        self.by_index = {row.idx: row for row in self.rows}
        self.position_of = {row.idx: position for position, row in enumerate(self.rows)}
        """Each request's position in time order, by its index."""
        self._history = History(store)
        self.sessions = Sessions(self._history)
        self._submissions = SubmissionFinder(self._history, self.sessions)

    @cached_property
    def logins(self) -> list[Verdict]:
        """The verdict on each login by form or API call, in time order, and then on failed HTTP authentication."""
        return [*self._form_logins(), *self._refused_credentials()]

    def _form_logins(self) -> Iterator[Verdict]:
        history = self._history
        logins = [head for head in history.exchanges if head.index in self.by_index and self._is_login(head)]
        failed = {row.idx for row in self.rows if row.failed}
        for login, next_login in zip_longest(logins, logins[1:]):
            yield LoginJudge(history, self._submissions, failed, login, next_login).verdict()

    def _is_login(self, exchange: Exchange) -> bool:
        """Return whether the request sends a password, or posts another secret (a key, a code) to a login path."""
        if self.sessions.is_login(exchange):
            return True
        last_segment = exchange.target.path.rstrip("/").rpartition("/")[2]
        if exchange.method != "POST" or not says_login(last_segment):
            return False
        fields = [node.field for node in self._history.nodes(exchange.index, "request") if is_in_body(node.field)]
        return any(field.value and suspicion_of(field.name) and not is_csrf(field.name) for field in fields)

    def _refused_credentials(self) -> Iterator[Verdict]:
        """Yield a rejection for each host at which HTTP authentication failed and never worked."""
        refused = self.store.heads(row.idx for row in self.rows if row.status in (401, 403))
        failed_logins = [head for head in refused if _why_header_login_failed(head)]
        for attempts in grouped(failed_logins, lambda head: head.target.host).values():
            with_header = [attempt for attempt in attempts if attempt.request.header("authorization")]
            last = with_header[-1] if with_header else attempts[-1]
            if self.has_recovered(self.by_index[last.index]) or self._accepts_credentials(last):
                continue
            message = server_message(self.store, last.index)
            yield Verdict(last.index, "rejected", _why_header_login_failed(last), last.index, message)

    def _accepts_credentials(self, refused: Exchange) -> bool:
        """Return whether the host accepted any Authorization header later, or perhaps the refused one earlier."""
        refused_header = refused.request.header("authorization")
        # A Basic header is the same in each request. In other schemes, equal credentials give different headers.
        is_comparable = refused_header.lower().startswith("basic ")
        host = refused.target.host
        successes = (row.idx for row in self.rows if row.host == host and _has_succeeded(row))
        for success in self.store.heads(successes):
            accepted_header = success.request.header("authorization")
            if not accepted_header:
                continue
            is_later = self.position_of[success.index] > self.position_of[refused.index]
            may_be_same_credentials = accepted_header == refused_header or not is_comparable
            if is_later or may_be_same_credentials:
                return True
        return False

    @cached_property
    def forms(self) -> list[Verdict]:
        """The verdict on each POST that is no login and was answered with a page or a redirect, in time order."""
        posts = [row for row in self.rows if row.method == "POST" and ("html" in row.mime or row.status in REDIRECTS)]
        heads = [head for head in self.store.heads(row.idx for row in posts) if not self._is_login(head)]
        judge = FormJudge(self._history, self._submissions)
        return [judge.verdict(head) for head in heads]

    def was_accepted_later(self, failed: Verdict) -> bool:
        """Return whether a later login at the same host, or a later submission of the same form, was accepted."""
        row = self.by_index[failed.request]
        if failed.request in self._login_indexes:
            last_accepted = self._last_accepted_login_by_host.get(row.host, _NEVER)
        else:
            last_accepted = self._last_accepted_form_by_endpoint.get(row.endpoint, _NEVER)
        return last_accepted > self.position_of[row.idx]

    @cached_property
    def _login_indexes(self) -> set[int]:
        return {login.request for login in self.logins}

    @cached_property
    def _last_accepted_login_by_host(self) -> dict[str, int]:
        accepted = [self.by_index[login.request] for login in self.logins if login.outcome == "accepted"]
        return {row.host: self.position_of[row.idx] for row in accepted}

    @cached_property
    def _last_accepted_form_by_endpoint(self) -> dict[str, int]:
        accepted = [self.by_index[form.request] for form in self.forms if form.outcome == "accepted"]
        return {row.endpoint: self.position_of[row.idx] for row in accepted}

    def has_recovered(self, failed: RequestSummary) -> bool:
        """Return whether a later call of the same endpoint succeeded."""
        return self._last_success_by_endpoint.get(failed.endpoint, _NEVER) > self.position_of[failed.idx]

    @cached_property
    def _last_success_by_endpoint(self) -> dict[str, int]:
        failing_paths = {row.template for row in self.rows if row.failed}
        successes = [row for row in self.rows if row.template in failing_paths and _has_succeeded(row)]
        return {row.endpoint: self.position_of[row.idx] for row in successes}

    @cached_property
    def failures(self) -> dict[int, Failure]:
        """The classification of each failed request, by its index and in time order."""
        failed = self.store.heads(row.idx for row in self.rows if row.failed)
        return {head.index: self._classify_failure(head) for head in failed}

    def _classify_failure(self, exchange: Exchange) -> Failure:
        row = self.by_index[exchange.index]
        # A client that leaves always abandons its last long poll.
        is_abandoned_poll = not exchange.status and exchange.index in self._long_polls
        if was_cancelled(exchange) or is_abandoned_poll:
            return Failure.CANCELLED
        if is_background(exchange) or self._was_not_needed(exchange):
            return Failure.BACKGROUND
        if row.status in CHALLENGE_STATUSES and self.has_recovered(row):
            return Failure.CHALLENGE
        # An app finds out that nobody is logged in by asking, and being refused.
        if row.status in (401, 403) and self._is_before_first_login(row):
            return Failure.CHALLENGE
        return Failure.REAL

    @cached_property
    def _long_polls(self) -> set[int]:
        """The indexes of the long polls. Only the paths at which a request got no answer are examined."""
        return self.long_polls_at({row.path for row in self.rows if not row.status})

    def long_polls_at(self, paths: Container[str]) -> set[int]:
        """Return the indexes of the long polls among the requests to these paths."""
        return long_poll_indexes(self.store.heads(row.idx for row in self.rows if row.path in paths))

    def _was_not_needed(self, exchange: Exchange) -> bool:
        """Return whether a page fetched this from another site, as for a banner, and still made a write afterwards."""
        if exchange.method != "GET" or exchange.request.header("authorization") or not is_third_party(exchange):
            return False
        return self._last_write_by_host.get(page_host(exchange), _NEVER) > self.position_of[exchange.index]

    @cached_property
    def _last_write_by_host(self) -> dict[str, int]:
        writes = [row for row in self.rows if row.method not in SAFE_METHODS and _has_succeeded(row)]
        return {row.host: self.position_of[row.idx] for row in writes}

    def _is_before_first_login(self, row: RequestSummary) -> bool:
        return self.position_of[row.idx] < self._first_login_by_site.get(site_of(row.host), _NEVER)

    @cached_property
    def _first_login_by_site(self) -> dict[str, int]:
        logins = [self.by_index[login.request] for login in self.logins]
        return {site_of(row.host): self.position_of[row.idx] for row in reversed(logins)}


def _has_succeeded(row: RequestSummary) -> bool:
    return bool(row.status) and not row.failed


def _why_header_login_failed(exchange: Exchange) -> str:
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
